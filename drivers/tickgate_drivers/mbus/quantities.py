"""What records mean: the name of each one's field, and its value in that field's unit."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tickgate.kit import Field, counter, gauge, optional, state
from tickgate_drivers.mbus.telegram import TEXT_UNIT, Record

_TEMPERATURE = gauge("°C", -100, 1000)
QUANTITIES = {
    "energy": counter("Wh"),
    "energy_backward": counter("Wh"),  # Cooling, or export.
    "volume": counter("m³"),
    "volume_backward": counter("m³"),
    "mass": counter("kg"),
    "power": gauge("W", -1e9, 1e9),
    "volume_flow": gauge("m³/h", -1e6, 1e6),
    "flow_temperature": _TEMPERATURE,
    "return_temperature": _TEMPERATURE,
    "temperature_difference": gauge("K", -1000, 1000),
    "temperature": _TEMPERATURE,
    "humidity": gauge("%", 0, 100),
    "pressure": gauge("Pa", -1e5, 1e8),
    "voltage": gauge("V", 0, 1e5),
    "current": gauge("A", -1e5, 1e5),
    "heat_cost_units": counter(),
    "on_time": counter("s"),
    "operating_time": counter("s"),
    "error_flags": state(),
}
NAME = re.compile(
    rf"({'|'.join(QUANTITIES)})(_max|_min)?(_l[123])?(_t[1-9]\d*)?(_subunit_[1-9]\d*)?(_storage_[1-9]\d*)?(_[1-9]\d*)?"
)
_USUAL = [f"{name}_l{n}" for name in ("voltage", "current", "power") for n in (1, 2, 3)]
_USUAL += [f"{name}_t{n}" for name in ("energy", "volume") for n in (1, 2, 3, 4)]
_USUAL += [f"{name}_subunit_{n}" for name in ("energy", "volume", "power") for n in (1, 2, 3)]


def field_of(name: str) -> Field | None:
    if not (parts := NAME.fullmatch(name)):
        return None
    field = QUANTITIES[parts[1]]
    return state(field.unit) if parts[2] or parts[6] else field  # A mean of the meter's own records means nothing.


FIELDS = QUANTITIES | {name: optional(field) for name in _USUAL if (field := field_of(name))}

_FB, _FD, _MAKERS = 0x7B, 0x7D, 0x7F  # Two further tables of codes; and the start of the maker's own.
_JOULE, _SECONDS = 1 / 3600, (1, 60, 3600, 86400)
# Each range of codes rises in tens: its table, first code and length, its quantity, and the first's power and factor.
_RANGES = (
    (0, 0x00, 8, "energy", -3, 1),
    (0, 0x08, 8, "energy", 0, _JOULE),
    (0, 0x10, 8, "volume", -6, 1),
    (0, 0x18, 8, "mass", -3, 1),
    *((0, 0x20 + n, 1, "on_time", 0, seconds) for n, seconds in enumerate(_SECONDS)),
    *((0, 0x24 + n, 1, "operating_time", 0, seconds) for n, seconds in enumerate(_SECONDS)),
    (0, 0x28, 8, "power", -3, 1),
    (0, 0x30, 8, "power", 0, _JOULE),
    (0, 0x38, 8, "volume_flow", -6, 1),
    (0, 0x40, 8, "volume_flow", -7, 60),
    (0, 0x48, 8, "volume_flow", -9, 3600),
    (0, 0x58, 4, "flow_temperature", -3, 1),
    (0, 0x5C, 4, "return_temperature", -3, 1),
    (0, 0x60, 4, "temperature_difference", -3, 1),
    (0, 0x64, 4, "temperature", -3, 1),
    (0, 0x68, 4, "pressure", 2, 1),
    (0, 0x6E, 1, "heat_cost_units", 0, 1),
    (_FB, 0x00, 2, "energy", 5, 1),
    (_FB, 0x08, 2, "energy", 8, _JOULE),
    (_FB, 0x10, 2, "volume", 2, 1),
    (_FB, 0x18, 2, "mass", 5, 1),
    (_FB, 0x1A, 2, "humidity", -1, 1),
    (_FB, 0x28, 2, "power", 5, 1),
    (_FB, 0x30, 2, "power", 8, _JOULE),
    (_FD, 0x17, 1, "error_flags", 0, 1),
    (_FD, 0x40, 16, "voltage", -9, 1),
    (_FD, 0x50, 16, "current", -12, 1),
)
_MEANINGS = {
    (table, first + n): (name, power + n, factor)
    for table, first, count, name, power, factor in _RANGES
    for n in range(count)
}
_TEXT_UNITS = {"%rh": ("humidity", 0, 1.0)}
_NO_MEASUREMENT = {(0, code) for code in (0x6C, 0x6D, *range(0x70, 0x7B), TEXT_UNIT, _MAKERS)}  # Dates, ids and such.
_NO_MEASUREMENT |= {(_FD, code) for code in (*range(0x08, 0x3A), *range(0x60, 0x78))}
_NO_ERROR, _LAST_ERROR, _FORWARD, _BACKWARD, _UNCORRECTED, _THOUSANDS = 0x00, 0x1F, 0x3B, 0x3C, 0x3A, 0x7D
_MAXIMUM, _MINIMUM, _DURING_ERROR = 1, 2, 3
_NO_VALUE = -(2**31)


class _Value(NamedTuple):
    number: float | None
    makers: bytes | None  # The maker's own codes, which often name a phase.
    is_during_error: bool


def is_unknown(record: Record) -> bool:
    """Whether it may be a measurement that has no field."""
    key, _ = _split(record.codes)
    return key not in _MEANINGS and key not in _NO_MEASUREMENT and not (record.function or record.storage)


def named_values(records: Iterable[Record]) -> dict[str, float | None]:
    groups: dict[tuple[str, str], list[_Value]] = defaultdict(list)
    for record in records:
        if meant := _meaning(record):
            places = (("_t", record.tariff), ("_subunit_", record.subunit), ("_storage_", record.storage))
            stem = meant[0] + {_MAXIMUM: "_max", _MINIMUM: "_min"}.get(record.function, "")
            groups[stem, "".join(f"{word}{n}" for word, n in places if n)].append(meant[1])
    values = {}
    for (stem, place), group in groups.items():
        seen: dict[str, int] = defaultdict(int)
        for phase, number in _by_phase([each for each in group if not each.is_during_error] or group):
            seen[phase] += 1
            values[stem + phase + place + (f"_{seen[phase]}" if seen[phase] > 1 else "")] = number
    return values


def _by_phase(group: list[_Value]) -> Iterator[tuple[str, float | None]]:
    """Several makers number the phases 1 to 3, and the sum 0. A lone phase 1 is that of a single-phase meter."""
    marks = {each.makers for each in group}
    has_phases = {b"\1", b"\2"} <= marks or {b"\2", b"\3"} <= marks
    for each in group:
        if each.makers is None or (each.makers == b"\1" and marks == {b"\1"}):
            yield "", each.number
        elif has_phases and each.makers in (b"\1", b"\2", b"\3"):
            yield f"_l{each.makers[0]}", each.number


def _split(codes: bytes) -> tuple[tuple[int, int], bytes]:
    """The table and code of the quantity, and the extensions that follow."""
    return ((codes[0], codes[1]), codes[2:]) if codes[0] in (_FB, _FD) and codes[1:] else ((0, codes[0]), codes[1:])


def _meaning(record: Record) -> tuple[str, _Value] | None:
    """None unless every code in it is understood, since an extension can make an energy a date."""
    key, extensions = _split(record.codes)
    if not (known := _TEXT_UNITS.get(record.text_unit.lower()) or _MEANINGS.get(key)):
        return None
    (name, power, factor), number = known, record.number
    extensions, has_makers, makers = extensions.partition(bytes([_MAKERS]))
    for code in extensions:
        if 0x70 <= code <= 0x77 or code == _THOUSANDS:
            power += 3 if code == _THOUSANDS else code - 0x76
        elif _NO_ERROR < code <= _LAST_ERROR:
            number = None
        elif code == _BACKWARD and f"{name}_backward" in QUANTITIES:
            name, number = f"{name}_backward", number and abs(number)
        elif code not in (_NO_ERROR, _FORWARD, _UNCORRECTED):
            return None
    if name == "error_flags" and isinstance(number, int) and record.size:
        number %= 256**record.size
    if record.function == _DURING_ERROR or (record.size == 4 and record.number == _NO_VALUE and name != "error_flags"):
        number = None
    value = None if number is None else round(number * 10 ** max(power, 0) / 10 ** max(-power, 0) * factor, 9)
    mark = (makers.rstrip(b"\0") or None) if makers else b"" if has_makers else None
    return name, _Value(value, mark, record.function == _DURING_ERROR)
