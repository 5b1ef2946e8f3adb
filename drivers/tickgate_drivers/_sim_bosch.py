"""What the simulated Bosch chips share."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable

from tickgate.kit.models import I2CModel, World
from tickgate_drivers._sim_parts import reached

RESET_WORD = 0xB6


def air_pressure(world: World) -> float:
    return world.level("pressure", 101_100.0, 120.0, 2.0)


def code_for(value: float, convert: Callable[[int], float], codes: range) -> int:
    """Runs a datasheet's formula backwards. Its result must rise along `codes`."""
    at = bisect_left(codes, value, key=convert)
    return min(codes[max(at - 1, 0) : at + 1], key=lambda code: abs(convert(code) - value))


class BoschRegisters(I2CModel):
    """Like the chips, it acknowledges everything: a mistake gets stale data or the "not measured" codes."""

    _registers: bytearray

    def __post_init__(self) -> None:
        self._pointer = 0
        self._reset(0.0)

    def write(self, data: bytes) -> None:
        """Writes do not auto-increment: they are pairs of register and value. A lone register sets the pointer."""
        self._catch_up()
        for at in range(0, len(data), 2):
            self._pointer = data[at]
            if at + 1 < len(data) and reached(self.world, self._awake_at_s):
                self._set(data[at], data[at + 1])

    def read(self, count: int) -> bytes:
        self._catch_up()
        data = self._registers[self._pointer : self._pointer + count] if reached(self.world, self._awake_at_s) else b""
        self._pointer = min(self._pointer + count, 0xFF)
        return bytes(data).ljust(count, b"\0")

    def _reset(self, takes_s: float) -> None:
        self._awake_at_s = self.world.now() + takes_s
        self._registers = bytearray(256)
        self._power_up()

    def _store(self, register: int, data: bytes) -> None:
        self._registers[register : register + len(data)] = data

    @abstractmethod
    def _power_up(self) -> None: ...

    @abstractmethod
    def _set(self, register: int, value: int) -> None: ...

    @abstractmethod
    def _catch_up(self) -> None:
        """Do what the chip has done by itself since the last message."""
