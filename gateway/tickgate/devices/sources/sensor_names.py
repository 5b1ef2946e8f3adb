"""The names of a receiver's sensors. An id comes over the air, and its name lands in topics, labels and pages."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable

from tickgate.devices.sources.validator import FieldValidator
from tickgate.kit import Driver, Value, Values
from tickgate.kit.drivers import MAX_SENSORS, split_field_of

MAX_ID_CHARS = 40

_UNSAFE = re.compile(r"[^A-Za-z0-9_.:-]")

Report = Callable[[str, str, str], None]

NO_ROOM = f"A source has at most {MAX_SENSORS} sensors. To leave out the neighbours', match only your ids in `pattern`."


def sensor_name(source: str, field: str, values: Values, report_skipped: Report) -> str | None:
    """None, and a report, for a reading with no id."""
    value = values.get(field)
    if value is None or not (text := str(value) if isinstance(value, str) else str(value).lower().removesuffix(".0")):
        sample = " ".join(f"{name}={value}" for name, value in values.items())
        report_skipped("reading with no id", sample, f'It has no field "{field}". Check `split_by`.')
        return None
    return name_for(source, text)


def name_for(source: str, text: str) -> str:
    if len(text) > MAX_ID_CHARS or _UNSAFE.search(text):  # The checksum keeps "a/b" apart from "a+b".
        text = f"{_UNSAFE.sub('_', text[: MAX_ID_CHARS - 9])}_{zlib.crc32(ascii(text).encode()):08x}"
    return f"{source}-{text}"


def report_no_room(name: str, report_skipped: Report, advice: str = NO_ROOM) -> None:
    report_skipped("reading of a sensor past the limit", name, advice)


class Sorter:
    """Checks the readings of a file, where no time passes: the first sensors keep their places."""

    def __init__(self, source: str, driver: Driver, new_validator: Callable[[], FieldValidator]) -> None:
        self._source, self._field, self._report = source, split_field_of(driver), driver.report_skipped
        self._validators: dict[str, FieldValidator] = defaultdict(new_validator)

    def clean(self, given: Values) -> tuple[str, dict[str, Value], dict[str, str]] | None:
        """The record's source, values and kinds."""
        name = sensor_name(self._source, self._field, given, self._report) if self._field else self._source
        if name is None:
            return None
        if name not in self._validators and len(self._validators) >= MAX_SENSORS:
            report_no_room(name, self._report)
            return None
        values = self._validators[name].clean(given)
        return (name, values, self._validators[name].kinds) if values else None
