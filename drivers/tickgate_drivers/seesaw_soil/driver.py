from collections.abc import Callable
from dataclasses import dataclass

from tickgate.kit import I2C, DeviceError, I2CDriver, NoReply, OptionError, Values, gauge, option

_VERSION, _TEMPERATURE, _MOISTURE = b"\x00\x02", b"\x00\x04", b"\x0f\x10"
_PRODUCT = 4026
_MAX_COUNT = 4095
_TRIES = 5


@dataclass
class SeesawSoil(I2CDriver):
    """Adafruit STEMMA soil sensor: soil moisture, and a rough temperature.

    `moisture` is a count with no unit: a little over 300 in air, and 750 or more in wet soil. Note what yours reads
    in dry and in soaked soil. If that is 340 and 780, this makes it a percentage:
    `fields.moisture = { points = [[0, 0], [340, 0], [780, 100], [4095, 100]], unit = "%", decimals = 0 }`.
    The temperature is that of its chip, above the soil, and is unconfirmed below 0 °C. `scan` cannot name this sensor,
    since asking for its id could change another chip.
    """

    address: int = option(0x36, help="0x36 to 0x39, set by the AD0 and AD1 jumpers")

    fields = {"moisture": gauge("", 0, _MAX_COUNT), "temperature": gauge("°C", -40, 125)}
    checked_against = "a document's example"
    addresses = range(0x36, 0x3A)
    simulator = "tickgate_drivers.seesaw_soil.sim:SeesawSoilModel"

    def __post_init__(self) -> None:
        if self.address not in self.addresses:
            raise OptionError("address", f"this sensor cannot be at {self.address:#04x}. Use 0x36 to 0x39")

    async def setup(self, bus: I2C) -> None:
        if await _ask(bus, _VERSION, 4, lambda version: version >> 16 == _PRODUCT) is None:
            raise DeviceError(
                f"this is not Adafruit's product {_PRODUCT}, the soil sensor. Check `address` and the wiring"
            )

    async def read(self, bus: I2C) -> Values:
        moisture = await _ask(bus, _MOISTURE, 2, lambda count: count <= _MAX_COUNT)
        if moisture is None:
            raise NoReply(f"the sensor gave no moisture in {_TRIES} tries. Shorten its cable, or lower the bus speed")
        word = await _ask(bus, _TEMPERATURE, 4, _is_temperature)
        return {"moisture": moisture, "temperature": None if word is None else round(_celsius(word), 2)}


def _celsius(word: int) -> float:
    """Without the top two bits, of which a Pi often misreads the first."""
    return ((word & 0x1FFFFFFF) - (word & 0x20000000)) / 65536


def _is_temperature(word: int) -> bool:
    return word & 0x3FFFFF00 != 0x3FFFFF00 and -40 <= _celsius(word) <= 125  # All ones is no answer, and not 0 °C.


async def _ask(bus: I2C, register: bytes, count: int, is_sound: Callable[[int], bool]) -> int | None:
    """There is no checksum, and a bad reply is common. So it asks until one could be true."""
    for _ in range(_TRIES):
        await bus.write(register)
        await bus.sleep(0.010)
        if is_sound(number := int.from_bytes(await bus.read(count))):
            return number
    return None
