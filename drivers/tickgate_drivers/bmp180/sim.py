"""A simulated Bosch BMP180."""

import struct
from dataclasses import dataclass
from typing import ClassVar

from tickgate.kit.options import option
from tickgate_drivers._sim_bosch import RESET_WORD, BoschRegisters, air_pressure, code_for
from tickgate_drivers._sim_parts import Conversion, air_temperature

_TRIM, _ID, _RESET, _CONTROL, _RESULT = 0xAA, 0xD0, 0xE0, 0xF4, 0xF6
_TEMPERATURE, _PRESSURE, _CONVERTING = 0x2E, 0x34, 0x20
_TAKES_S = (0.0045, 0.0075, 0.0135, 0.0255)


@dataclass
class Bmp180Model(BoschRegisters):
    blank_calibration: bool = option(False, help="Its calibration reads as FFFF, as after a failed read.")

    # AC1 to AC6, B1, B2, MB, MC and MD. As on real chips, AC4 does not fit a signed word.
    _trim: ClassVar[bytes] = struct.pack(
        ">3h3H5h", 8240, -1150, -14400, 33900, 25100, 19200, 6515, 44, -32768, -11786, 2650
    )

    def _power_up(self) -> None:
        self._conversion = Conversion(self.world)
        self._registers[_ID], self._registers[_RESULT] = 0x55, 0x80
        self._store(_TRIM, b"\xff" * 22 if self.blank_calibration else self._trim)
        self._raw_temperature: int | None = None

    def _set(self, register: int, value: int) -> None:
        if register == _RESET and value == RESET_WORD:
            self._reset(0.010)
        elif register == _CONTROL:
            self._registers[_CONTROL] = value
            self._conversion.stop()
            if value == _TEMPERATURE or value & 0x3F == _PRESSURE:
                self._conversion.start(_TAKES_S[value >> 6])

    def _catch_up(self) -> None:
        if not self._conversion.finished():
            return
        command = self._registers[_CONTROL]
        self._registers[_CONTROL] &= ~_CONVERTING
        if command == _TEMPERATURE:
            self._raw_temperature = self._measure_temperature()
            result = self._raw_temperature << 8
        else:
            b5, setting = self._b5(self._raw_temperature or self._measure_temperature()), command >> 6
            codes = range(1 << 16 + setting)
            result = code_for(air_pressure(self.world), lambda up: self._pascals(up, b5, setting), codes) << 8 - setting
        self._store(_RESULT, result.to_bytes(3, "big"))

    def _measure_temperature(self) -> int:
        (ac6,) = struct.unpack_from(">H", self._trim, 10)  # A little below it, the formula has a pole.
        return code_for(160 * air_temperature(self.world), self._b5, range(ac6, 1 << 16))

    def _b5(self, ut: int) -> int:
        ac5, ac6, mc, md = struct.unpack_from(">2H6x2h", self._trim, 8)
        x = (ut - ac6) * ac5 >> 15
        return int(x) + int(2048 * mc / (x + md))

    def _pascals(self, up: int, b5: int, setting: int) -> int:
        ac1, ac2, ac3, ac4, b1, b2 = struct.unpack_from(">3hH4x2h", self._trim)
        b6 = b5 - 4000
        square = b6 * b6 >> 12
        b3 = ((4 * ac1 + (b2 * square >> 11) + (ac2 * b6 >> 11) << setting) + 2) >> 2
        b4 = ac4 * (((ac3 * b6 >> 13) + (b1 * square >> 16) + 2 >> 2) + 32768) >> 15
        p: int = 2 * (up - b3) * (50000 >> setting) // b4
        return p + (((p >> 8) ** 2 * 3038 >> 16) + (-7357 * p >> 16) + 3791 >> 4)
