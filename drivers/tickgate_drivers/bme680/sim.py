"""A simulated Bosch BME680 or BME688, in forced mode. It has no IIR filter, and gives all bits at any oversampling."""

import struct
from dataclasses import dataclass
from typing import ClassVar, Literal

from tickgate.kit.options import option
from tickgate_drivers._sim_bosch import RESET_WORD, BoschRegisters, air_pressure, code_for
from tickgate_drivers._sim_parts import Conversion, air_humidity, air_temperature, counts

_STATUS, _PRESSURE, _TEMPERATURE, _HUMIDITY = 0x1D, 0x1F, 0x22, 0x25
_HEATER_CODE, _HEATER_TIME, _CTRL_HEATER, _CTRL_GAS, _CTRL_HUM, _CTRL_MEAS = 0x5A, 0x64, 0x70, 0x71, 0x72, 0x74
_ID, _RESET, _VARIANT = 0xD0, 0xE0, 0xF0
_WRITABLE = range(0x50, 0x76)
_NEW_DATA, _MEASURING, _GAS_VALID, _HEATER_STABLE, _HEATER_OFF = 0x80, 0x20, 0x20, 0x10, 0x08
_MODE, _FORCED = 0x03, 0x01
_GAS_REGISTER, _RUN_GAS = {"bme680": 0x2A, "bme688": 0x2C}, {"bme680": 0x10, "bme688": 0x20}
_NOT_MEASURED = bytes.fromhex("0000 800000 800000 8000 800000 0004 0004")
_SAMPLES = (0, 1, 2, 4, 8, 16, 16, 16)
_K1, _K2 = {5: -1, 7: -0.8, 10: -0.2, 11: -0.5, 13: -1}, {4: 0.1, 5: 0.7, 7: -0.8, 8: -0.1}
_HEATS_IN_MS, _WORKING_CELSIUS = 30, (190, 410)


@dataclass
class Bme680Model(BoschRegisters):
    chip: Literal["bme680", "bme688"] = option("bme680", help="A BME688 has its gas result in other registers.")
    unstable_shots: int = option(1, help="How many gas results after power-up have an unstable heater.", min=0)

    _trim: ClassVar[dict[int, bytes]] = {
        0x8A: struct.pack("<hbxHhbxhhbb2xhhB", 26400, 3, 36200, -10390, 88, 7100, -140, 35, 30, -1900, -2700, 30),
        0xE1: bytes([0x3E, 0x9A, 0x31]) + struct.pack("<3bBbHhbb", 0, 45, 20, 120, -100, 26050, -9800, -42, 18),
        0x00: bytes([0x2C, 0xAA, 0x16, 0x00, 0xF3]),  # Its switching error is negative.
    }

    def __post_init__(self) -> None:
        self.heater_celsius: float | None = None
        self._heatings = 0
        super().__post_init__()

    def _power_up(self) -> None:
        self._conversion = Conversion(self.world)
        self._registers[_ID], self._registers[_VARIANT] = 0x61, self.chip == "bme688"
        for register, data in (*self._trim.items(), (_STATUS, _NOT_MEASURED)):
            self._store(register, data)

    def _set(self, register: int, value: int) -> None:
        if register == _RESET and value == RESET_WORD:
            self._reset(0.005)
        elif register in _WRITABLE:
            self._registers[register] = value
        if register == _CTRL_MEAS:
            self._conversion.stop()
            self._registers[_STATUS] &= ~_MEASURING
            if value & _MODE == _FORCED:
                self._start()

    def _start(self) -> None:
        """What is set after this is too late for the measurement."""
        meas, gas = self._registers[_CTRL_MEAS], self._registers[_CTRL_GAS]
        self._samples = _SAMPLES[meas >> 5], _SAMPLES[meas >> 2 & 7], _SAMPLES[self._registers[_CTRL_HUM] & 7]
        self._runs_gas = bool(gas & _RUN_GAS[self.chip])
        step = min(gas & 0x0F, 9)
        time = self._registers[_HEATER_TIME + step]
        self._heater_ms = (time & 0x3F) * 4 ** (time >> 6) if self._runs_gas else 0
        self._heater_code = 0 if self._registers[_CTRL_HEATER] & _HEATER_OFF else self._registers[_HEATER_CODE + step]
        self._registers[_STATUS] = _MEASURING
        self._conversion.start((5.293 + 1.963 * sum(self._samples) + self._heater_ms) / 1000)

    def _catch_up(self) -> None:
        if not self._conversion.finished():
            return
        self._registers[_CTRL_MEAS] &= ~_MODE
        self._store(_STATUS, _NOT_MEASURED)
        self._registers[_STATUS] = _NEW_DATA
        temperature_on, pressure_on, humidity_on = self._samples
        raw = code_for(air_temperature(self.world), self._celsius, range(1 << 20))
        celsius = self._celsius(raw)
        if temperature_on:
            self._store(_TEMPERATURE, (raw << 4).to_bytes(3, "big"))
        if pressure_on:
            raw = code_for(air_pressure(self.world), lambda p: self._pascals(p, celsius), range(1 << 20)[::-1])
            self._store(_PRESSURE, (raw << 4).to_bytes(3, "big"))
        if humidity_on:
            raw = code_for(air_humidity(self.world), lambda h: self._percent(h, celsius), range(1 << 16))
            self._store(_HUMIDITY, raw.to_bytes(2, "big"))
        if self._runs_gas:
            self._store(_GAS_REGISTER[self.chip], self._gas_word(celsius).to_bytes(2, "big"))

    def _gas_word(self, ambient: float) -> int:
        self._heatings += 1
        self.heater_celsius = self._plate_celsius(ambient)
        low, high = _WORKING_CELSIUS
        is_hot = self._heater_ms >= _HEATS_IN_MS and low <= self.heater_celsius <= high
        is_stable = is_hot and self._heatings > self.unstable_shots
        ohms = max(self.world.level("gas_resistance", 120_000.0, 30_000.0, 400.0), 1.0)
        codes = [self._gas_code(ohms, span) for span in range(16)]
        span = 0 if codes[0] < 0 else min(range(16), key=lambda each: abs(codes[each] - 512))
        return counts(codes[span], 10) << 6 | _GAS_VALID | (_HEATER_STABLE if is_stable else 0) | span

    def _gas_code(self, ohms: float, span: int) -> float:
        if self.chip == "bme688":
            return 512 + (1e6 * (262144 >> span) / ohms - 4096) / 3
        (switching_error,) = struct.unpack_from("b", self._registers, 0x04)
        scale: float = (1340 + 5 * (switching_error >> 4)) * (1 + _K1.get(span, 0) / 100)
        return 512 + scale * (8e6 / (ohms * (1 + _K2.get(span, 0) / 100) * (1 << span)) - 1)

    def _plate_celsius(self, ambient: float) -> float:
        g2, g1, g3 = struct.unpack_from("<hbb", self._registers, 0xEB)
        value, span = struct.unpack_from("bxB", self._registers, 0x00)
        resistance = (self._heater_code / 3.4 + 25) * (1 + 0.002 * value) * (4 + (span >> 4 & 3)) / 4
        return float(((resistance - g3 * ambient / 1024) / (g1 / 16 + 49) - 1) / (g2 / 65_536_000 + 0.00235))

    def _celsius(self, raw: int) -> float:
        (t1,), (t2, t3) = (
            struct.unpack_from("<H", self._registers, 0xE9),
            struct.unpack_from("<hb", self._registers, 0x8A),
        )
        offset = (raw - 16 * t1) / 2**17
        return float(offset * (8 * t2 + 16 * t3 * offset) / 5120)

    def _pascals(self, raw: int, celsius: float) -> float:
        p1, p2, p3, p4, p5, p7, p6, p8, p9, p10 = struct.unpack_from("<Hhbxhhbb2xhhB", self._registers, 0x8E)
        x = 2560 * celsius - 64000
        offset = 16 * p4 + p5 * x / 2**13 + p6 * x * x / 2**31
        q = 6250 * (2**20 - raw - offset) / (p1 * (1 + p2 * x / 2**34 + p3 * x * x / 2**48))
        return float(8 * p7 + q * (1 + p8 / 2**19 + q * (p9 / 2**35 + q * p10 / 2**45)))

    def _percent(self, raw: int, celsius: float) -> float:
        e1, e2, e3, h3, h4, h5, h6, h7 = struct.unpack_from("3B3bBb", self._registers, 0xE1)
        gain = (e1 << 4 | e2 >> 4) / 2**18 * (1 + h4 * celsius / 2**14 + h5 * celsius**2 / 2**20)
        y = (raw - 16 * (e3 << 4 | e2 & 0x0F) - h3 * celsius / 2) * gain
        return float(y + (h6 / 2**14 + h7 * celsius / 2**21) * max(y, 0) ** 2)
