from dataclasses import dataclass

from tickgate.kit import I2C, DeviceError, I2CDriver, NoReply, OptionError, Values, gauge, option
from tickgate_drivers.bme280.calibration import Calibration

_CALIBRATION, _CHIP_ID, _RESET, _HUMIDITY_CALIBRATION = 0x88, 0xD0, 0xE0, 0xE1
_CTRL_HUM, _STATUS, _CTRL_MEAS, _DATA = 0xF2, 0xF3, 0xF4, 0xF7
_BME280, _BMP280 = 0x60, 0x58
_MEASURE_ONCE = 1 << 5 | 1 << 2 | 1  # One sample each, then sleep: the least self-heating.
_BUSY = 0x08
_NOT_MEASURED, _HUMIDITY_NOT_MEASURED = 0x80000, 0x8000


@dataclass
class Bme280(I2CDriver):
    """Bosch BME280 and BMP280: temperature, pressure and, on the BME280, humidity."""

    address: int = option(0x76, help="0x76, or 0x77 with the SDO pin high")

    fields = {
        "temperature": gauge("°C", -40, 85),
        "pressure": gauge("Pa", 30_000, 110_000),
        "humidity": gauge("%", 0, 100),
    }
    checked_against = "real bytes"
    addresses = (0x76, 0x77)
    simulator = "tickgate_drivers.bme280.sim:Bme280Model"

    def __post_init__(self) -> None:
        if self.address not in (0x76, 0x77):
            raise OptionError("address", f"a BME280 cannot be at {self.address:#04x}. Use 0x76 or 0x77")

    async def identify(self, bus: I2C) -> bool:
        return (await bus.read_register(_CHIP_ID, 1))[0] in (_BME280, _BMP280)

    async def setup(self, bus: I2C) -> None:
        (chip,) = await bus.read_register(_CHIP_ID, 1)
        if chip not in (_BME280, _BMP280):
            raise DeviceError(f"chip id {chip:#04x} is not a BME280 (0x60) or BMP280 (0x58). Check the part's marking")
        await bus.write(bytes([_RESET, 0xB6]))  # Another program may have left the filter on.
        await bus.sleep(0.005)
        self._calibration = Calibration(
            await bus.read_register(_CALIBRATION, 26 if chip == _BME280 else 24),
            await bus.read_register(_HUMIDITY_CALIBRATION, 7) if chip == _BME280 else None,
        )

    async def read(self, bus: I2C) -> Values:
        chip = self._calibration
        if chip.has_humidity:
            await bus.write(bytes([_CTRL_HUM, 1]))  # Each time, since a dip in power clears it unnoticed.
        await bus.write(bytes([_CTRL_MEAS, _MEASURE_ONCE]))
        await self._wait_until_measured(bus)
        data = await bus.read_register(_DATA, 8 if chip.has_humidity else 6)
        p, t, h = int.from_bytes(data[:3]) >> 4, int.from_bytes(data[3:6]) >> 4, int.from_bytes(data[6:])

        values: dict[str, float | None] = {"temperature": None, "pressure": None}
        if chip.has_humidity:
            values["humidity"] = None
        if t != _NOT_MEASURED:
            fine = chip.fine_temperature(t)
            values["temperature"] = round(fine / 5120, 2)
            if p != _NOT_MEASURED:
                values["pressure"] = round(chip.pressure_pa(p, fine), 1)
            if chip.has_humidity and h != _HUMIDITY_NOT_MEASURED:
                values["humidity"] = round(chip.humidity_percent(h, fine), 2)
        return values

    async def _wait_until_measured(self, bus: I2C) -> None:
        for _ in range(5):
            await bus.sleep(0.010)  # The datasheet allows 9.3 ms.
            if not (await bus.read_register(_STATUS, 1))[0] & _BUSY:
                return
        raise NoReply("the chip is still measuring after 50 ms. Check its power")
