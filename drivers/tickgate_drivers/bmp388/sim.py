"""A simulated Bosch BMP388 or BMP390. It has no IIR filter or FIFO, and gives all 24 bits at any oversampling."""

import struct
from dataclasses import dataclass
from typing import ClassVar, Literal

from tickgate.kit.options import option
from tickgate_drivers._sim_bosch import RESET_WORD, BoschRegisters, air_pressure, code_for
from tickgate_drivers._sim_parts import Conversion, air_temperature

_ID, _ERRORS, _STATUS, _PRESSURE, _TEMPERATURE = 0x00, 0x02, 0x03, 0x04, 0x07
_POWER, _OVERSAMPLING, _RATE, _FILTER, _TRIM, _COMMAND = 0x1B, 0x1C, 0x1D, 0x1F, 0x31, 0x7E
_FATAL_ERROR, _CONFIG_ERROR = 0x01, 0x04
_IDLE, _PRESSURE_READY, _TEMPERATURE_READY = 0x10, 0x20, 0x40
_PRESSURE_ON, _TEMPERATURE_ON, _MODE = 0x01, 0x02, 0x30
_NOT_MEASURED = b"\x00\x00\x80"
_LAYOUT = "<2Hb2h2b2H2bh2b"  # T1 to T3, then P1 to P11.


@dataclass
class Bmp388Model(BoschRegisters):
    chip: Literal["bmp388", "bmp390"] = option("bmp388", help="They differ only in their id.")
    broken: bool = option(False, help="It flags a fatal error, and measures nothing.")

    _trim: ClassVar[bytes] = struct.pack(
        _LAYOUT, 27500, 18900, -10, -210, -2790, 35, 0, 25400, 30900, -13, -10, 17200, 17, -60
    )

    def read(self, count: int) -> bytes:
        covered = range(self._pointer, self._pointer + count)
        data = super().read(count)
        for register, flag in ((_PRESSURE, _PRESSURE_READY), (_TEMPERATURE, _TEMPERATURE_READY)):
            if register in covered:
                self._registers[_STATUS] &= ~flag
        if _ERRORS in covered:
            self._registers[_ERRORS] &= _FATAL_ERROR
        return data

    def _power_up(self) -> None:
        self._conversion = Conversion(self.world)
        self._registers[_ID] = 0x50 if self.chip == "bmp388" else 0x60
        self._registers[_ERRORS] = _FATAL_ERROR if self.broken else 0
        self._registers[_STATUS], self._registers[_OVERSAMPLING] = _IDLE, 0x02
        self._store(_PRESSURE, 2 * _NOT_MEASURED)
        self._store(_TRIM, self._trim)

    def _set(self, register: int, value: int) -> None:
        if register == _COMMAND and value == RESET_WORD:
            self._reset(0.002)
        elif register in (_OVERSAMPLING, _RATE, _FILTER):
            self._registers[register] = value
        elif register == _POWER:
            self._registers[_POWER] = value & 0x33
            self._conversion.stop()
            if value & _MODE and not self.broken:
                self._start(forever=value & _MODE == _MODE)

    def _start(self, *, forever: bool) -> None:
        oversampling = self._registers[_OVERSAMPLING]
        takes_s = 0.000789 + 0.00202 * (2 ** (oversampling & 7) + 2 ** (oversampling >> 3 & 7))
        period_s = 0.005 * 2 ** (self._registers[_RATE] & 0x1F)
        if forever and takes_s > period_s:
            self._registers[_ERRORS] |= _CONFIG_ERROR
        else:
            self._conversion.start(takes_s, period_s if forever else None)

    def _catch_up(self) -> None:
        if not self._conversion.finished():
            return
        if not self._conversion.running:
            self._registers[_POWER] &= ~_MODE
        raw = code_for(air_temperature(self.world), self._celsius, range(1 << 24))
        if self._registers[_POWER] & _TEMPERATURE_ON:
            self._store(_TEMPERATURE, raw.to_bytes(3, "little"))
            self._registers[_STATUS] |= _TEMPERATURE_READY
        if self._registers[_POWER] & _PRESSURE_ON:
            celsius = self._celsius(raw)
            raw = code_for(air_pressure(self.world), lambda p: self._pascals(p, celsius), range(1 << 24)[::-1])
            self._store(_PRESSURE, raw.to_bytes(3, "little"))
            self._registers[_STATUS] |= _PRESSURE_READY

    def _celsius(self, raw: int) -> float:
        t1, t2, t3 = struct.unpack(_LAYOUT, self._trim)[:3]
        offset = raw - 256 * t1
        return float(offset * t2 / 2**30 + offset**2 * t3 / 2**48)

    def _pascals(self, raw: int, c: float) -> float:
        p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11 = struct.unpack(_LAYOUT, self._trim)[3:]
        offset = 8 * p5 + c * (p6 / 2**6 + c * (p7 / 2**8 + c * p8 / 2**15))
        slope = (p1 - 2**14) / 2**20 + c * ((p2 - 2**14) / 2**29 + c * (p3 / 2**32 + c * p4 / 2**37))
        return float(offset + raw * (slope + raw * ((p9 + p10 * c) / 2**48 + raw * p11 / 2**65)))
