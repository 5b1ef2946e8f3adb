"""A simulated ams TSL2591. Its counts are those that the Linux kernel's formula turns into the light's lux."""

from dataclasses import dataclass

from tickgate.kit.models import I2CModel, Refused
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import Conversion, clamp

_ENABLE, _CONTROL, _ID, _STATUS, _DATA = 0x00, 0x01, 0x12, 0x13, 0x14
_LAST_WRITABLE = 0x0C
_NORMAL, _CLEAR_INTERRUPTS = 0xA0, (0xE6, 0xE7, 0xEA)
_RUNNING, _RESET, _VALID = 0x03, 0x80, 0x01
_GAINS = (1, 25, 428, 9876)
_SLOW_CLOCK = 1.08


@dataclass
class Tsl2591Model(I2CModel):
    """The valid flag stays set until measuring is turned off, so it does not show that a count is of a new setting."""

    infrared_share: float = option(0.25, help="The infrared count over the count of all light.", min=0, max=0.9)
    dark_infrared: int = option(0, help="Infrared counts that come with no light at all.", min=0, max=100)
    full_at_100ms: int = option(37889, help="Its highest count at 100 ms. The datasheet has 36863.", min=1, max=65535)

    def __post_init__(self) -> None:
        self._conversion = Conversion(self.world)
        self._reset()

    def _reset(self) -> None:
        self._registers = bytearray(32)
        self._registers[_ID] = 0x50
        self._pointer = self._in_use = 0
        self._old_ends_by_s = 0.0
        self._conversion.stop()

    def write(self, data: bytes) -> None:
        self._catch_up()
        if not data or (len(data) == 1 and data[0] in _CLEAR_INTERRUPTS):
            return
        if data[0] & 0xE0 != _NORMAL:
            raise Refused("a register's number needs the command bits A0")
        self._pointer = data[0] & 0x1F
        for register, byte in enumerate(data[1:], self._pointer):
            self._store(register, byte)

    def read(self, count: int) -> bytes:
        self._catch_up()
        start, self._pointer = self._pointer, (self._pointer + count) % 32
        return bytes(self._registers[(start + step) % 32] for step in range(count))

    def _store(self, register: int, byte: int) -> None:
        if register == _CONTROL and byte & _RESET:
            self._reset()
            raise Refused("it resets before it acknowledges")
        if register == _CONTROL and byte & 7 > 5:
            raise Refused("no such integration time")
        if register == _CONTROL:
            self._old_ends_by_s = self.world.now() + self._period_s()
        if register <= _LAST_WRITABLE:
            self._registers[register] = byte
        if self._registers[_ENABLE] & _RUNNING != _RUNNING:
            self._conversion.stop()
            self._registers[_STATUS] &= ~_VALID
        elif not self._conversion.running:
            self._in_use = self._registers[_CONTROL]
            self._conversion.start(self._period_s(), self._period_s())

    def _period_s(self) -> float:
        return ((self._in_use & 7) + 1) * 0.1 * _SLOW_CLOCK

    def _catch_up(self) -> None:
        if not self._conversion.finished():
            return
        self._measure()
        if self._in_use != self._registers[_CONTROL]:  # The period that was under way ended with the old setting.
            self._in_use = self._registers[_CONTROL]
            self._conversion.start(max(self._old_ends_by_s + self._period_s() - self.world.now(), 0), self._period_s())
            self._catch_up()

    def _measure(self) -> None:
        period_ms = ((self._in_use & 7) + 1) * 100
        counts_per_lux = period_ms * _GAINS[self._in_use >> 4 & 3] / 408
        lux = self.world.level("illuminance", 420.0, 380.0, 2.0)
        light = lux * counts_per_lux / (1 - self.infrared_share) ** 2
        full = self.full_at_100ms if period_ms == 100 else 0xFFFF
        both = (light, light * self.infrared_share + self.dark_infrared)
        self._registers[_DATA : _DATA + 4] = b"".join(round(clamp(c, 0, full)).to_bytes(2, "little") for c in both)
        self._registers[_STATUS] |= _VALID
