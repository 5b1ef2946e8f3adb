from dataclasses import dataclass, replace

from tickgate.kit import SPI, NoReply, OptionError, SPIDriver, Values, angle, gauge, option
from tickgate_drivers.mcp3008.vane import FULL_SCALE, Vane

_INPUTS = range(8)
_START, _AGAINST_GROUND = 0x01, 0x80
_NULL_BIT = 0x0400  # The chip sends a 0 before its result, and drives none of the bits before that.
_VANE_ADVICE = "Check the vane's cable, and that `vane.pullup_ohms` is the resistor on your board."


@dataclass
class Mcp3008(SPIDriver):
    """Microchip MCP3008: eight voltage inputs, for soil probes, a wind vane and the like.

    A missing chip reads as 0 V on all eight inputs, so that is taken for a failure. If all of yours can be at 0 V at
    once, wire a spare one to Vref. A `vane` gives the field `direction`, which is left out if its cable is cut.
    """

    channel: int | list[int] | None = option(
        None, help="An input, 0 to 7; or a list, which gives count_N and voltage_N. 0, unless there is a `vane`"
    )
    vref: float = option(3.3, help="The volts on its Vref pin", min=0.25, max=5.5)
    vane: Vane | None = option(
        None, help="A wind vane, as in { channel = 7 }. It also takes pullup_ohms, series_ohms, counts and offset"
    )

    checked_against = "a document's example"
    simulator = "tickgate_drivers.mcp3008.sim:Mcp3008Model"

    def __post_init__(self) -> None:
        if isinstance(self.channel, list):
            if not self.channel or len(set(self.channel)) < len(self.channel):
                raise OptionError("channel", "name at least one input, and each only once, as in [0, 1]")
            self._suffixes = {channel: f"_{channel}" for channel in self.channel}
        else:
            self._suffixes = {} if self.vane and self.channel is None else {self.channel or 0: ""}
        if not all(channel in _INPUTS for channel in self._suffixes):
            raise OptionError("channel", "an MCP3008 has inputs 0 to 7")
        fields = {"direction": replace(angle(), advice=_VANE_ADVICE)} if self.vane else {}
        for suffix in self._suffixes.values():
            fields |= {f"count{suffix}": gauge("", 0, FULL_SCALE), f"voltage{suffix}": gauge("V", 0, self.vref)}
        self.fields = fields

    async def read(self, bus: SPI) -> Values:
        wanted = dict.fromkeys([*self._suffixes, *([self.vane.channel] if self.vane else [])])
        counts = {channel: await _convert(bus, channel) for channel in wanted}
        if not any(counts.values()) and not any([await _convert(bus, channel) for channel in _INPUTS]):
            fix = "Check its power and wiring. If they are truly all at 0 V, wire a spare input to Vref"
            raise NoReply(f"all eight inputs read 0, as they do with no chip. {fix}")
        values = {"direction": self.vane.direction(counts[self.vane.channel])} if self.vane else {}
        for channel, suffix in self._suffixes.items():
            volts = round(counts[channel] * self.vref / 1024, 5)
            values |= {f"count{suffix}": counts[channel], f"voltage{suffix}": volts}
        return values


async def _convert(bus: SPI, channel: int) -> int:
    word = int.from_bytes(await bus.transfer(bytes([_START, _AGAINST_GROUND | channel << 4, 0])))
    if word & _NULL_BIT:
        raise NoReply("no MCP3008 answers. Check its power, its wiring and `chip_select`")
    return word & FULL_SCALE
