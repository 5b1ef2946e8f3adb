"""A simulated TI ADS1115, whose clock is as slow as the datasheet allows. The comparator's pin is not modelled."""

from dataclasses import dataclass

from tickgate_drivers._sim_parts import Conversion, WordRegisters, signed_counts

_RESULT, _CONFIG, _LOW_THRESHOLD, _HIGH_THRESHOLD = range(4)
_START = _IDLE = 1 << 15
_ONE_SHOT = 1 << 8
_PAIRS = ((0, 1), (0, 3), (1, 3), (2, 3))
_FULL_SCALE_V = (6.144, 4.096, 2.048, 1.024, 0.512, 0.256, 0.256, 0.256)
_SAMPLES_PER_S = (8, 16, 32, 64, 128, 250, 475, 860)
_SLOW_CLOCK = 1.1
_TYPICAL_V = (1.65, 1.2, 0.8, 0.4)  # All different, so that a stale channel shows.


@dataclass
class Ads1115Model(WordRegisters):
    def __post_init__(self) -> None:
        self._registers = {_RESULT: 0, _CONFIG: 0x0583, _LOW_THRESHOLD: 0x8000, _HIGH_THRESHOLD: 0x7FFF}
        self._conversion = Conversion(self.world)
        self._converting_with = self._registers[_CONFIG]

    def _load(self, register: int) -> int:
        idle = register == _CONFIG and not self._conversion.running
        return self._registers[register] | (_IDLE if idle else 0)

    def _store(self, register: int, word: int) -> None:
        if register == _CONFIG:
            self._registers[_CONFIG] = word & ~_START
            # A conversion under way ends with the settings that it began with.
            if not self._conversion.running and (word & _START or not word & _ONE_SHOT):
                self._start()
        elif register != _RESULT:
            self._registers[register] = word

    def _start(self, since_s: float = 0.0) -> None:
        self._converting_with = self._registers[_CONFIG]
        takes_s = _SLOW_CLOCK / _SAMPLES_PER_S[self._converting_with >> 5 & 7] - since_s
        self._ends_at_s = self.world.now() + takes_s
        self._conversion.start(takes_s)

    def _catch_up(self) -> None:
        if not self._conversion.finished():
            return
        self._convert()
        if self._registers[_CONFIG] & _ONE_SHOT:
            return
        period_s = _SLOW_CLOCK / _SAMPLES_PER_S[self._registers[_CONFIG] >> 5 & 7]
        whole, since_s = divmod(max(self.world.now() - self._ends_at_s, 0.0), period_s)
        self._start(since_s)
        if whole:
            self._convert()

    def _convert(self) -> None:
        volts = self._input_v(self._converting_with >> 12 & 7)
        self._registers[_RESULT] = signed_counts(volts / _FULL_SCALE_V[self._converting_with >> 9 & 7] * 0x8000, 16)

    def _input_v(self, multiplexer: int) -> float:
        if multiplexer >= len(_PAIRS):
            return self._pin_v(multiplexer - len(_PAIRS))
        plus, minus = _PAIRS[multiplexer]
        return self.world.level(f"voltage_a{plus}_a{minus}", self._pin_v(plus) - self._pin_v(minus))

    def _pin_v(self, pin: int) -> float:
        return self.world.level(f"voltage_a{pin}", _TYPICAL_V[pin], _TYPICAL_V[pin] / 10, 0.0002)
