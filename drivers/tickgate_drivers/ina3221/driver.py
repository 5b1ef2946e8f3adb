from dataclasses import dataclass
from typing import Literal

from tickgate.kit import I2C, OptionError, Value, Values, gauge, option
from tickgate_drivers._ina import Monitor, shunt_fields, shunt_values, signed_register

_SHUNT_STEP_V, _BUS_STEP_V = 40e-6, 8e-3
_FULL_SCALE = 0x0FFF
_SHUNT, _BUS = gauge("V", -0.16384, 0.16384), gauge("V", -1, 32.76)  # An idle input can read a step below zero.
_MIN_OHMS, _MAX_OHMS = 0.00001, 1000


@dataclass
class Ina3221(Monitor):
    """Texas Instruments INA3221: DC voltage, current and power, on three channels.

    Each voltage is that on the load's side of its shunt. Current and power are negative when the flow is reversed.
    Past ±163.8 mV on the shunt they are left out: that is 1.64 A with the usual 0.1 Ω. Some boards join the three
    inputs, and suit only one supply with three loads.
    """

    address: int = option(0x40, help="0x40 to 0x43, with the A0 pin at GND, VS, SDA or SCL")
    channels: list[Literal[1, 2, 3]] = option([1, 2, 3], help="The channels to read")
    shunt_ohms: float | list[float] = option(
        0.1, help="The shunts' resistance (R100 is 0.1), or a list with one for each of `channels`"
    )

    checked_against = "real bytes"
    addresses = range(0x40, 0x44)
    simulator = "tickgate_drivers.ina3221.sim:Ina3221Model"

    _part, _die_id = "INA3221", 0x322
    _config = b"\x71\xff"  # All three channels, with the longest conversions: 8.2 ms each.
    _settles_s = 0.060

    def __post_init__(self) -> None:
        if self.address not in self.addresses:
            raise OptionError("address", f"an INA3221 cannot be at {self.address:#04x}. Use 0x40 to 0x43")
        if not self.channels or len(set(self.channels)) < len(self.channels):
            raise OptionError("channels", "name at least one channel, and each only once, as in [1, 3]")
        shunts = self.shunt_ohms if isinstance(self.shunt_ohms, list) else [self.shunt_ohms] * len(self.channels)
        if len(shunts) != len(self.channels):
            raise OptionError("shunt_ohms", f"give one number, or a list of {len(self.channels)}: one for each channel")
        if not all(_MIN_OHMS <= ohms <= _MAX_OHMS for ohms in shunts):
            raise OptionError("shunt_ohms", f"a shunt must be from {_MIN_OHMS:.5f} to {_MAX_OHMS} ohms")
        self._shunts = dict(zip(self.channels, shunts, strict=True))
        self.fields = {
            f"{name}_{channel}": field
            for channel, ohms in self._shunts.items()
            for name, field in shunt_fields(ohms, _SHUNT, _BUS).items()
        }

    async def _measure(self, bus: I2C) -> Values:
        values: dict[str, Value | None] = {}
        for channel, ohms in self._shunts.items():
            shunt_v = await _volts(bus, 2 * channel - 1, _SHUNT_STEP_V)
            bus_v = await _volts(bus, 2 * channel, _BUS_STEP_V)
            values |= {f"{name}_{channel}": value for name, value in shunt_values(ohms, shunt_v, bus_v).items()}
        return values


async def _volts(bus: I2C, register: int, step_v: float) -> float | None:
    steps = await signed_register(bus, register) >> 3
    return steps * step_v if abs(steps) < _FULL_SCALE else None
