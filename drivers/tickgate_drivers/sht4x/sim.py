"""A simulated Sensirion SHT4x. Its heater commands warm it, and it takes some seconds to cool."""

import math
from dataclasses import dataclass

from tickgate.kit.models import I2CModel, Refused
from tickgate_drivers._sim_parts import air_temperature, checked_words, counts, reached

_MEASURE_S = {0xFD: 0.0083, 0xF6: 0.0045, 0xE0: 0.0016}
# The longest time of each pulse, and a rough rise in °C.
_HEAT = {
    0x39: (1.1, 60.0),
    0x32: (0.11, 35.0),
    0x2F: (1.1, 33.0),
    0x24: (0.11, 19.0),
    0x1E: (1.1, 6.0),
    0x15: (0.11, 3.5),
}
_SERIAL_NUMBER, _RESET = 0x89, 0x94
_COMMAND_S = 0.001
_COOLING_S = 2.0
_HALVES_HUMIDITY_C = 14.0


@dataclass
class Sht4xModel(I2CModel):
    def __post_init__(self) -> None:
        self._serial_number = divmod(self.world.random.getrandbits(32), 1 << 16)
        self._reply = b""
        self._free_at_s = self._heated_until_s = self.world.now()
        self._rise_c = 0.0

    def write(self, data: bytes) -> None:
        self._refuse_if_busy()
        if not data:
            return
        self._reply = b""
        self._free_at_s = self.world.now() + self._run(data[0])
        if len(data) > 1:  # Too late: an SHT3x's 24 00 has already started the heater.
            raise Refused("a command is one byte")

    def read(self, count: int) -> bytes:
        self._refuse_if_busy()
        if not self._reply:
            raise Refused("nothing to read")
        reply, self._reply = self._reply, b""
        return reply[:count].ljust(count, b"\xff")

    def _refuse_if_busy(self) -> None:
        if not reached(self.world, self._free_at_s):
            raise Refused("busy with the last command")

    def _run(self, command: int) -> float:
        """Gives the time that the command takes."""
        if command in _MEASURE_S:
            self._reply = self._measure()
            return _MEASURE_S[command]
        if command in _HEAT:
            pulse_s, rise_c = _HEAT[command]
            self._rise_c, self._heated_until_s = max(rise_c, self._warmth_c()), self.world.now() + pulse_s
            self._reply = self._measure()
            return pulse_s
        if command == _SERIAL_NUMBER:
            self._reply = checked_words(*self._serial_number)
        elif command != _RESET:
            raise Refused(f"unknown command {command:02X}")
        return _COMMAND_S

    def _warmth_c(self) -> float:
        return self._rise_c * math.exp(min(self._heated_until_s - self.world.now(), 0.0) / _COOLING_S)

    def _measure(self) -> bytes:
        warmth_c = self._warmth_c()
        temperature = air_temperature(self.world) + warmth_c
        # Not limited to 0-100: the chip's scale runs from -6 to 119.
        humidity = self.world.level("humidity", 48.0, -8.0, 0.1) * 0.5 ** (warmth_c / _HALVES_HUMIDITY_C)
        return checked_words(counts((temperature + 45) / 175 * 0xFFFF, 16), counts((humidity + 6) / 125 * 0xFFFF, 16))
