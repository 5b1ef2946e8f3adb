from dataclasses import dataclass, replace

from tickgate.kit import I2C, DeviceError, I2CDriver, NoReply, OptionError, Values, gauge, option

_CONFIG, _SHUNT, _BUS = 0, 1, 2
_RESET = b"\x80\x00"
_WIDEST_RANGES = b"\x39\x9f"  # 32 V, ±320 mV, continuous. Also the state after a reset, so a reset changes nothing.
_OTHERS_AFTER_RESET = {
    b"\x41\x27": 'an INA226 or its kin. Set driver = "ina226"',
    b"\x71\x27": 'an INA3221. Set driver = "ina3221"',
    b"\x61\x27": 'an INA260. Load the kernel\'s ina2xx module for it, and set driver = "hwmon"',
}
_OVERFLOW = 0x0001
_MAX_BUS_V, _MAX_SHUNT_V, _SHUNT_STEP_V = 32.0, 0.32, 10e-6


@dataclass
class Ina219(I2CDriver):
    """Texas Instruments INA219: DC voltage, current and power.

    The voltage is that on the load's side of the shunt. Current and power are negative when the flow is reversed.
    Past ±0.32 V on the shunt they are left out. So is `shunt_voltage`, except that in reverse it stays at -0.32.
    """

    address: int = option(0x40, help="0x40 to 0x4f, set by the A0 and A1 pins")
    shunt_ohms: float = option(0.1, help="The shunt's resistance; one marked R100 is 0.1", min=0.00001, max=1000)

    checked_against = "a document's example"
    addresses = range(0x40, 0x50)
    simulator = "tickgate_drivers.ina219.sim:Ina219Model"
    _later_requests = {"write 00 read 2": _WIDEST_RANGES}

    def __post_init__(self) -> None:
        if not 0x40 <= self.address <= 0x4F:
            raise OptionError("address", f"an INA219 cannot be at {self.address:#04x}. Use 0x40 to 0x4f")
        max_a = _MAX_SHUNT_V / self.shunt_ohms
        self.fields = {
            "bus_voltage": gauge("V", 0, _MAX_BUS_V),
            "shunt_voltage": gauge("V", -_MAX_SHUNT_V, _MAX_SHUNT_V - _SHUNT_STEP_V),
            "current": gauge("A", -max_a, max_a),
            "power": gauge("W", -max_a * _MAX_BUS_V, max_a * _MAX_BUS_V),
        }
        for name in ("shunt_voltage", "current", "power"):
            self.fields[name] = replace(
                self.fields[name], advice="If the current is past its range, fit a smaller shunt."
            )

    async def setup(self, bus: I2C) -> None:
        # The reset clears any calibration, which could raise false overflows.
        if other := _OTHERS_AFTER_RESET.get(await _configure(bus, _RESET)):
            raise DeviceError(f"the chip is no INA219, but {other}")
        if await _configure(bus, _WIDEST_RANGES) != _WIDEST_RANGES:
            raise DeviceError("the chip did not keep an INA219's settings. Check the part's marking and `address`")

    async def read(self, bus: I2C) -> Values:
        # The chip's own current and power read 0 once a load spike has reset it, so they are worked out here.
        shunt_v = round(int.from_bytes(await bus.read_register(_SHUNT, 2), signed=True) * _SHUNT_STEP_V, 5)
        word = int.from_bytes(await bus.read_register(_BUS, 2))
        if not word:  # A measured 0 V has the ready flag set.
            raise NoReply("the chip has measured nothing since it was reset. Check its power")
        bus_v, amps = round((word >> 3) * 0.004, 3), shunt_v / self.shunt_ohms
        clipped = word & _OVERFLOW or abs(shunt_v) >= _MAX_SHUNT_V
        return {
            "bus_voltage": bus_v,
            "shunt_voltage": None if shunt_v >= _MAX_SHUNT_V else shunt_v,
            "current": None if clipped else round(amps, 8),
            "power": None if clipped or bus_v > _MAX_BUS_V else round(bus_v * amps, 8),
        }


async def _configure(bus: I2C, config: bytes) -> bytes:
    """Gives what the chip has then."""
    await bus.write(bytes([_CONFIG]) + config)
    await bus.sleep(0.002)
    return await bus.read_register(_CONFIG, 2)
