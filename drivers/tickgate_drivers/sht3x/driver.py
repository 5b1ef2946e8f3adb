from dataclasses import dataclass

from tickgate.kit import I2C, I2CDriver, OptionError, Values, gauge, option
from tickgate_drivers._sensirion import ask, send

_HEATER_OFF = b"\x30\x66"
_MEASURE_ONCE = b"\x24\x00"  # High repeatability, without the clock stretching that a Pi mishandles.
_READ_STATUS = b"\xf3\x2d"


@dataclass
class Sht3x(I2CDriver):
    """Sensirion SHT30, SHT31 and SHT35: temperature and humidity."""

    address: int = option(0x44, help="0x44, or 0x45 with the ADDR pin high")

    fields = {"temperature": gauge("°C", -40, 125), "humidity": gauge("%", 0, 100)}
    checked_against = "real bytes"
    addresses = (0x44, 0x45)
    simulator = "tickgate_drivers.sht3x.sim:Sht3xModel"

    def __post_init__(self) -> None:
        if self.address not in (0x44, 0x45):
            raise OptionError("address", f"an SHT3x cannot be at {self.address:#04x}. Use 0x44 or 0x45")

    async def identify(self, bus: I2C) -> bool:
        return bool(await ask(bus, _READ_STATUS, words=1))

    async def setup(self, bus: I2C) -> None:
        await send(bus, _HEATER_OFF)  # Some boards start with it on.

    async def read(self, bus: I2C) -> Values:
        t, rh = await ask(bus, _MEASURE_ONCE, words=2, wait_s=0.020)
        if t in (0, 0xFFFF):  # Far past its range, and the humidity is worked out from it.
            return {"temperature": None, "humidity": None}
        return {"temperature": round(-45 + 175 * t / 65535, 2), "humidity": round(100 * rh / 65535, 2)}
