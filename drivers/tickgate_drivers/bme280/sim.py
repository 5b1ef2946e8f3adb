"""A simulated Bosch BME280 or BMP280. It has no IIR filter, and gives all 20 bits at any oversampling."""

import math
import struct
from dataclasses import dataclass
from typing import ClassVar, Literal

from tickgate.kit.models import I2CModel
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import air_humidity, air_temperature, counts, reached

_TRIM, _H1, _ID, _RESET, _HUMIDITY_TRIM = 0x88, 0xA1, 0xD0, 0xE0, 0xE1
_CTRL_HUM, _STATUS, _CTRL_MEAS, _CONFIG, _DATA = 0xF2, 0xF3, 0xF4, 0xF5, 0xF7

_RESET_WORD = 0xB6
_RESET_S = 0.002
_MEASURING, _COPYING_TRIM = 0x08, 0x01
_MODE, _NORMAL_MODE = 0x03, 0x03
_NOT_MEASURED_20, _NOT_MEASURED_16 = 0x80000, 0x8000
_SAMPLES = (0, 1, 2, 4, 8, 16, 16, 16)
_STANDBY_MS = {
    "bme280": (0.5, 62.5, 125, 250, 500, 1000, 10, 20),
    "bmp280": (0.5, 62.5, 125, 250, 500, 1000, 2000, 4000),
}


def _root(square: float, linear: float, target: float) -> float:
    """The x nearest to zero for which square·x² + linear·x = target. `square` may be zero."""
    return 2 * target / (linear + math.sqrt(max(0.0, linear * linear + 4 * square * target)))


@dataclass(frozen=True)
class _Calibration:
    """One chip's trimming values, and the datasheet's compensation run backwards. `fine` is its t_fine."""

    t: tuple[int, ...]
    p: tuple[int, ...]
    h: tuple[int, ...]

    def store(self, registers: bytearray, *, humidity: bool) -> None:
        struct.pack_into("<H2hH8h", registers, _TRIM, *self.t, *self.p)
        if humidity:
            registers[_H1], h2, h3, h4, h5, h6 = self.h
            shared_nibbles = (h5 & 0x0F) << 4 | h4 & 0x0F
            struct.pack_into("<hBbBbb", registers, _HUMIDITY_TRIM, h2, h3, h4 >> 4, shared_nibbles, h5 >> 4, h6)

    def raw_temperature(self, celsius: float) -> int:
        t1, t2, t3 = self.t
        return counts(16 * t1 + 2**17 * _root(t3, 8 * t2, 5120 * celsius), 20)

    def fine(self, raw_temperature: int) -> float:
        t1, t2, t3 = self.t
        offset = (raw_temperature - 16 * t1) / 2**17
        return offset * (8 * t2 + t3 * offset)

    def raw_pressure(self, pascals: float, fine: float) -> int:
        p1, p2, p3, p4, p5, p6, p7, p8, p9 = self.p
        x = fine / 2 - 64000
        offset = 16 * p4 + p5 * x / 2**13 + p6 * x * x / 2**29
        sensitivity = p1 * (1 + p2 * x / 2**34 + p3 * x * x / 2**53)
        linear = _root(p9 / 2**35, 1 + p8 / 2**19, pascals - p7 / 16)
        return counts(2**20 - offset - linear * sensitivity / 6250, 20)

    def raw_humidity(self, percent: float, fine: float) -> int:
        h1, h2, h3, h4, h5, h6 = self.h
        y = fine - 76800
        gain = h2 / 2**16 * (1 + h6 * y / 2**26 * (1 + h3 * y / 2**26))
        return counts(64 * h4 + h5 * y / 2**14 + _root(-h1 / 2**19, 1, percent) / gain, 16)


def _data_registers(pressure: int, temperature: int, humidity: int) -> bytes:
    return (pressure << 44 | temperature << 20 | humidity).to_bytes(8, "big")


@dataclass
class Bme280Model(I2CModel):
    """Like the chip, it acknowledges everything: a mistake gets stale data or the "not measured" codes."""

    chip: Literal["bme280", "bmp280"] = option("bme280", help="A BMP280 has no humidity.")

    _calibration: ClassVar[_Calibration] = _Calibration(
        t=(28417, 26721, 50),
        p=(37102, -10612, 3024, 7154, -87, -7, 9900, -10230, 4285),
        h=(75, 357, 0, 331, 50, 30),
    )

    def __post_init__(self) -> None:
        self._has_humidity = self.chip == "bme280"
        self._pointer = 0
        self._reset()
        self._finish_reset()

    def write(self, data: bytes) -> None:
        """Writes do not auto-increment: they are pairs of register and value. A lone register sets the pointer."""
        self._catch_up()
        for at in range(0, len(data), 2):
            self._pointer = data[at]
            if at + 1 < len(data) and not self._registers[_STATUS] & _COPYING_TRIM:
                self._set(data[at], data[at + 1])

    def read(self, count: int) -> bytes:
        self._catch_up()
        data = bytes(self._registers[self._pointer : self._pointer + count]).ljust(count, b"\0")
        self._pointer = min(self._pointer + count, 0xFF)
        return data

    def _set(self, register: int, value: int) -> None:
        if register == _RESET and value == _RESET_WORD:
            self._reset()
        elif register == _CTRL_HUM and self._has_humidity:
            self._registers[register] = value & 0x07
        elif register == _CONFIG:
            self._registers[register] = value & 0xFD
        elif register == _CTRL_MEAS:
            self._registers[register] = value
            self._samples = _SAMPLES[value >> 5], _SAMPLES[value >> 2 & 7], _SAMPLES[self._registers[_CTRL_HUM]]
            self._registers[_STATUS] = _MEASURING if value & _MODE else 0
            self._done_at_s = self.world.now() + self._conversion_s() if value & _MODE else math.inf
            if value & _MODE:
                self._result = self._convert()

    def _reset(self) -> None:
        self._registers = bytearray(256)
        self._registers[_ID] = 0x60 if self._has_humidity else 0x58
        self._registers[_STATUS] = _COPYING_TRIM
        self._samples = 0, 0, 0
        self._result = self._convert()
        self._registers[_DATA : _DATA + 8] = self._result
        self._done_at_s = self.world.now() + _RESET_S

    def _finish_reset(self) -> None:
        self._calibration.store(self._registers, humidity=self._has_humidity)
        self._registers[_STATUS] = 0
        self._done_at_s = math.inf

    def _catch_up(self) -> None:
        if not reached(self.world, self._done_at_s):
            return
        if self._registers[_STATUS] & _COPYING_TRIM:
            self._finish_reset()
            return
        self._registers[_STATUS] = 0
        if self._registers[_CTRL_MEAS] & _MODE == _NORMAL_MODE:
            self._result = self._convert()
            standby_s = _STANDBY_MS[self.chip][self._registers[_CONFIG] >> 5] / 1000
            self._done_at_s = self.world.now() + standby_s + self._conversion_s()
        else:
            self._registers[_CTRL_MEAS] &= ~_MODE
            self._done_at_s = math.inf
        self._registers[_DATA : _DATA + 8] = self._result

    def _conversion_s(self) -> float:
        _, pressure, humidity = self._samples
        return (1.25 + 2.3 * sum(self._samples) + 0.575 * (bool(pressure) + bool(humidity))) / 1000

    def _convert(self) -> bytes:
        temperature_on, pressure_on, humidity_on = self._samples
        temperature = pressure = _NOT_MEASURED_20
        humidity = _NOT_MEASURED_16 if self._has_humidity else 0
        if any(self._samples):
            calibration = self._calibration
            raw = calibration.raw_temperature(air_temperature(self.world))
            fine = calibration.fine(raw)
            if temperature_on:
                temperature = raw
            if pressure_on:
                pressure = calibration.raw_pressure(self.world.level("pressure", 101_100.0, 120.0, 2.0), fine)
            if humidity_on:
                humidity = calibration.raw_humidity(air_humidity(self.world), fine)
        return _data_registers(pressure, temperature, humidity)
