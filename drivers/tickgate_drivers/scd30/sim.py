"""A simulated Sensirion SCD30. It refuses a recalibration, and counts the writes to its stored settings."""

import struct
from dataclasses import dataclass

from tickgate.kit.models import Refused
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import Conversion, air_humidity, air_temperature, reached
from tickgate_drivers._sim_sensirion import CommandChip

_START, _STOP, _IS_READY, _READ, _FIRMWARE, _RESET = 0x0010, 0x0104, 0x0202, 0x0300, 0xD100, 0xD304
_INTERVAL, _OFFSET, _ALTITUDE, _SELF_CALIBRATION, _REFERENCE = 0x4600, 0x5403, 0x5102, 0x5306, 0x5204
_ALLOWED = {_INTERVAL: range(2, 1801), _OFFSET: range(1 << 16), _ALTITUDE: range(1 << 16), _SELF_CALIBRATION: range(2)}
_COMMAND_S, _RESET_S = 0.003, 2.0


@dataclass
class Scd30Model(CommandChip):
    measuring: bool = option(False, help="It was left measuring, which it remembers without power.")
    interval: int = option(2, help="The seconds between results that it has stored.", min=2, max=1800)
    temperature_offset: float = option(0.0, help="The °C that it was left to subtract.", min=0, max=20)
    faulty: bool = option(False, help="Its CO₂ stays near 0.1 ppm, with good CRCs.")

    def __post_init__(self) -> None:
        self.stored_writes = 0
        self.ambient_hpa = 0
        self._settings = {_INTERVAL: self.interval, _OFFSET: round(100 * self.temperature_offset)}
        self._settings |= {_ALTITUDE: 0, _SELF_CALIBRATION: 0, _REFERENCE: 400}
        self._conversion = Conversion(self.world)
        self._boot(measuring=self.measuring)

    def read(self, count: int) -> bytes:
        if self._reply and not reached(self.world, self._free_at_s):
            return b"\xff" * count  # Too soon, as with a repeated start: it acknowledges, and the CRCs are bad.
        return super().read(count)

    def _boot(self, *, measuring: bool) -> None:
        self._result, self._is_ready = bytes(12), False
        self._first_due_s: float | None = None
        if measuring:
            self._start()

    def _start(self) -> None:
        interval_s = self._settings[_INTERVAL]
        self._conversion.start(interval_s, interval_s)
        if self._first_due_s is None:
            self._first_due_s = self.world.now() + interval_s

    def _run(self, command: int, words: list[int]) -> tuple[bytes, float]:
        if self._conversion.finished():
            self._result, self._is_ready = self._measure(), True
        if words:
            self._set(command, words)
        elif command == _STOP:
            self._conversion.stop()
        elif command == _RESET:
            self._boot(measuring=self._conversion.running)
            return b"", _RESET_S
        else:
            return self._answer(command), _COMMAND_S
        return b"", _COMMAND_S

    def _answer(self, command: int) -> bytes:
        if command == _READ:
            self._is_ready = False
            return self._result
        words = {_IS_READY: int(self._is_ready), _FIRMWARE: 0x0342, **self._settings}
        if command not in words:
            raise Refused(f"unknown command {command:04X}")
        return words[command].to_bytes(2, "big")

    def _set(self, command: int, words: list[int]) -> None:
        word, *more = words
        if not more and command == _START and (word == 0 or 700 <= word <= 1400):
            self.ambient_hpa = word
            self._start()
        elif not more and word in _ALLOWED.get(command, ()):
            self.stored_writes += 1
            self._settings[command] = word
            if command == _INTERVAL and self._conversion.running:
                self._start()
        else:
            raise Refused(f"{command:04X} cannot be set to {words}")

    def _measure(self) -> bytes:
        ppm = 0.1 if self.faulty else max(self.world.level("co2", 650.0, 180.0, 5.0), 0.0)
        assert self._first_due_s is not None
        earlier_results = int((self.world.now() - self._first_due_s + 1e-3) // self._settings[_INTERVAL])
        if earlier_results < 2:  # The first is 0, and the next is low.
            ppm *= 0.6 * earlier_results
        celsius = air_temperature(self.world) - self._settings[_OFFSET] / 100
        return struct.pack(">3f", ppm, celsius, air_humidity(self.world))
