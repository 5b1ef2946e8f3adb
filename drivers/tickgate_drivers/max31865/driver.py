from dataclasses import dataclass
from typing import Literal

from tickgate.kit import SPI, DeviceError, NoReply, OptionError, SPIDriver, Values, gauge, option
from tickgate_drivers._platinum import COLDEST_C, HOTTEST_C, celsius_at, ratio_at

_CONFIG, _LIMITS, _WRITE = 0, 3, 0x80
_BIAS, _ONE_SHOT, _THREE_WIRES, _TEST_WIRES, _CLEAR_FAULTS, _FILTER_50_HZ = 0x80, 0x20, 0x10, 0x04, 0x02, 0x01
_OVER_VOLTAGE = 0x04
_NO_LIMITS = b"\xff\xff\x00\x00"


@dataclass
class Max31865(SPIDriver):
    """Maxim MAX31865: the temperature of a PT100 or PT1000 probe.

    It tests the probe's wires at each reading, and powers the probe only meanwhile, so that it does not warm itself.
    """

    nominal_ohms: float = option(100.0, help="The probe at 0 °C: 100 for a PT100, 1000 for a PT1000", min=10, max=2000)
    reference_ohms: float = option(430.0, help="The board's Rref: 430 if marked 431, 4300 if 4301", min=100, max=10_000)
    wires: Literal[2, 3, 4] = option(2, help="The probe's wires, to which the board's solder pads must be set too")
    mains_hz: Literal[50, 60] = option(50, help="The hum to filter out")

    spi_mode = 1
    checked_against = "a document's example"
    simulator = "tickgate_drivers.max31865.sim:Max31865Model"

    def __post_init__(self) -> None:
        if self.reference_ohms <= self.nominal_ohms:
            raise OptionError("reference_ohms", "it must be above `nominal_ohms`. A PT1000's board usually has 4300")
        self._settings = _THREE_WIRES * (self.wires == 3) | _FILTER_50_HZ * (self.mains_hz == 50)
        ohms = gauge("Ω", self.nominal_ohms * ratio_at(COLDEST_C), self.nominal_ohms * ratio_at(HOTTEST_C))
        self.fields = {"temperature": gauge("°C", COLDEST_C, HOTTEST_C), "resistance": ohms}

    async def setup(self, bus: SPI) -> None:
        # Another program may have left limits, or left it converting, in which state its filter cannot be changed.
        await self._configure(bus, 0)
        await bus.transfer(bytes([_WRITE | _LIMITS]) + _NO_LIMITS)

    async def read(self, bus: SPI) -> Values:
        for command, takes_s in ((_CLEAR_FAULTS, 0.010), (_TEST_WIRES, 0.010), (_ONE_SHOT, 0.070)):
            await self._configure(bus, _BIAS | command)
            await bus.sleep(takes_s)
        registers = (await bus.transfer(bytes([_CONFIG]) + bytes(8)))[1:]
        await self._configure(bus, 0)
        if registers[_CONFIG] & ~_ONE_SHOT != _BIAS | self._settings or registers[_LIMITS : _LIMITS + 4] != _NO_LIMITS:
            raise NoReply("no MAX31865 answers. Check its power, its wiring and `chip_select`")
        (count, has_fault), faults = divmod(int.from_bytes(registers[1:3]), 2), registers[7]
        if faults & _OVER_VOLTAGE:
            raise DeviceError("there is a stray voltage on the probe's wires. Check that they touch nothing else")
        if registers[_CONFIG] & _ONE_SHOT:
            raise NoReply("the chip did not finish converting. Check its power")
        if faults or has_fault or count in (0, 0x7FFF):
            raise DeviceError("a wire of the probe is cut or shorted. Check them, `wires` and the board's solder pads")
        ohms, limits = count * self.reference_ohms / 32768, self.fields["resistance"]
        if not limits.min <= ohms <= limits.max:
            cause = f"the probe reads {ohms:.1f} Ω, which a PT{self.nominal_ohms:g} cannot"
            raise DeviceError(f"{cause}. Check its wires, `nominal_ohms` and `reference_ohms`")
        return {"temperature": round(celsius_at(ohms / self.nominal_ohms), 3), "resistance": round(ohms, 3)}

    async def _configure(self, bus: SPI, bits: int) -> None:
        await bus.transfer(bytes([_WRITE | _CONFIG, self._settings | bits]))
