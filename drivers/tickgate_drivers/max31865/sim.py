"""A simulated Maxim MAX31865 with a platinum probe. Its conversions are as slow as the datasheet allows."""

import math
from dataclasses import dataclass
from typing import Literal

from tickgate.kit.models import SPIModel
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import Conversion, air_temperature, counts, reached

_CONFIG, _RESULT, _HIGH_LIMIT, _LOW_LIMIT, _FAULTS = 0, 1, 3, 5, 7
_WRITE = 0x80
_BIAS, _CONTINUOUS, _ONE_SHOT, _THREE_WIRE, _TEST, _CLEAR, _50_HZ = 0x80, 0x40, 0x20, 0x10, 0x0C, 0x02, 0x01
_AUTOMATIC_TEST = 0x04
_TOO_HIGH, _TOO_LOW, _OVER_VOLTAGE = 0x80, 0x40, 0x04
_FOUND_BY_TEST = {"reference_open": 0x20, "force_open": 0x10, "sense_open": 0x08}
_MODES, _FASTEST_HZ = (1, 3), 5_000_000
_BIAS_S, _TEST_S = 0.010, 0.0006
_FULL_SCALE = 0x7FFF
_SELF_HEATING_C, _HEATS_IN_S = 0.5, 5.0

_Fault = Literal["none", "open", "shorted", "reference_open", "force_open", "sense_open", "over_voltage"]


@dataclass
class Max31865Model(SPIModel):
    fault: _Fault = option("none", help="The three broken wires give a wrong number, until a fault test is run.")
    latched: int = option(0, help="Fault bits left from before.", min=0, max=255)
    pads: int | None = option(None, help="How many wires the board is soldered for; by default `wires`.", min=2, max=4)

    def __post_init__(self) -> None:
        self._registers = bytearray(b"\x00\x00\x00\xff\xff\x00\x00") + bytes([self.latched])
        self._conversion = Conversion(self.world)
        self._biased_at_s = self._test_ends_at_s = math.inf
        self._is_settled = False

    def transfer(self, data: bytes, mode: int, speed_hz: int) -> bytes:
        if not data or mode not in _MODES or speed_hz > _FASTEST_HZ:
            return bytes(len(data))
        self._catch_up()
        places = [(data[0] + step) & 0x7F for step in range(len(data) - 1)]
        if not data[0] & _WRITE:
            return b"\xff" + bytes(map(self._load, places))
        for register, byte in zip(places, data[1:], strict=True):
            if register == _CONFIG:
                self._configure(byte)
            elif _HIGH_LIMIT <= register < _FAULTS:
                self._registers[register] = byte
        return b"\xff" * len(data)

    def _load(self, register: int) -> int:
        if register > _FAULTS:
            return 0xFF
        return self._registers[register] | (register == _RESULT + 1 and self._registers[_FAULTS] != 0)

    def _configure(self, config: int) -> None:
        now, before = self.world.now(), self._registers[_CONFIG]
        if before & _CONTINUOUS:  # The filter cannot be changed while it converts.
            config = config & ~_50_HZ | before & _50_HZ
        self._biased_at_s = min(self._biased_at_s, now) if config & _BIAS else math.inf
        if config & _CLEAR and not config & (_ONE_SHOT | _TEST):
            self._registers[_FAULTS] = 0
        self._test_ends_at_s = now + _TEST_S if config & _TEST == _AUTOMATIC_TEST else math.inf
        takes_s = 0.066 if config & _50_HZ else 0.055
        if config & (_ONE_SHOT | _CONTINUOUS):
            self._conversion.start(takes_s, 0.021 if config & _CONTINUOUS else None)
            self._is_settled = bool(config & _CONTINUOUS) or reached(self.world, self._biased_at_s + _BIAS_S)
        else:
            self._conversion.stop()
        self._registers[_CONFIG] = config & ~_CLEAR

    def _catch_up(self) -> None:
        registers = self._registers
        if reached(self.world, self._test_ends_at_s):
            self._test_ends_at_s = math.inf
            registers[_CONFIG] &= ~_TEST
            registers[_FAULTS] |= _FOUND_BY_TEST.get(self.fault, 0) if registers[_CONFIG] & _BIAS else 0
        if self.fault == "over_voltage":  # It stops converting.
            registers[_FAULTS] |= _OVER_VOLTAGE
        elif self._conversion.finished():
            count = self._measure()
            high, low = (int.from_bytes(registers[at : at + 2]) >> 1 for at in (_HIGH_LIMIT, _LOW_LIMIT))
            registers[_CONFIG] &= ~_ONE_SHOT
            registers[_RESULT : _RESULT + 2] = (count << 1).to_bytes(2)
            registers[_FAULTS] |= (_TOO_HIGH if count >= high else 0) | (_TOO_LOW if count < low else 0)

    def _measure(self) -> int:
        config, options = self._registers[_CONFIG], self.world.options
        if self.fault == "shorted" or not config & _BIAS:
            return 0
        if self.fault == "open" or bool(config & _THREE_WIRE) != ((self.pads or options.get("wires")) == 3):
            return _FULL_SCALE
        is_true = self._is_settled and self.fault not in _FOUND_BY_TEST
        return counts(self._ohms() * (1 if is_true else 0.9) / options.get("reference_ohms", 430) * 32768, 15)

    def _ohms(self) -> float:
        ohms = self.world.scripted("resistance")
        if isinstance(ohms, int | float) and self.world.scripted("temperature") is None:
            return ohms
        t = air_temperature(self.world) + (_SELF_HEATING_C if self.world.now() > self._biased_at_s + _HEATS_IN_S else 0)
        ratio = 1 + 3.9083e-3 * t - 5.775e-7 * t**2 - (4.183e-12 * (t - 100) * t**3 if t < 0 else 0)
        return float(self.world.options.get("nominal_ohms", 100)) * ratio
