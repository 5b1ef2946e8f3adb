"""A simulated Sensirion SHT3x in one-shot mode. The periodic and alert commands are refused."""

from dataclasses import dataclass

from tickgate.kit.models import I2CModel, Refused
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import air_humidity, air_temperature, checked_words, counts, reached

# The longest times, at the lowest supply voltage, for high, medium and low repeatability.
_MEASURE_S = {0x2400: 0.0155, 0x240B: 0.0065, 0x2416: 0.0045}
_MEASURE_STRETCHING = (0x2C06, 0x2C0D, 0x2C10)
_RESET, _BREAK = 0x30A2, 0x3093
_HEATER_ON, _HEATER_OFF = 0x306D, 0x3066
_READ_STATUS, _CLEAR_STATUS = 0xF32D, 0x3041

_RESET_S = 0.0015
_COMMAND_GAP_S = 0.001

_ALERT, _HEATING, _WAS_RESET, _BAD_COMMAND = 1 << 15, 1 << 13, 1 << 4, 1 << 1
_HEATER_RISE_C = 3.0


@dataclass
class Sht3xModel(I2CModel):
    heater: bool = option(False, help="Start with the heater on, which reads 3 °C high, as some boards do.")

    def __post_init__(self) -> None:
        self._status = _ALERT | _WAS_RESET | (_HEATING if self.heater else 0)
        self._reply = b""
        self._readable_at_s = self._writable_at_s = self.world.now()

    def write(self, data: bytes) -> None:
        if not reached(self.world, self._writable_at_s):
            raise Refused("busy with the last command")
        if not data:
            return
        self._reply = b""
        if len(data) == 1:  # Half a command is acknowledged, and never run.
            return
        if len(data) > 2:
            raise Refused("a command is two bytes")
        command = int.from_bytes(data, "big")
        self._run(command)
        busy_s = _RESET_S if command == _RESET else _MEASURE_S.get(command, 0.0)
        now_s = self.world.now()
        self._readable_at_s = now_s + busy_s
        self._writable_at_s = now_s + max(busy_s, _COMMAND_GAP_S)

    def read(self, count: int) -> bytes:
        if not reached(self.world, self._readable_at_s):
            raise Refused("busy with the last command")
        if not self._reply:
            raise Refused("nothing to read")
        reply, self._reply = self._reply, b""
        self._writable_at_s = self._readable_at_s  # It has answered, so the command is over.
        return reply[:count].ljust(count, b"\xff")

    def _run(self, command: int) -> None:
        if command in _MEASURE_S or command in _MEASURE_STRETCHING:
            self._reply = self._measure()
        elif command == _READ_STATUS:
            self._reply = checked_words(self._status)
        elif command == _CLEAR_STATUS:
            self._status &= _HEATING
        elif command == _RESET:
            self._status = _ALERT | _WAS_RESET
        elif command == _HEATER_ON:
            self._status |= _HEATING
        elif command == _HEATER_OFF:
            self._status &= ~_HEATING
        elif command != _BREAK:
            self._status |= _BAD_COMMAND
            raise Refused(f"unknown command {command:04X}")
        self._status &= ~_BAD_COMMAND

    def _measure(self) -> bytes:
        temperature = air_temperature(self.world) + (_HEATER_RISE_C if self._status & _HEATING else 0.0)
        words = (temperature + 45) / 175, air_humidity(self.world) / 100
        return checked_words(*(counts(fraction * 0xFFFF, 16) for fraction in words))
