"""A simulated ROHM BH1750. Nothing tells the host that a read is early: it gets the previous count."""

from dataclasses import dataclass

from tickgate.kit.models import I2CModel, Refused
from tickgate_drivers._sim_parts import Conversion, clamp, counts

_POWER_DOWN, _POWER_ON, _RESET = 0x00, 0x01, 0x07
_CONTINUOUS, _ONE_SHOT = (0x10, 0x11, 0x13), (0x20, 0x21, 0x23)
_HALF_STEP, _COARSE = 1, 3
_DEFAULT_MT = 69


@dataclass
class Bh1750Model(I2CModel):
    def __post_init__(self) -> None:
        self._conversion = Conversion(self.world)
        self._powered = False
        self._mt = _DEFAULT_MT
        self._count = self._resolution = 0
        self._exposure = 1.0

    def write(self, data: bytes) -> None:
        self._catch_up()
        if data:
            self._run(data[0])
        if len(data) > 1:
            raise Refused("one command at a time")

    def read(self, count: int) -> bytes:
        self._catch_up()
        return self._count.to_bytes(2, "big")[:count].ljust(count, b"\xff")

    def _run(self, command: int) -> None:
        if command in _CONTINUOUS or command in _ONE_SHOT:
            self._powered, self._resolution = True, command & 3
            self._exposure = clamp(self._mt, 31, 254) / _DEFAULT_MT
            takes_s = (0.024 if self._resolution == _COARSE else 0.18) * self._exposure
            self._conversion.start(takes_s, takes_s if command in _CONTINUOUS else None)
        elif command == _POWER_ON:
            self._powered = True
        elif command == _POWER_DOWN:
            self._powered = False
            self._conversion.stop()
        elif command == _RESET:
            if self._powered:
                self._count = 0
        elif command & 0xF8 == 0x40:
            self._mt = (command & 0x07) << 5 | self._mt & 0x1F
        elif command & 0xE0 == 0x60:
            self._mt = self._mt & 0xE0 | command & 0x1F
        else:
            raise Refused(f"unknown command {command:02X}")

    def _catch_up(self) -> None:
        if not self._conversion.finished():
            return
        self._powered = self._conversion.running  # One shot ends in power-down.
        exact = self.world.level("illuminance", 420.0, 380.0, 2.0) * 1.2 * self._exposure
        if self._resolution == _HALF_STEP:
            exact *= 2
        elif self._resolution == _COARSE:
            exact = round(exact / 4) * 4
        self._count = counts(exact, 16)
