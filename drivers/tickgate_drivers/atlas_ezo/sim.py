"""A simulated Atlas Scientific EZO circuit on I2C. It counts changes to what it stores."""

from dataclasses import dataclass
from typing import Literal

from tickgate.kit.models import I2CModel, Model
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import reached

_GOOD, _BAD_COMMAND, _WORKING, _NOTHING = b"\x01", b"\x02", b"\xfe", b"\xff"
_KIND_AT = {0x61: "DO", 0x62: "ORP", 0x63: "pH", 0x64: "EC", 0x66: "RTD"}
_OLD_NAMES = {"DO": "D.O.", "ORP": "OR"}
# Each output, in the order of a reading: its field, typical value, daily swing and decimals.
_OUTPUTS = {
    "pH": {"": ("ph", 7.2, 0.2, 3)},
    "ORP": {"": ("orp", 225.0, 15.0, 1)},
    "RTD": {"": ("temperature", 18.0, 2.0, 3)},
    "DO": {"mg": ("dissolved_oxygen", 8.4, 1.0, 2), "%": ("saturation", 92.0, 8.0, 1)},
    "EC": {
        "EC": ("conductivity", 466.4, 12.0, 1),
        "TDS": ("tds", 252.0, 6.0, 0),
        "S": ("salinity", 0.23, 0.0, 2),
        "SG": ("specific_gravity", 1.0, 0.0, 3),
    },
}
_STORED = {"cal", "factory", "i2c", "baud", "o", "s", "k", "l", "name", "plock", "import", "tds", "c", "*ok", "d"}


@dataclass
class _Circuit(Model):
    circuit: Literal["auto", "pH", "ORP", "DO", "EC", "RTD"] = option(
        "auto", help="Which it is. By default as the source's `model` or address says."
    )
    firmware: str = option("2.10", help="Before 2, DO and ORP name themselves D.O. and OR.")
    outputs: str = option("all", help='The outputs of EC or DO that are on, such as "EC,S", "%" or "".')
    scale: Literal["c", "k", "f"] = option("c", help="The unit that an RTD was left in.")
    probe: bool = option(True, help="false for an RTD with no probe.")

    def __post_init__(self) -> None:
        options = self.world.options
        named = {kind.lower(): kind for kind in _OUTPUTS}.get(str(options.get("model")).lower())
        self.kind = self.circuit if self.circuit != "auto" else named or _KIND_AT.get(options.get("address", 0), "pH")
        self.changes = 0
        self.compensation_c = 20.0 if self.kind == "DO" else 25.0
        self._enabled = [name for name in _OUTPUTS[self.kind] if not name or self.outputs == "all" or self._is_on(name)]

    def _is_on(self, output: str) -> bool:
        return output in self.outputs.split(",")

    def _obey(self, command: str) -> str | None:
        """The answer's text, or None for a bad command."""
        word, _, argument = command.lower().partition(",")
        if command.lower() == "r":
            return self._reading()
        if command.lower() == "i":
            name = _OLD_NAMES.get(self.kind, self.kind) if self.firmware < "2" else self.kind
            return f"?I,{name},{self.firmware}"
        if argument == "?":
            return self._setting(word)
        if word in ("t", "rt") and self.kind in ("pH", "EC", "DO"):
            try:
                self.compensation_c = float(argument)
            except ValueError:
                return None
            return self._reading() if word == "rt" else ""
        if word in _STORED:
            self.changes += 1
            return ""
        return "?Status,P,5.038" if word == "status" else None

    def _setting(self, word: str) -> str | None:
        return {
            ("o", "EC"): ",".join(["?O", *self._enabled]),
            ("o", "DO"): ",".join(["?,O", *reversed(self._enabled)]),  # Not the order of a reading.
            ("s", "RTD"): f"?S,{self.scale}",
            ("cal", self.kind): "?Cal,1",
            **{("t", kind): f"?T,{self.compensation_c}" for kind in ("pH", "EC", "DO")},
        }.get((word, self.kind))

    def _reading(self) -> str:
        if self.kind == "RTD" and not self.probe:
            return "-1023.000"
        cells = []
        for name, typical, swing, decimals in (_OUTPUTS[self.kind][each] for each in self._enabled):
            value = self.world.level(name, typical, swing)
            if self.kind == "RTD":
                value = {"c": value, "k": value + 273.15, "f": value * 1.8 + 32}[self.scale]
            cells.append(f"{value:.{decimals}f}")
        return ",".join(cells) or "no output"


@dataclass
class EzoModel(_Circuit, I2CModel):
    high_bits: bool = option(False, help="Its text arrives with bit 7 set, as it can on a Pi.")
    slowness: float = option(1.0, help="How many times longer than its datasheet says it works.", min=0, max=100)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._answer = _NOTHING
        self._ready_at_s = self.world.now()

    def write(self, data: bytes) -> None:
        if not data:
            return
        command = data.rstrip(b"\0").decode("latin-1")
        text = self._obey(command)
        mask = 0x80 * self.high_bits
        self._answer = _BAD_COMMAND if text is None else _GOOD + bytes(byte | mask for byte in text.encode())
        word = command.lower().partition(",")[0]
        takes_s = 0.9 if word == "rt" or (word, self.kind) == ("r", "pH") else 0.6 if word == "r" else 0.3
        self._ready_at_s = self.world.now() + takes_s * self.slowness

    def read(self, count: int) -> bytes:
        answer = _WORKING
        if reached(self.world, self._ready_at_s):
            answer, self._answer = self._answer, _NOTHING
        return answer.ljust(count, b"\0")[:count]
