"""A simulated TI INA219 across a shunt of the source's `shunt_ohms`. Conversions take their longest time."""

from dataclasses import dataclass

from tickgate_drivers._sim_parts import Conversion, WordRegisters, clamp, signed_counts

_CONFIG, _SHUNT, _BUS, _POWER, _CURRENT, _CALIBRATION = range(6)
_RESET, _RANGE_32_V = 1 << 15, 1 << 13
_MEASURES_SHUNT, _MEASURES_BUS, _CONTINUOUS = 1, 2, 4
_READY, _OVERFLOW = 2, 1
_SHUNT_STEP_V, _BUS_STEP_V = 10e-6, 0.004
_SAMPLE_S = (93e-6, 163e-6, 304e-6, 586e-6)  # For 9 to 12 bits.


def _takes_s(setting: int) -> float:
    return _SAMPLE_S[3] * 2 ** (setting & 7) if setting & 8 else _SAMPLE_S[setting & 3]


@dataclass
class Ina219Model(WordRegisters):
    def __post_init__(self) -> None:
        self._conversion = Conversion(self.world)
        self._reset()

    def _reset(self) -> None:
        self._registers = dict.fromkeys(range(6), 0)
        self._store(_CONFIG, 0x399F)

    def _load(self, register: int) -> int:
        if register == _POWER:
            self._registers[_BUS] &= ~_READY
        return self._registers[register]

    def _store(self, register: int, word: int) -> None:
        if register == _CALIBRATION:
            self._registers[register] = word & 0xFFFE
        elif register == _CONFIG and word & _RESET:
            self._reset()
        elif register == _CONFIG:
            self._registers[register] = word
            self._conversion.stop()
            shunt_s = _takes_s(word >> 3) if word & _MEASURES_SHUNT else 0.0
            bus_s = _takes_s(word >> 7) if word & _MEASURES_BUS else 0.0
            if takes_s := shunt_s + bus_s:
                self._registers[_BUS] &= ~_READY
                self._conversion.start(takes_s, takes_s if word & _CONTINUOUS else None)

    def _catch_up(self) -> None:
        if not self._conversion.finished():
            return
        registers = self._registers
        config, bus = registers[_CONFIG], registers[_BUS] >> 3
        if config & _MEASURES_SHUNT:
            limit = 4000 << (config >> 11 & 3)
            registers[_SHUNT] = round(clamp(self._shunt_v() / _SHUNT_STEP_V, -limit, limit))
        if config & _MEASURES_BUS:
            bus = round(clamp(self._bus_v() / _BUS_STEP_V, 0, 8000 if config & _RANGE_32_V else 4000))
        current = int(registers[_SHUNT] * registers[_CALIBRATION] / 4096)
        registers[_CURRENT] = signed_counts(current, 16)
        registers[_POWER] = abs(registers[_CURRENT]) * bus // 5000
        registers[_BUS] = bus << 3 | _READY | (_OVERFLOW if registers[_CURRENT] != current else 0)

    def _bus_v(self) -> float:
        return self.world.level("bus_voltage", 12.6, 0.5, 0.004)

    def _shunt_v(self) -> float:
        ohms: float = self.world.options.get("shunt_ohms", 0.1)
        typical_a = 0.025 / ohms  # Within the narrowest range, whatever the shunt.
        amps = self.world.level("current", typical_a, typical_a / 4, typical_a / 500)
        return self.world.level("shunt_voltage", amps * ohms)
