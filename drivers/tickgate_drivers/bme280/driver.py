from dataclasses import dataclass

from tickgate.kit import I2C, I2CDriver, OptionError, Values, gauge, option
from tickgate_drivers._bosch import ADDRESS_HELP, ADDRESSES, expect_chip, is_read_by, reset, wait_until_measured
from tickgate_drivers.bme280.calibration import Calibration

_CALIBRATION, _RESET, _HUMIDITY_CALIBRATION = 0x88, 0xE0, 0xE1
_CTRL_HUM, _STATUS, _CTRL_MEAS, _DATA = 0xF2, 0xF3, 0xF4, 0xF7
_MEASURE_ONCE = 1 << 5 | 1 << 2 | 1  # One sample each, then sleep: the least self-heating.
_BUSY = 0x08
_NOT_MEASURED, _HUMIDITY_NOT_MEASURED = 0x80000, 0x8000


@dataclass
class Bme280(I2CDriver):
    """Bosch BME280 and BMP280: temperature, pressure and, on the BME280, humidity."""

    address: int = option(0x76, help=ADDRESS_HELP)

    fields = {
        "temperature": gauge("°C", -40, 85),
        "pressure": gauge("Pa", 30_000, 110_000),
        "humidity": gauge("%", 0, 100),
    }
    checked_against = "real bytes"
    addresses = ADDRESSES
    simulator = "tickgate_drivers.bme280.sim:Bme280Model"
    _later_requests = {"write 00 read 1": b"\0"}

    def __post_init__(self) -> None:
        if self.address not in ADDRESSES:
            raise OptionError("address", f"a BME280 cannot be at {self.address:#04x}. Use 0x76 or 0x77")

    async def identify(self, bus: I2C) -> bool:
        return await is_read_by(bus, "bme280")

    async def setup(self, bus: I2C) -> None:
        has_humidity = await expect_chip(bus, "bme280") == "BME280"
        await reset(bus, _RESET, 0.005)
        self._calibration = Calibration(
            await bus.read_register(_CALIBRATION, 26 if has_humidity else 24),
            await bus.read_register(_HUMIDITY_CALIBRATION, 7) if has_humidity else None,
        )

    async def read(self, bus: I2C) -> Values:
        chip = self._calibration
        if chip.has_humidity:
            await bus.write(bytes([_CTRL_HUM, 1]))  # Each time, since a dip in power clears it unnoticed.
        await bus.write(bytes([_CTRL_MEAS, _MEASURE_ONCE]))
        await wait_until_measured(bus, 0.010, _STATUS, lambda status: not status & _BUSY)  # It may take 9.3 ms.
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
