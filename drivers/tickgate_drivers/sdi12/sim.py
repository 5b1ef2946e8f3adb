"""A simulated SDI-12 sensor behind a USB adapter. Its values are those that the source names, in order."""

import math
import re
from dataclasses import dataclass

from tickgate.kit.models import SerialModel
from tickgate.kit.options import Duration, option
from tickgate_drivers._sim_parts import clamp, reached

_TYPICAL = (1837.02, 19.1, 0.0)  # A TEROS 12 in air: counts, °C and conductivity.
_MAX_COMMAND_BYTES = 40
_PAGE_CHARACTERS = {"M": 35, "C": 75}
_TICK_S = 0.5


def _crc(text: str) -> str:
    crc = 0
    for bit in (byte >> place & 1 for byte in text.encode() for place in range(8)):
        crc = crc >> 1 ^ (0xA001 if (crc ^ bit) & 1 else 0)
    return "".join(chr(0x40 | crc >> shift & 0x3F) for shift in (12, 6, 0))


def _number(value: float) -> str:
    """A sign and at most seven digits."""
    value = clamp(value, -9_999_999, 9_999_999)
    text = f"{value:+.{min(3, 7 - len(str(round(abs(value)))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


@dataclass
class Sdi12Model(SerialModel):
    identity: str = option("13METER   TER12 114631800001", help="Its answer to `aI!`, after the address.")
    wait: int = option(1, help="The seconds that it says a measurement takes.", min=0, max=999)
    count: int = option(0, help="How many values it gives. By default, one for each field, or 3.", min=0, max=99)
    page: int = option(99, help="The most values in one data page.", min=1, max=99)
    ready_line: bool = option(True, help="false for a sensor that never says that it is ready.")
    continuous: bool = option(True, help="It gives values to `aR0!`.")
    echo: bool = option(False, help="The adapter sends each command back.")
    leading_nul: bool = option(False, help="The break before each command is heard as a NUL.")
    power_up_line: bool = option(False, help="It sends a line that is not SDI-12 at the start, as METER's do.")
    adapter_start: Duration = option(2.0, help="How long the adapter is deaf after its port is opened.", min=0)
    missed_commands: int = option(0, help="How many commands it misses before each that it hears.", min=0, max=9)
    error_code: int = option(0, help="What it gives in place of its first value, such as -9999.")

    period_s = _TICK_S

    def __post_init__(self) -> None:
        self.address = str(self.world.options.get("address", "0"))
        self.changes = self.aborted = 0
        self._heard = ""
        self._deaf_until_s = -math.inf
        self._missed = 0
        self._pages: list[str] = []
        self._has_crc = False
        self._measuring = ""  # "M", "C" or nothing.
        self._ready_at_s = 0.0

    def boot(self) -> bytes:
        self._deaf_until_s = self.world.now() + self.adapter_start
        return b"\t1837.0 19.1 0\rg8o\r\n" if self.power_up_line else b""

    def speak(self) -> bytes:
        return self._ready_line()

    def _ready_line(self) -> bytes:
        if not self._measuring or not reached(self.world, self._ready_at_s):
            return b""
        kind, self._measuring = self._measuring, ""
        return f"{self.address}\r\n".encode() if kind == "M" and self.ready_line else b""

    def receive(self, data: bytes) -> bytes:
        if not reached(self.world, self._deaf_until_s):
            return b""
        answer = self._ready_line()  # A ready line that is due comes first, as if it had lain unread.
        *commands, rest = (self._heard + data.decode("latin-1")).split("!")
        self._heard = rest[-_MAX_COMMAND_BYTES:]
        for command in (each.lstrip("\r\n") for each in commands):
            answer += b"\0" * self.leading_nul + f"{command}!".encode("latin-1") * self.echo
            if (reply := self._hear(command)) is not None:
                answer += f"{reply}\r\n".encode()
        return answer

    def _hear(self, command: str) -> str | None:
        is_ours = command == "?" or command[:1] == self.address
        if self._measuring == "M" or (self._measuring and is_ours):
            self._measuring, self._pages = "", []
            self.aborted += 1
        if not is_ours:
            return None
        self._missed = (self._missed + 1) % (self.missed_commands + 1)
        return None if self._missed else self._obey(command[1:])

    def _obey(self, body: str) -> str | None:
        if body in ("", "I"):
            return self.address + (self.identity if body else "")
        if match := re.fullmatch(r"([MC])(C?)([1-9]?)", body):
            return self._measure(match[1], match[3], has_crc=bool(match[2]))
        if match := re.fullmatch(r"D(\d)", body):
            return self._data(self._pages, int(match[1]), has_crc=self._has_crc)
        if match := re.fullmatch(r"R(C?)(\d)", body):
            pages = self._paged(self._values(f"R{match[2]}"), 75) if self.continuous else []
            return self._data(pages, 0, has_crc=bool(match[1]))
        if re.fullmatch(r"A[0-9A-Za-z]|X.*", body):
            self.changes += 1
            self.address = body[1] if body[0] == "A" else self.address
            return self.address
        return None

    def _measure(self, kind: str, number: str, *, has_crc: bool) -> str:
        digits = 1 if kind == "M" else 2
        values = self._values(kind + number)[: 10**digits - 1]
        self._pages, self._has_crc = self._paged(values, _PAGE_CHARACTERS[kind]), has_crc
        self._measuring = kind if self.wait else ""
        # A sensor that will say so is ready early, and the line goes out at the next tick.
        early_s = _TICK_S + 0.1 if kind == "M" and self.ready_line else 0.0
        self._ready_at_s = self.world.now() + self.wait - early_s
        return f"{self.address}{self.wait:03}{len(values):0{digits}}"

    def _data(self, pages: list[str], page: int, *, has_crc: bool) -> str:
        text = self.address + "".join(pages[page : page + 1])
        return text + _crc(text) * has_crc

    def _values(self, command: str) -> list[str]:
        """The source's names are shared out among its commands."""
        options = self.world.options
        names = [name.strip().lower() for name in options.get("values") or self.world.fields]
        commands = [each.strip().upper() for each in options.get("commands", [command])]
        if command in commands:
            at, shares = commands.index(command), len(commands)
            names = names[at * len(names) // shares : (at + 1) * len(names) // shares]
        count = self.count or len(names) or len(_TYPICAL)
        names += [f"values_{number}" for number in range(len(names) + 1, count + 1)]
        values = [self.world.level(name, _TYPICAL[at % len(_TYPICAL)]) for at, name in enumerate(names[:count])]
        return [_number(value) for value in (self.error_code or values[0], *values[1:])]

    def _paged(self, values: list[str], characters: int) -> list[str]:
        pages: list[list[str]] = [[]]
        for value in values:
            if len(pages[-1]) == self.page or len("".join(pages[-1]) + value) > characters:
                pages.append([])
            pages[-1].append(value)
        return ["".join(page) for page in pages]
