from dataclasses import dataclass

from tickgate.kit import I2C, I2CDriver, OptionError, Values, gauge, option
from tickgate_drivers._sensirion import ask

_MEASURE_ONCE = b"\xfd"  # High precision. One byte only: the SHT3x's command would switch this part's heater on.
_SERIAL_NUMBER = b"\x89"


@dataclass
class Sht4x(I2CDriver):
    """Sensirion SHT40, SHT41 and SHT45: temperature and humidity."""

    address: int = option(0x44, help="0x44; the -B parts are at 0x45 and the -C parts at 0x46")

    fields = {"temperature": gauge("°C", -40, 125), "humidity": gauge("%", 0, 100)}
    checked_against = "real bytes"
    addresses = (0x44, 0x45, 0x46)
    simulator = "tickgate_drivers.sht4x.sim:Sht4xModel"

    def __post_init__(self) -> None:
        if self.address not in (0x44, 0x45, 0x46):
            raise OptionError("address", f"an SHT4x cannot be at {self.address:#04x}. Use 0x44, 0x45 or 0x46")

    async def identify(self, bus: I2C) -> bool:
        return bool(await ask(bus, _SERIAL_NUMBER, words=2, wait_s=0.010))

    async def read(self, bus: I2C) -> Values:
        t, rh = await ask(bus, _MEASURE_ONCE, words=2, wait_s=0.010)
        if t in (0, 0xFFFF):  # Far past its range, and the humidity is worked out from it.
            return {"temperature": None, "humidity": None}
        humidity = min(max(-6 + 125 * rh / 65535, 0.0), 100.0)  # The scale runs past both ends by design.
        return {"temperature": round(-45 + 175 * t / 65535, 2), "humidity": round(humidity, 2)}
