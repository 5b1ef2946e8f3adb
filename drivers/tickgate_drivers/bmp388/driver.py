import struct
from dataclasses import dataclass

from tickgate.kit import I2C, DeviceError, I2CDriver, OptionError, Values, gauge, option
from tickgate_drivers._bosch import (
    ADDRESS_HELP,
    ADDRESSES,
    expect_chip,
    is_read_by,
    refuse_blank,
    reset,
    wait_until_measured,
)

_ERRORS, _STATUS, _DATA, _POWER, _OVERSAMPLING, _CALIBRATION, _COMMAND = 0x02, 0x03, 0x04, 0x1B, 0x1C, 0x31, 0x7E
_EIGHT_PRESSURES_ONE_TEMPERATURE, _MEASURE_ONCE, _MEASURE_S = 0x03, 0x13, 0.020
_BOTH_READY, _FATAL = 0x60, 0x01
_NOT_MEASURED = 0x800000  # It would convert to believable weather.


@dataclass
class Bmp388(I2CDriver):
    """Bosch BMP388 and BMP390: temperature and pressure."""

    address: int = option(0x77, help=ADDRESS_HELP)

    fields = {"temperature": gauge("°C", -40, 85), "pressure": gauge("Pa", 30_000, 125_000)}
    checked_against = "real bytes"
    addresses = ADDRESSES
    simulator = "tickgate_drivers.bmp388.sim:Bmp388Model"

    def __post_init__(self) -> None:
        if self.address not in ADDRESSES:
            raise OptionError("address", f"a BMP388 cannot be at {self.address:#04x}. Use 0x76 or 0x77")

    async def identify(self, bus: I2C) -> bool:
        return await is_read_by(bus, "bmp388")

    async def setup(self, bus: I2C) -> None:
        await expect_chip(bus, "bmp388")
        await reset(bus, _COMMAND, 0.010)
        block = await bus.read_register(_CALIBRATION, 21)
        self._t, self._p = struct.unpack_from("<HHb", block), struct.unpack_from("<hhbbHHbbhbb", block, 5)
        refuse_blank(block, *self._t[:2])

    async def read(self, bus: I2C) -> Values:
        await bus.write(bytes([_OVERSAMPLING, _EIGHT_PRESSURES_ONE_TEMPERATURE]))  # A dip in power would undo it.
        await bus.write(bytes([_POWER, _MEASURE_ONCE]))
        await wait_until_measured(bus, _MEASURE_S, _STATUS, lambda status: status & _BOTH_READY == _BOTH_READY)
        if (await bus.read_register(_ERRORS, 1))[0] & _FATAL:
            raise DeviceError("the chip reports a fatal error. Check its power, or replace it")
        data = await bus.read_register(_DATA, 6)
        p, t = int.from_bytes(data[:3], "little"), int.from_bytes(data[3:], "little")
        if t == _NOT_MEASURED:
            return {"temperature": None, "pressure": None}
        celsius = self._celsius(t)
        pressure = None if p == _NOT_MEASURED else round(self._pressure_pa(p, celsius), 1)
        return {"temperature": round(celsius, 2), "pressure": pressure}

    def _celsius(self, raw: int) -> float:
        t1, t2, t3 = self._t
        d = raw - 256 * t1
        return float(d * t2 / 2**30 + d * d * t3 / 2**48)

    def _pressure_pa(self, raw: int, c: float) -> float:
        p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11 = self._p
        offset = 8 * p5 + p6 * c / 64 + p7 * c**2 / 256 + p8 * c**3 / 2**15
        scale = (p1 - 16384) / 2**20 + (p2 - 16384) * c / 2**29 + p3 * c**2 / 2**32 + p4 * c**3 / 2**37
        return float(offset + raw * scale + raw**2 * (p9 + p10 * c) / 2**48 + raw**3 * p11 / 2**65)
