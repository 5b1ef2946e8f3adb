"""A simulated Adafruit STEMMA soil sensor. A read that is early, or that names no whole register, gets all ones."""

from dataclasses import dataclass

from tickgate.kit.models import I2CModel, Refused
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import counts, reached, signed_counts

_CHIP, _VERSION, _TEMPERATURE, _MOISTURE = b"\x00\x01", b"\x00\x02", b"\x00\x04", b"\x0f\x10"
_RESET = b"\x00\x7f\xff"
_DATE_CODE = b"\x1d\x92"
_ANSWER_S, _RESET_S = 0.005, 0.5


@dataclass
class SeesawSoilModel(I2CModel):
    chip: int = option(0x55, help="The chip's id. ATtiny boards have 0x46, or 0x84 to 0x89.", min=0, max=0xFF)
    product: int = option(4026, help="Its product number. Other seesaw boards share its addresses.", min=0, max=0xFFFF)
    glitch_every: int = option(0, help="Every so many measurements, the first bit is wrong, as on a Pi.", min=0)

    def __post_init__(self) -> None:
        self._reply = b""
        self._ready_at_s = self._awake_at_s = self.world.now()
        self._measurements = 0

    def write(self, data: bytes) -> None:
        self._refuse_if_resetting()
        self._reply = b""
        if data == _RESET:
            self._awake_at_s = self.world.now() + _RESET_S
        elif len(data) > 2:  # The real one would obey, and some registers are pins or its stored address.
            raise Refused("this would change the sensor")
        else:
            self._reply, self._ready_at_s = self._answer(data), self.world.now() + _ANSWER_S

    def read(self, count: int) -> bytes:
        self._refuse_if_resetting()
        reply, self._reply = self._reply if reached(self.world, self._ready_at_s) else b"", b""
        return reply[:count].ljust(count, b"\xff")

    def _refuse_if_resetting(self) -> None:
        if not reached(self.world, self._awake_at_s):
            raise Refused("resetting")

    def _answer(self, register: bytes) -> bytes:
        if register == _MOISTURE:
            return self._sent(counts(self.world.level("moisture", 620.0, -20.0, 2.0), 12), 2)
        if register == _TEMPERATURE:
            celsius = self.world.level("temperature", 21.0, 3.0, 0.1)  # What a real one sends below 0 is not known.
            return self._sent(signed_counts(celsius * 65536, 30) % 2**32, 4)
        return {_CHIP: bytes([self.chip]), _VERSION: self.product.to_bytes(2, "big") + _DATE_CODE}.get(register, b"")

    def _sent(self, number: int, size: int) -> bytes:
        self._measurements += 1
        if self.glitch_every and self._measurements % self.glitch_every == 0:
            number |= 1 << (8 * size - 1)
        return number.to_bytes(size, "big")
