from dataclasses import dataclass

from tickgate.kit import I2C, BadFrame, I2CDriver, OptionError, Values, crc8, gauge, option

_TEMPERATURE, _HUMIDITY = b"\xf3", b"\xf5"  # Without the clock stretching that a Pi mishandles.
_TAKES_S = {_TEMPERATURE: 0.090, _HUMIDITY: 0.035}  # For the slowest of the three chips.
_RESET, _READ_SETTINGS, _WRITE_SETTINGS = 0xFE, 0xE7, 0xE6
_HEATER = 0x04
_OPEN_OR_SHORTED = (0x0000, 0xFFFC)


@dataclass
class Htu21d(I2CDriver):
    """HTU21D, Si7021 and SHT21 (GY-21): temperature and humidity.

    Boards that are sold under one of these names may carry any of the three chips. All are read alike.
    """

    address: int = option(0x40, help="Always 0x40")

    fields = {"temperature": gauge("°C", -40, 125), "humidity": gauge("%", 0, 100)}
    checked_against = "real bytes"
    addresses = (0x40,)
    simulator = "tickgate_drivers.htu21d.sim:Htu21dModel"

    def __post_init__(self) -> None:
        if self.address != 0x40:
            raise OptionError("address", f"an HTU21D cannot be at {self.address:#04x}. Use 0x40")

    async def identify(self, bus: I2C) -> bool:
        # By two good CRCs. The command for its id has two bytes, and would set the outputs of a PCA9685.
        return None not in (await self.read(bus)).values()

    async def setup(self, bus: I2C) -> None:
        await bus.write(bytes([_RESET]))
        await bus.sleep(0.020)
        (settings,) = await bus.read_register(_READ_SETTINGS, 1)
        if settings & _HEATER and await self.identify(bus):  # A reset leaves the heater on.
            await bus.write(bytes([_WRITE_SETTINGS, settings & ~_HEATER]))

    async def read(self, bus: I2C) -> Values:
        t, rh = await _measure(bus, _TEMPERATURE), await _measure(bus, _HUMIDITY)
        return {
            "temperature": None if t in _OPEN_OR_SHORTED else round(-46.85 + 175.72 * t / 65536, 2),
            "humidity": None if rh in _OPEN_OR_SHORTED else round(min(max(-6 + 125 * rh / 65536, 0.0), 100.0), 2),
        }


async def _measure(bus: I2C, command: bytes) -> int:
    await bus.write(command)
    await bus.sleep(_TAKES_S[command])
    reply = await bus.read(3)
    if crc8(reply[:2], start=0) != reply[2]:
        raise BadFrame("wrong CRC. Check the part's marking, the wiring and the pull-ups, or lower the bus speed")
    return int.from_bytes(reply[:2]) & 0xFFFC  # The last two bits are a status.
