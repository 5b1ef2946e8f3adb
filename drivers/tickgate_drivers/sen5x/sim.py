"""A simulated Sensirion SEN50, SEN54 or SEN55. Commands that retune it are refused."""

import struct
from dataclasses import dataclass
from typing import Literal

from tickgate.kit.models import Refused
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import Conversion, air_humidity, air_temperature, clamp, reached, signed_counts
from tickgate_drivers._sim_sensirion import CommandChip, particle_masses

_START, _STOP, _IS_READY, _READ, _CLEAN, _RESET = 0x0021, 0x0104, 0x0202, 0x03C4, 0x5607, 0xD304
_NAME, _SERIAL_NUMBER, _FIRMWARE, _STATUS, _READ_AND_CLEAR_STATUS = 0xD014, 0xD033, 0xD100, 0xD206, 0xD210
_TAKES_S = {_START: 0.05, _STOP: 0.16, _RESET: 0.1}
_FAULT_BITS = {"none": 0, "fan": 1 << 4, "laser": 1 << 5, "humidity": 1 << 6, "gas": 1 << 7, "fan_speed": 1 << 21}
_CLEANING = 1 << 19
_NO_MASS, _NO_VALUE = 0xFFFF, 0x7FFF
_NOX_UNKNOWN_S, _CLEANING_S = 10.0, 10.0


@dataclass
class Sen5xModel(CommandChip):
    chip: Literal["sen50", "sen54", "sen55"] = option("sen55", help="A SEN54 has no NOx, and a SEN50 only particles.")
    measuring: bool = option(False, help="Start in measurement, as after a restart of the host alone.")
    fault: Literal["none", "fan", "laser", "humidity", "gas", "fan_speed"] = option(
        "none", help="The part that its status says has failed. It goes on giving numbers."
    )
    pinned: bool = option(False, help="Its particle masses are stuck at FFFE.")

    def __post_init__(self) -> None:
        self._conversion = Conversion(self.world)
        self._clean_at_s = self._nox_at_s = self.world.now()
        self._stop()
        if self.measuring:
            self._conversion.start(0.0, 1.0)

    def _stop(self) -> None:
        self._conversion.stop()
        self._result, self._is_ready = struct.pack(">8H", *[_NO_MASS] * 4, *[_NO_VALUE] * 4), False

    def _run(self, command: int, words: list[int]) -> tuple[bytes, float]:
        if words:
            raise Refused(f"{command:04X} takes no words")
        if self._conversion.finished() and reached(self.world, self._clean_at_s):
            self._result, self._is_ready = self._measure(), True
        reply = b""
        if command == _START:
            if self._conversion.running:
                raise Refused("already measuring")
            self._conversion.start(1.0, 1.0)
            self._nox_at_s = self.world.now() + _NOX_UNKNOWN_S
        elif command in (_STOP, _RESET):
            self._stop()
        elif command == _CLEAN and self._conversion.running:
            self._clean_at_s = self.world.now() + _CLEANING_S
        else:
            reply = self._answer(command)
        return reply, _TAKES_S.get(command, 0.02)

    def _answer(self, command: int) -> bytes:
        if command == _READ:
            self._is_ready = False
            return self._result
        status = _FAULT_BITS[self.fault] | (0 if reached(self.world, self._clean_at_s) else _CLEANING)
        answers = {
            _IS_READY: bytes([0, self._is_ready]),
            _NAME: self.chip.upper().encode().ljust(32, b"\0"),
            _SERIAL_NUMBER: b"5A1C0FFEE0123456".ljust(32, b"\0"),
            _FIRMWARE: b"\x02\x00",
            _STATUS: status.to_bytes(4, "big"),
            _READ_AND_CLEAR_STATUS: status.to_bytes(4, "big"),
        }
        if command not in answers:
            raise Refused(f"unknown command {command:04X}")
        return answers[command]

    def _measure(self) -> bytes:
        world = self.world
        masses = [0xFFFE if self.pinned else min(round(10 * mass), 0xFFFE) for mass in particle_masses(world)]
        humidity = celsius = voc = nox = _NO_VALUE
        if self.chip != "sen50":
            humidity, celsius = round(100 * air_humidity(world)), signed_counts(200 * air_temperature(world), 16)
            voc = round(10 * clamp(world.level("voc_index", 100.0, 25.0, 1.0), 1, 500))
        if self.chip == "sen55" and reached(world, self._nox_at_s):
            nox = round(10 * clamp(world.level("nox_index", 1.0), 1, 500))
        return struct.pack(">4H4h", *masses, humidity, celsius, voc, nox)
