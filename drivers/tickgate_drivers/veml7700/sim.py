"""A simulated Vishay VEML7700. Nothing tells the host that a read is early: it gets the previous count."""

from bisect import bisect_left
from dataclasses import dataclass

from tickgate.kit.models import I2CModel, Refused
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import Conversion, counts

_CONFIG, _POWER_SAVING, _LIGHT, _WHITE, _ID = 0, 3, 4, 5, 7
_SHUT_DOWN = 1
_GAINS = (1, 2, 1 / 8, 1 / 4)
_PERIODS_MS = {0b1100: 25, 0b1000: 50, 0b0000: 100, 0b0001: 200, 0b0010: 400, 0b0011: 800}
_FINEST_LX = 0.0042
_LINEAR_TO_LX = 1000
_WAKE_S = 0.0025


def _corrected(seen: float) -> float:
    return (((6.0135e-13 * seen - 9.3924e-9) * seen + 8.1488e-5) * seen + 1.0023) * seen


def _seen(lux: float) -> float:
    """What the chip makes of the light: Vishay's correction, run backwards."""
    if lux <= _LINEAR_TO_LX:
        return lux
    return bisect_left(range(20_000_000), lux, lo=_LINEAR_TO_LX * 100, key=lambda n: _corrected(n / 100)) / 100


@dataclass
class Veml7700Model(I2CModel):
    config: int = option(1, help="Register 0, as another program may have left it.", min=0, max=0x1FFF)
    power_saving: int = option(0, help="Register 3 at the start. With 7, results are 4 s apart.", min=0, max=7)
    linear: bool = option(False, help="Count in proportion to the light, so that Vishay's correction runs away.")

    def __post_init__(self) -> None:
        self._conversion = Conversion(self.world)
        self._registers = dict.fromkeys(range(8), 0) | {_CONFIG: _SHUT_DOWN, _POWER_SAVING: self.power_saving}
        self._registers[_ID] = 0xD481 if self.world.options.get("address") == 0x48 else 0xC481
        self._pointer: int | None = None
        self._store(_CONFIG, self.config)

    def write(self, data: bytes) -> None:
        self._catch_up()
        if not data:
            return
        if data[0] not in self._registers:
            raise Refused(f"no register {data[0]:02X}")
        if len(data) not in (1, 3):
            raise Refused("a register is two bytes")
        self._pointer = data[0] if len(data) == 1 else None
        if len(data) == 3 and data[0] < _LIGHT:
            self._store(data[0], int.from_bytes(data[1:], "little"))

    def read(self, count: int) -> bytes:
        """Each read needs its register's number just before it."""
        self._catch_up()
        register, self._pointer = self._pointer, None
        word = 0 if register is None else self._registers[register]
        return word.to_bytes(2, "little")[:count].ljust(count, b"\xff")

    def _store(self, register: int, word: int) -> None:
        if register == _CONFIG and word >> 6 & 15 not in _PERIODS_MS:
            raise Refused("no such integration time")
        was_running, old_s = self._conversion.running, self._period_s()
        self._registers[register] = word
        if self._registers[_CONFIG] & _SHUT_DOWN:
            self._conversion.stop()
        elif register in (_CONFIG, _POWER_SAVING):
            # At worst, a period with the old setting has just begun. The chip's clock may also be 30 % slow.
            self._conversion.start((old_s if was_running else _WAKE_S) + 1.3 * self._period_s(), self._period_s())

    def _period_ms(self) -> int:
        return _PERIODS_MS[self._registers[_CONFIG] >> 6 & 15]

    def _period_s(self) -> float:
        saving = self._registers[_POWER_SAVING]
        return self._period_ms() / 1000 + (0.5 * (1 << (saving >> 1 & 3)) if saving & 1 else 0.0)

    def _catch_up(self) -> None:
        if not self._conversion.finished():
            return
        lux = self.world.level("illuminance", 420.0, 380.0, 2.0)
        step_lx = _FINEST_LX * (800 / self._period_ms()) * (2 / _GAINS[self._registers[_CONFIG] >> 11 & 3])
        exact = (lux if self.linear else _seen(lux)) / step_lx
        self._registers[_LIGHT], self._registers[_WHITE] = counts(exact, 16), counts(exact * 1.4, 16)
