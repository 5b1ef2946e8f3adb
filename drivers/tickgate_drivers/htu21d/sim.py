"""A simulated HTU21D, Si7021 or SHT21. Conversions take the longest time of the chip at its finest resolution."""

from dataclasses import dataclass
from typing import Literal

from tickgate.kit.models import I2CModel, Refused
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import air_temperature, counts, reached

_TEMPERATURE, _HUMIDITY, _RESET, _READ_USER, _WRITE_USER = b"\xf3", b"\xf5", b"\xfe", b"\xe7", b"\xe6"
_HOLDING = {b"\xe3": _TEMPERATURE, b"\xe5": _HUMIDITY}
_LAST_TEMPERATURE, _ID = b"\xe0", b"\xfc\xc9"
_HEATER, _USER_SETTINGS, _IS_HUMIDITY = 0x04, 0x87, 0x02
_RESET_S, _HEATER_C = 0.015, 1.5
# Seconds for temperature and for humidity, the user register after a reset, and the first byte of the id.
_CHIPS = {
    "htu21d": (0.05, 0.016, 0x02, 0x32),
    "si7021": (0.011, 0.023, 0x3A, 0x15),
    "sht21": (0.085, 0.029, 0x3A, 0x01),
}


def _checked(word: int) -> bytes:
    """The word, and the remainder of its long division by x⁸ + x⁵ + x⁴ + 1. Nothing is inverted."""
    remainder = word << 8
    while remainder > 0xFF:
        remainder ^= 0x131 << (remainder.bit_length() - 9)
    return (word << 8 | remainder).to_bytes(3, "big")


@dataclass
class Htu21dModel(I2CModel):
    chip: Literal["htu21d", "si7021", "sht21"] = option("htu21d", help="Boards of one name carry any of these.")
    heater: bool = option(False, help="Start with the heater on, which reads 1.5 °C high.")
    stretching: bool = option(False, help="Whether the host can wait while E3 or E5 holds the clock. A Pi cannot.")

    def __post_init__(self) -> None:
        self._temperature_s, self._humidity_s, self._user_at_reset, self._id = _CHIPS[self.chip]
        self._user = self._user_at_reset | (_HEATER if self.heater else 0)
        self._reply = b""
        self._free_at_s = self.world.now()

    def write(self, data: bytes) -> None:
        self._refuse_if_busy()
        if data:
            self._reply = b""
            self._free_at_s = self.world.now() + self._run(data)

    def read(self, count: int) -> bytes:
        self._refuse_if_busy()
        if not self._reply:
            raise Refused("nothing to read")
        reply, self._reply = self._reply, b""  # So two reads of one byte do not make a word.
        return reply[:count].ljust(count, b"\xff")

    def _refuse_if_busy(self) -> None:
        if not reached(self.world, self._free_at_s):
            raise Refused("busy with the last command")

    def _run(self, command: bytes) -> float:
        """Gives the time that the command takes."""
        if command == _TEMPERATURE:
            self._reply = _checked(self._temperature_word())
            return self._temperature_s
        if command == _HUMIDITY:
            humidity = self.world.level("humidity", 48.0, -8.0, 0.1)  # The chip's scale runs from -6 to 119.
            self._reply = _checked(counts((humidity + 6) / 125 * 0x4000, 14) << 2 | _IS_HUMIDITY)
            return self._humidity_s
        if command == _RESET:
            self._user = self._user_at_reset | (0 if self.chip == "si7021" else self._user & _HEATER)
            return _RESET_S
        if command in _HOLDING and self.stretching:
            self._run(_HOLDING[command])
        elif command == _READ_USER:
            self._reply = _checked(self._user)[1:]
        elif len(command) == 2 and command.startswith(_WRITE_USER):
            self._user = self._user & ~_USER_SETTINGS | command[1] & _USER_SETTINGS
        elif command == _ID:
            self._reply = _checked(self._id << 8 | 0xFF) + _checked(0x4854)
        elif command == _LAST_TEMPERATURE and self.chip == "si7021":
            self._reply = self._temperature_word().to_bytes(2, "big")
        else:
            raise Refused("it would hold the clock" if command in _HOLDING else f"unknown command {command.hex()}")
        return 0.0

    def _temperature_word(self) -> int:
        celsius = air_temperature(self.world) + (_HEATER_C if self._user & _HEATER else 0.0)
        return counts((celsius + 46.85) / 175.72 * 0x4000, 14) << 2
