from dataclasses import dataclass
from typing import Literal, get_args

from tickgate.kit import I2C, DeviceError, I2CDriver, NoReply, OptionError, Values, gauge, option

# Each of these three is in the order of its codes in the config register.
_Input = Literal["a0_a1", "a0_a3", "a1_a3", "a2_a3", "a0", "a1", "a2", "a3"]
_Rate = Literal[8, 16, 32, 64, 128, 250, 475, 860]
_FULL_SCALES = (6.144, 4.096, 2.048, 1.024, 0.512, 0.256)

_CONVERSION, _CONFIG = 0, 1
_START = _IDLE = 0x8000  # One bit: written, it starts a conversion; read, it is 0 until that ends.
_ONE_SHOT, _COMPARATOR_OFF = 0x0100, 0x0003


@dataclass
class Ads1115(I2CDriver):
    """Texas Instruments ADS1115: four voltage inputs, against ground or each other."""

    address: int = option(0x48, help="0x48 to 0x4b, with the ADDR pin at GND, VDD, SDA or SCL")
    inputs: list[_Input] = option(["a0"], help='Each is a field voltage_<input>; "a0_a1" is A0 minus A1')
    full_scale: float = option(
        4.096, help="± volts, past which an input reads as this: 6.144, 4.096, 2.048, 1.024, 0.512 or 0.256"
    )
    rate: _Rate = option(128, help="Conversions a second; a slower one has less noise")

    checked_against = "real bytes"
    addresses = range(0x48, 0x4C)
    simulator = "tickgate_drivers.ads1115.sim:Ads1115Model"

    def __post_init__(self) -> None:
        if not 0x48 <= self.address <= 0x4B:
            raise OptionError("address", f"an ADS1115 cannot be at {self.address:#04x}. Use 0x48 to 0x4b")
        if not self.inputs or len(set(self.inputs)) < len(self.inputs):
            raise OptionError("inputs", 'name at least one input, and each only once, as in ["a0", "a2_a3"]')
        if self.full_scale not in _FULL_SCALES:
            choices = ", ".join(map(str, _FULL_SCALES))
            raise OptionError("full_scale", f"an ADS1115 has no {self.full_scale:g} V range. Use one of {choices}")
        self.fields = {f"voltage_{name}": gauge("V", -self.full_scale, self.full_scale) for name in self.inputs}

    async def setup(self, bus: I2C) -> None:
        # Another program may have left it converting, and it ignores a start until that conversion ends.
        await bus.write(bytes([_CONFIG]) + self._config(self.inputs[0]).to_bytes(2))
        await bus.sleep(0.150)

    async def read(self, bus: I2C) -> Values:
        return {f"voltage_{name}": await self._convert(bus, self._config(name)) for name in self.inputs}

    def _config(self, name: _Input) -> int:
        mux, gain = get_args(_Input).index(name), _FULL_SCALES.index(self.full_scale)
        return mux << 12 | gain << 9 | _ONE_SHOT | get_args(_Rate).index(self.rate) << 5 | _COMPARATOR_OFF

    async def _convert(self, bus: I2C, config: int) -> float:
        await bus.write(bytes([_CONFIG]) + (_START | config).to_bytes(2))
        for _ in range(4):
            await bus.sleep(1.1 / self.rate + 0.001)  # Its clock may be 10 % slow.
            status = int.from_bytes(await bus.read_register(_CONFIG, 2))
            if status & ~_IDLE != config:
                raise DeviceError(
                    "the chip did not keep its settings. Check its marking, and that nothing else uses it"
                )
            if status & _IDLE:
                code = int.from_bytes(await bus.read_register(_CONVERSION, 2), signed=True)
                return round(code * self.full_scale / 32768, 7)
        raise NoReply("the chip did not finish converting. Check its power")
