import struct
from dataclasses import dataclass

from tickgate.kit import I2C, BadFrame, I2CDriver, OptionError, Values, gauge, option
from tickgate_drivers._bosch import expect_chip, is_read_by, refuse_blank, wait_until_measured

_CALIBRATION, _CONTROL, _RESULT = 0xAA, 0xF4, 0xF6
_TEMPERATURE, _PRESSURE, _BUSY = 0x2E, 0x34, 0x20
_MEASURE_S = (0.005, 0.008, 0.014, 0.026)
_NOT_MEASURED = 0x800000


@dataclass
class Bmp180(I2CDriver):
    """Bosch BMP180 and BMP085: temperature and pressure."""

    address: int = option(0x77, help="Always 0x77")
    oversampling: int = option(3, help="0, 1, 2 or 3, to average 1, 2, 4 or 8 samples of pressure", min=0, max=3)

    fields = {"temperature": gauge("°C", -40, 85), "pressure": gauge("Pa", 30_000, 110_000)}
    checked_against = "real bytes"
    addresses = (0x77,)
    simulator = "tickgate_drivers.bmp180.sim:Bmp180Model"

    def __post_init__(self) -> None:
        if self.address != 0x77:
            raise OptionError("address", f"a BMP180 cannot be at {self.address:#04x}. Use 0x77")

    async def identify(self, bus: I2C) -> bool:
        return await is_read_by(bus, "bmp180")

    async def setup(self, bus: I2C) -> None:
        await expect_chip(bus, "bmp180")
        block = await bus.read_register(_CALIBRATION, 22)
        refuse_blank(block, *(word % 0xFFFF for word in struct.unpack(">11H", block)))  # No word is 0000 or FFFF.
        self._calibration: tuple[int, ...] = struct.unpack(">3h3H5h", block)

    async def read(self, bus: I2C) -> Values:
        t = await _measure(bus, _TEMPERATURE, _MEASURE_S[0]) & 0xFFFF00
        p = await _measure(bus, _PRESSURE | self.oversampling << 6, _MEASURE_S[self.oversampling])
        if t == _NOT_MEASURED:
            return {"temperature": None, "pressure": None}
        try:
            b5 = self._fine_temperature(t >> 8)
            pressure = None if p == _NOT_MEASURED else self._pressure_pa(p >> 8 - self.oversampling, b5)
        except ZeroDivisionError:
            raise BadFrame("the chip's counts do not fit its calibration. Check the wiring") from None
        return {"temperature": (b5 + 8 >> 4) / 10, "pressure": pressure}

    def _fine_temperature(self, raw: int) -> int:
        """In 1/160 °C. The datasheet calls it B5."""
        ac5, ac6, _, _, _, mc, md = self._calibration[4:]
        x = (raw - ac6) * ac5 >> 15
        return x + int(2048 * mc / (x + md))

    def _pressure_pa(self, raw: int, b5: int) -> int:
        ac1, ac2, ac3, ac4, _, _, b1, b2 = self._calibration[:8]
        b6 = b5 - 4000
        square = b6 * b6 >> 12
        b3 = ((4 * ac1 + (b2 * square >> 11) + (ac2 * b6 >> 11) << self.oversampling) + 2) >> 2
        b4 = ac4 * ((((ac3 * b6 >> 13) + (b1 * square >> 16) + 2) >> 2) + 32768) >> 15
        p = 2 * (raw - b3) * (50000 >> self.oversampling) // b4
        return p + ((((p >> 8) * (p >> 8) * 3038 >> 16) + (-7357 * p >> 16) + 3791) >> 4)


async def _measure(bus: I2C, command: int, takes_s: float) -> int:
    """Both results come in one register, so an early read would give the other quantity."""
    await bus.write(bytes([_CONTROL, command]))
    await wait_until_measured(bus, takes_s, _CONTROL, lambda control: not control & _BUSY)
    return int.from_bytes(await bus.read_register(_RESULT, 3))
