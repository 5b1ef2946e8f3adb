import struct
from dataclasses import dataclass, replace

from tickgate.kit import I2C, DeviceError, I2CDriver, NoReply, OptionError, Values, gauge, option

_ENABLE, _CONTROL, _ID, _STATUS, _COUNTS = (0xA0 | register for register in (0x00, 0x01, 0x12, 0x13, 0x14))
_OFF, _ON, _VALID = 0x00, 0x03, 0x01
_SETTINGS = {g << 4 | t: (gain, 100 * (t + 1)) for g, gain in enumerate((1, 25, 428, 9876)) for t in range(6)}
_SUN = 0x00
_LADDER = (0x35, 0x31, 0x21, 0x12, 0x10, _SUN)  # From the most sensitive to the least.
_TOO_FEW = 1000


@dataclass
class Tsl2591(I2CDriver):
    """ams TSL2591: illuminance, from starlight to sun.

    It chooses its own gain and exposure. Lux is worked out as in Linux's driver; Adafruit's Python library differs by
    some percent. The chip saturates near 88,000 lx, and that reading is left out. For summer sun, put it under a white
    cover, and correct for that with `fields.illuminance.scale`.
    """

    address: int = option(0x29, help="Always 0x29")

    fields = {"illuminance": replace(gauge("lx", 0, 151_000), advice="If the sun is too bright for it, fit a cover.")}
    default_timeout_s = 5.0
    checked_against = "a document's example"
    addresses = (0x29,)
    simulator = "tickgate_drivers.tsl2591.sim:Tsl2591Model"

    def __post_init__(self) -> None:
        if self.address != 0x29:
            raise OptionError("address", f"a TSL2591 cannot be at {self.address:#04x}. Use 0x29")

    async def identify(self, bus: I2C) -> bool:
        return await bus.read_register(_ID, 1) == b"\x50"

    async def setup(self, bus: I2C) -> None:
        if not await self.identify(bus):
            raise DeviceError("the chip does not have a TSL2591's id. Check the part's marking: a TSL2561 is different")

    async def read(self, bus: I2C) -> Values:
        (control,) = await bus.read_register(_CONTROL, 1)  # What suited the last reading will most likely do.
        best = control if control in _SETTINGS else _SUN
        for _ in range(4):
            control = best
            light, infrared = await _expose(bus, control)
            is_saturated = max(light, infrared) >= _full_scale(control)
            best = _SUN if is_saturated else _setting_for(max(light, infrared) / _counts_per_lux(control))
            if control == best or (light >= _TOO_FEW and not is_saturated):
                break
        if is_saturated:
            return {"illuminance": None}
        lux = (light - infrared) ** 2 / light / _counts_per_lux(control) if light > infrared else 0.0
        return {"illuminance": round(lux, 5)}


def _counts_per_lux(control: int) -> float:
    gain, ms = _SETTINGS[control]
    return gain * ms / 408


def _full_scale(control: int) -> int:
    return 36863 if _SETTINGS[control][1] == 100 else 0xFFFF  # At 100 ms, a real chip counts a little past this.


def _setting_for(level: float) -> int:
    return next((each for each in _LADDER if level * _counts_per_lux(each) < _full_scale(each) / 2), _SUN)


async def _expose(bus: I2C, control: int) -> tuple[int, int]:
    """Each exposure starts from off, so that no count is from an earlier setting."""
    for register, value in ((_ENABLE, _OFF), (_CONTROL, control), (_ENABLE, _ON)):
        await bus.write(bytes([register, value]))
    await bus.sleep(1.2 * _SETTINGS[control][1] / 1000 + 0.005)
    (status,) = await bus.read_register(_STATUS, 1)
    light, infrared = struct.unpack("<2H", await bus.read_register(_COUNTS, 4))
    if not status & _VALID or await bus.read_register(_ENABLE, 1) != bytes([_ON]):
        raise NoReply("the chip did not finish its exposure. Check its power, and that nothing else uses it")
    return light, infrared
