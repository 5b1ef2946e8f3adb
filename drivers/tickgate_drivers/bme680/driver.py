from dataclasses import dataclass, replace

from tickgate.kit import I2C, Duration, I2CDriver, OptionError, Values, gauge, option
from tickgate_drivers._bosch import ADDRESS_HELP, ADDRESSES, expect_chip, is_read_by, reset, wait_until_measured
from tickgate_drivers.bme680.calibration import Calibration, bme688_ohms

_STATUS, _DATA, _RESET, _VARIANT = 0x1D, 0x1F, 0xE0, 0xF0
_HEATER_CODE, _HEATER_TIME, _CTRL_GAS, _CTRL_HUM, _CTRL_MEAS = 0x5A, 0x64, 0x71, 0x72, 0x74
_MEASURE_ONCE, _MEASURE_S = 1 << 5 | 1 << 2 | 1, 0.012  # One sample each, then sleep: the least self-heating.
_NEW_DATA, _MEASURING = 0x80, 0x20
_GAS_VALID_AND_STABLE = 0x30
_GAS_SCALE_ENDS = ((0, 0), (1023, 15))
_NOT_MEASURED, _HUMIDITY_NOT_MEASURED = 0x80000, 0x8000
_GAS_ADVICE = "The chip's heater may not be reaching its temperature. Raise `heater_time`, or shield it from draughts."


@dataclass
class Bme680(I2CDriver):
    """Bosch BME680 and BME688: temperature, pressure, humidity and gas resistance.

    `gas_resistance` falls as fumes rise. It climbs for some minutes after a start, and depends on `every`, so compare
    it only with its own past. The chip has no air-quality index: that comes from Bosch's closed software.
    """

    address: int = option(0x76, help=ADDRESS_HELP)
    gas: bool = option(True, help="false leaves the gas sensor's heater off, since it raises `temperature` a little")
    heater_temperature: int = option(320, help="°C to which the gas sensor is heated", min=200, max=400)
    heater_time: Duration = option(0.150, help="How long it is heated for each reading", min=0.02, max=1)

    fields = {
        "temperature": gauge("°C", -40, 85),
        "pressure": gauge("Pa", 30_000, 110_000),
        "humidity": gauge("%", 0, 100),
        "gas_resistance": replace(gauge("Ω", 100, 110_000_000), advice=_GAS_ADVICE),
    }
    checked_against = "real bytes"
    addresses = ADDRESSES
    simulator = "tickgate_drivers.bme680.sim:Bme680Model"

    def __post_init__(self) -> None:
        if self.address not in ADDRESSES:
            raise OptionError("address", f"a BME680 cannot be at {self.address:#04x}. Use 0x76 or 0x77")
        if not self.gas:
            self.fields = {name: field for name, field in self.fields.items() if name != "gas_resistance"}
        self._ambient_c = 25.0

    async def identify(self, bus: I2C) -> bool:
        return await is_read_by(bus, "bme680")

    async def setup(self, bus: I2C) -> None:
        await expect_chip(bus, "bme680")
        await reset(bus, _RESET, 0.010)
        self._is_bme688 = await bus.read_register(_VARIANT, 1) == b"\x01"
        blocks = [await bus.read_register(start, count) for start, count in ((0x8A, 23), (0xE1, 14), (0x00, 5))]
        self._calibration = Calibration(*blocks)

    async def read(self, bus: I2C) -> Values:
        await self._measure(bus)
        chip, data = self._calibration, await bus.read_register(_DATA, 15)
        p, t, h = int.from_bytes(data[:3]) >> 4, int.from_bytes(data[3:6]) >> 4, int.from_bytes(data[6:8])
        values: dict[str, float | None] = dict.fromkeys(self.fields)
        if t != _NOT_MEASURED:
            celsius = chip.celsius(t)
            values["temperature"], self._ambient_c = round(celsius, 2), min(max(celsius, -40), 85)
            if p != _NOT_MEASURED:
                values["pressure"] = round(chip.pressure_pa(p, celsius), 1)
            if h != _HUMIDITY_NOT_MEASURED:
                values["humidity"] = round(chip.humidity_percent(h, celsius), 2)
        if self.gas:
            values["gas_resistance"] = self._ohms(int.from_bytes(data[13:15] if self._is_bme688 else data[11:13]))
        return values

    async def _measure(self, bus: I2C) -> None:
        settings = {_CTRL_HUM: 1}  # All of them each time, since a dip in power clears them unnoticed.
        if self.gas:
            settings[_HEATER_CODE] = self._calibration.heater_code(self.heater_temperature, self._ambient_c)
            settings[_HEATER_TIME] = _time_code(round(self.heater_time * 1000))
            settings[_CTRL_GAS] = 0x20 if self._is_bme688 else 0x10
        for register, value in (*settings.items(), (_CTRL_MEAS, _MEASURE_ONCE)):
            await bus.write(bytes([register, value]))
        takes_s = _MEASURE_S + (self.heater_time if self.gas else 0)
        await wait_until_measured(bus, takes_s, _STATUS, lambda status: status & (_NEW_DATA | _MEASURING) == _NEW_DATA)

    def _ohms(self, word: int) -> float | None:
        count, gas_range = word >> 6, word & 0x0F
        if word & _GAS_VALID_AND_STABLE != _GAS_VALID_AND_STABLE or (count, gas_range) in _GAS_SCALE_ENDS:
            return None
        return round((bme688_ohms if self._is_bme688 else self._calibration.bme680_ohms)(count, gas_range))


def _time_code(milliseconds: int) -> int:
    """Six bits, times the power of 4 in the top two."""
    power = next(power for power in range(4) if milliseconds >> 2 * power < 64)
    return power << 6 | milliseconds >> 2 * power
