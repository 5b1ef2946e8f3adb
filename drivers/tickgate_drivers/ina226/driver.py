from dataclasses import dataclass

from tickgate.kit import I2C, OptionError, Values, gauge, option
from tickgate_drivers._ina import Monitor, shunt_fields, shunt_values, signed_register

_SHUNT, _BUS = 1, 2
_SHUNT_STEP_V, _BUS_STEP_V = 2.5e-6, 1.25e-3
_FULL_SCALE = 0x7FFF


@dataclass
class Ina226(Monitor):
    """Texas Instruments INA226: DC voltage, current and power.

    The voltage is that on the VBUS pin, which you must wire. Current and power are negative when the flow is reversed.
    Past ±81.9 mV on the shunt they are left out: that is only 0.82 A with the usual 0.1 Ω. Some cheap boards have
    twice the shunt that is marked, so compare the current with a meter once, and correct `shunt_ohms`.
    """

    address: int = option(0x40, help="0x40 to 0x4f, set by the A0 and A1 pins")
    shunt_ohms: float = option(
        0.1,
        help="The shunt's resistance; R100 is 0.1, R002 is 0.002, and 75 mV at 100 A is 0.00075",
        min=0.00001,
        max=1000,
    )

    checked_against = "real bytes"
    addresses = range(0x40, 0x50)
    simulator = "tickgate_drivers.ina226.sim:Ina226Model"

    _part, _die_id = "INA226", 0x226
    _config = b"\x47\x27"  # The mean of 64 pairs of conversions, over 141 ms, which evens out an inverter's ripple.
    _settles_s = 0.160

    def __post_init__(self) -> None:
        if self.address not in self.addresses:
            raise OptionError("address", f"an INA226 cannot be at {self.address:#04x}. Use 0x40 to 0x4f")
        self.fields = shunt_fields(self.shunt_ohms, shunt=gauge("V", -0.08192, 0.08192), bus=gauge("V", 0, 40.96))

    async def _measure(self, bus: I2C) -> Values:
        # The chip's own current and power read 0 until it is calibrated, and its power has no sign.
        shunt, volts = await signed_register(bus, _SHUNT), await signed_register(bus, _BUS)
        return shunt_values(
            self.shunt_ohms,
            shunt_v=shunt * _SHUNT_STEP_V if abs(shunt) < _FULL_SCALE else None,
            bus_v=volts * _BUS_STEP_V if 0 <= volts < _FULL_SCALE else None,
        )
