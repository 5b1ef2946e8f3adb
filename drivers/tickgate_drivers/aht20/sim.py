"""A simulated Aosong AHT20, or an AHT10 when the source's `model` says so."""

from dataclasses import dataclass

from tickgate.kit.models import I2CModel, Refused
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import Conversion, air_humidity, air_temperature, counts, crc8, reached

_MEASURE, _RESET, _STATUS = b"\xac\x33\x00", b"\xba", b"\x71"
_CALIBRATE = {"aht20": b"\xbe\x08\x00", "aht10": b"\xe1\x08\x00"}
_POWER_UP_S, _RESET_S, _MEASURE_S = 0.04, 0.02, 0.08
_BUSY, _CALIBRATED = 0x80, 0x08


@dataclass
class Aht20Model(I2CModel):
    status: int = option(
        0x1C, help="The status byte at power-up. Without bit 3 it measures zeros until calibrated.", min=0, max=0x7F
    )

    def __post_init__(self) -> None:
        self._model = self.world.options.get("model", "aht20")
        self._conversion = Conversion(self.world)
        self._restart(_POWER_UP_S)

    def write(self, data: bytes) -> None:
        self._catch_up()
        if data == _MEASURE:
            self._conversion.start(_MEASURE_S)
        elif data == _CALIBRATE[self._model]:
            self._status |= _CALIBRATED
        elif data == _RESET:
            self._restart(_RESET_S)
        elif data not in (b"", _STATUS):
            raise Refused(f"unknown command {data.hex(' ')}")

    def read(self, count: int) -> bytes:
        """While it is busy, the last result follows the status, with a good CRC."""
        self._catch_up()
        frame = bytes([self._status | (_BUSY if self._conversion.running else 0)]) + self._result.to_bytes(5, "big")
        if self._model == "aht20":
            frame += crc8(frame)
        return frame[:count].ljust(count, b"\xff")

    def _restart(self, takes_s: float) -> None:
        self._awake_at_s = self.world.now() + takes_s
        self._status, self._result = self.status, 0
        self._conversion.stop()

    def _catch_up(self) -> None:
        if not reached(self.world, self._awake_at_s):
            raise Refused("still starting")
        if self._conversion.finished() and self._status & _CALIBRATED:
            humidity = counts(air_humidity(self.world) / 100 * 2**20, 20)
            self._result = humidity << 20 | counts((air_temperature(self.world) + 50) / 200 * 2**20, 20)
