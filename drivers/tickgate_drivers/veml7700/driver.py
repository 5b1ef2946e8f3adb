from dataclasses import dataclass, replace

from tickgate.kit import I2C, DeviceError, I2CDriver, OptionError, Values, gauge, option

_CONFIG, _POWER_SAVING, _LIGHT, _ID = 0, 3, 4, 7
_SHUT_DOWN = 0x0001
_GAINS = {0b00: 1, 0b01: 2, 0b10: 1 / 8, 0b11: 1 / 4}
_TIMES_MS = {0b1100: 25, 0b1000: 50, 0b0000: 100, 0b0001: 200, 0b0010: 400, 0b0011: 800}
_SETTINGS = {g << 11 | t << 6: (gain, ms) for g, gain in _GAINS.items() for t, ms in _TIMES_MS.items()}
_NIGHT, _DUSK, _ROOM, _SUN = 0x08C0, 0x0800, 0x1000, 0x1300  # Gain 2 for 800 and 100 ms; gain 1/8 for 100 and 25 ms.
_SATURATED, _MAX_LUX = 0xFFFF, 141_000
_CURVE_ENDS_LUX = 22_000  # Which it corrects to full sun.


@dataclass
class Veml7700(I2CDriver):
    """Vishay VEML7700 and VEML6030: illuminance, from night to full sun.

    It chooses its own gain and exposure, so a reading after a sudden change of light can take a few seconds. It uses
    Vishay's 0.0042 lx a count, and so reads 17 % above libraries that use the older 0.0036. Vishay's correction runs
    to millions in sunlight, so it is followed only to about 100,000 lx. A reading above that is rough.
    """

    address: int = option(0x10, help="0x10, or 0x48 for a VEML6030 with the ADDR pin high")
    correction: bool = option(True, help="Apply Vishay's correction for the chip's reading low above 1,000 lx")

    fields = {"illuminance": replace(gauge("lx", 0, _MAX_LUX), advice="If the light is too bright for it, shade it.")}
    default_timeout_s = 10.0
    checked_against = "a document's example"
    addresses = (0x10,)
    simulator = "tickgate_drivers.veml7700.sim:Veml7700Model"

    def __post_init__(self) -> None:
        if self.address not in (0x10, 0x48):
            raise OptionError(
                "address", f"a VEML7700 cannot be at {self.address:#04x}. Use 0x10, or 0x48 for a VEML6030"
            )

    async def identify(self, bus: I2C) -> bool | None:
        return await _word(bus, _ID) == 0xC481 or None  # The first datasheets promise no id.

    async def setup(self, bus: I2C) -> None:
        if await _word(bus, _POWER_SAVING):  # Another program left it on, and it puts seconds between counts.
            await bus.write(bytes([_CONFIG, _SHUT_DOWN, 0]))
            await bus.write(bytes([_POWER_SAVING, 0, 0]))
        if (config := await _word(bus, _CONFIG)) in _SETTINGS:
            await _settle(bus, config)  # It may have been set only just now.

    async def read(self, bus: I2C) -> Values:
        if (config := await _word(bus, _CONFIG)) not in _SETTINGS:  # It is shut down when it gets power.
            config = await _change(bus, _ROOM)
        for changes_left in (3, 2, 1, 0):
            count = await _word(bus, _LIGHT)
            if await _word(bus, _CONFIG) != config:
                raise DeviceError("the chip did not keep its settings. Check its marking and its power")
            gain, ms = _SETTINGS[config]
            lux = count * 0.0042 * (800 / ms) * (2 / gain)
            best = _SUN if count == _SATURATED or lux > 2500 else _ROOM if lux > 80 else _DUSK if lux > 20 else _NIGHT
            if config == best or (100 <= count <= 10_000 and (gain < 1 or lux < 100)) or not changes_left:
                break
            config = await _change(bus, best)
        return {"illuminance": None if count == _SATURATED else round(_corrected(lux) if self.correction else lux, 4)}


def _corrected(lux: float) -> float:
    if lux > _CURVE_ENDS_LUX:  # A straight line from there to the end of the chip's range.
        end = _corrected(_CURVE_ENDS_LUX)
        return end + (_MAX_LUX - end) * (lux - _CURVE_ENDS_LUX) / (_MAX_LUX - _CURVE_ENDS_LUX)
    return lux if lux <= 1000 else 6.0135e-13 * lux**4 - 9.3924e-9 * lux**3 + 8.1488e-5 * lux**2 + 1.0023 * lux


async def _word(bus: I2C, register: int) -> int:
    return int.from_bytes(await bus.read_register(register, 2), "little")


async def _change(bus: I2C, config: int) -> int:
    for word in (config | _SHUT_DOWN, config):  # Shutting down ends the exposure that is under way.
        await bus.write(bytes([_CONFIG]) + word.to_bytes(2, "little"))
    await _settle(bus, config)
    return config


async def _settle(bus: I2C, config: int) -> None:
    """There is no ready flag: an early read gives the old count, which would get the new scale."""
    await bus.sleep(0.005 + 3 * _SETTINGS[config][1] / 1000)
