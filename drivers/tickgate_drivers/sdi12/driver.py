import re
from dataclasses import dataclass

from tickgate.kit import (
    MAX_FIELDS,
    BadFrame,
    DeviceError,
    Duration,
    Framer,
    LineFramer,
    OptionError,
    Values,
    gauge,
    option,
)
from tickgate.kit.dialogue import Dialogue, DialogueDriver
from tickgate_drivers.sdi12 import replies
from tickgate_drivers.sdi12.sensor import Sensor

_MEASURING = re.compile(r"[MC][1-9]?|R\d")  # Others can change a sensor, even its address.
_MAX_COMMANDS = 10


@dataclass
class Sdi12(DialogueDriver):
    """SDI-12 soil moisture probes, water level gauges and weather sensors, through a USB adapter.

    Give each sensor a source, with the same `port`; they take turns. A sensor sends bare numbers, so take their order
    and units from its manual.
    """

    address: int | str = option("0", help="The sensor's address: a digit or a letter.")
    values: list[str] = option([], help='A name for each number, or "" to drop it. By default `values_1` and so on.')
    commands: list[str] = option(
        ["M"], help='What to measure, in turn: "M", "M1" to "M9", "C" likewise, or "R0" to "R9".'
    )
    crc: bool = option(False, help="Ask for a checksum. Set it if the sensor has one, as damage goes unseen without.")
    no_value: list[float] = option([-9999, -9992, -9991], help="The sensor's error codes, which are left out.")
    max_wait: Duration = option(120.0, help="The longest that the sensor may take to measure.", min=0, max=999)
    end: str = option("", help='What the adapter needs after a command, such as "\\r\\n".')

    default_every_s = 60.0
    default_timeout_s = 1.5  # The longest page takes 0.7 s at 1200 baud, and an adapter may hold it until it is whole.
    checked_against = "real bytes"
    simulator = "tickgate_drivers.sdi12.sim:Sdi12Model"
    _decodes_replies = True

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9A-Za-z]", str(self.address)):
            raise OptionError("address", 'expected one digit or letter, such as "0" or "a"')
        self._commands = [command.strip().upper() for command in self.commands]
        if not 0 < len(self._commands) <= _MAX_COMMANDS or not all(map(_MEASURING.fullmatch, self._commands)):
            fix = 'such as "M", "C1" or "R0", with no address or "!". For "MC", set crc = true'
            raise OptionError("commands", f"expected 1 to {_MAX_COMMANDS} commands that measure, {fix}")
        if not re.fullmatch(r"[\r\n]{0,2}", self.end):
            raise OptionError("end", 'expected a line end, such as "\\r\\n"')
        self._names = [self.field_name(name) for name in self.values]
        named = [name for name in self._names if name]
        if len(set(named)) < len(named) or len(named) > MAX_FIELDS or (self._names and not named):
            raise OptionError("values", f"expected 1 to {MAX_FIELDS} names, each given once")
        if not all(re.fullmatch(r"\w{1,64}", name) for name in named):
            raise OptionError("values", "a name has up to 64 letters, digits and underscores")
        self.fields = dict.fromkeys(named, gauge())
        self.open_ended = not named
        self._owed, self._logged = 0, list[float]()

    async def read(self, line: Dialogue) -> Values:
        sensor = Sensor(line, str(self.address), self.end, self.crc)
        numbers = [number for command in self._commands for number in await sensor.measure(command, self.max_wait)]
        if self._names and len(self._names) != len(numbers):  # Then no name can be trusted to be on its own number.
            raise DeviceError(self._miscount(await sensor.describe(), numbers))
        return self._named(numbers)

    def framer(self) -> Framer:
        return LineFramer(replies.MAX_LINE_BYTES)

    def decode(self, frame: bytes) -> Values | None:
        """A page in a log of the bus is a whole reading, unless more values were announced."""
        text = replies.text_from(address := str(self.address).encode(), frame)
        if text is None or text[:1] not in (b"+", b"-"):
            if announced := replies.announcement(text or b""):
                self._owed, self._logged = announced[1], []
            elif text is None and not frame.endswith(b"!"):
                self.report_skipped("line", frame, "If it is another sensor's, set `address`.")
            return None
        self._logged += replies.page(address, text, self.crc)
        if len(self._logged) < self._owed:
            return None
        numbers, self._owed, self._logged = self._logged, 0, []
        if self._names and len(self._names) != len(numbers):
            raise BadFrame(self._miscount("the sensor", numbers))
        return self._named(numbers)

    def _miscount(self, sensor: str, numbers: list[float]) -> str:
        cause = f"{sensor} gives {len(numbers)} values, and `values` names {len(self._names)}"
        return f'{cause}. Name each, or write "" for one that you do not want.'

    def _named(self, numbers: list[float]) -> Values:
        names = self._names or [f"values_{at}" for at in range(1, len(numbers) + 1)]
        return {name: None if it in self.no_value else it for name, it in zip(names, numbers, strict=True) if name}
