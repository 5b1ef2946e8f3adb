"""A simulated Microchip MCP3008, bit by bit: it waits for a start bit, wherever in the bytes that is."""

from dataclasses import dataclass
from typing import Any, Literal

from tickgate.kit.models import SPIModel
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import counts

_MODES = (0, 3)
_FASTEST_HZ = 1_350_000  # At 2.7 V.
_COMMAND_BITS = 4  # After the start bit: single-ended or not, and the channel.
_VANE_OHMS = (
    *(33_000, 6570, 8200, 891, 1000, 688, 2200, 1410),
    *(3900, 3140, 16_000, 14_120, 120_000, 42_120, 64_900, 21_880),
)


@dataclass
class Mcp3008Model(SPIModel):
    undriven: Literal["high", "low", "noise"] = option("high", help="What the bits before its answer read as.")
    vane_fault: Literal["none", "open", "shorted"] = option("none", help="What is wrong with the vane's cable.")

    def transfer(self, data: bytes, mode: int, speed_hz: int) -> bytes:
        heard = "".join(f"{byte:08b}" for byte in data)
        if mode not in _MODES:  # It samples on the other edge, and so gets each bit one clock late.
            heard = "0" + heard[:-1]
        start = heard.find("1")
        answers_at = start + _COMMAND_BITS + 2  # One clock passes while it samples.
        if start < 0 or answers_at > len(heard):
            sent = self._floating(len(heard))
        else:
            command = int(heard[start + 1 : start + 1 + _COMMAND_BITS], 2)
            count = self._single(command & 7) if command & 8 else self._pair(command & 7)
            if speed_hz > _FASTEST_HZ:  # Its capacitor has no time to charge.
                count = count * _FASTEST_HZ // speed_hz
            code = f"{count:010b}"
            sent = f"{self._floating(answers_at)}0{code}{code[-2::-1]}".ljust(len(heard), "0")
        return bytes(int(sent[at : at + 8], 2) for at in range(0, len(heard), 8))

    def _floating(self, bits: int) -> str:
        if self.undriven == "noise":
            return "".join(self.world.random.choices("01", k=bits))
        return ("1" if self.undriven == "high" else "0") * bits

    def _pair(self, plus: int) -> int:
        return max(self._single(plus) - self._single(plus ^ 1), 0)

    def _single(self, channel: int) -> int:
        options, vane = self.world.options, self.world.options.get("vane")
        lone = 0 if options.get("channel") is None and vane is None else options.get("channel")
        suffix = "" if lone == channel else f"_{channel}"
        if isinstance(count := self.world.scripted(f"count{suffix}"), int | float):
            return counts(count, 10)
        if vane is not None and vane.channel == channel:
            return self._vane(vane)
        reference_v = options.get("vref", 3.3)
        typical_v = reference_v * (channel + 1) / 10  # All different, so that a wrong channel shows.
        return counts(self.world.level(f"voltage{suffix}", typical_v, typical_v / 10, 0.002) / reference_v * 1024, 10)

    def _vane(self, vane: Any) -> int:
        if self.vane_fault != "none":
            return 1023 if self.vane_fault == "open" else 0
        turn = (self.world.level("direction", 225.0, 60.0, 12.0) - vane.offset) / 360
        if vane.counts:
            return counts(vane.counts[round(turn * len(vane.counts)) % len(vane.counts)], 10)
        ohms = _VANE_OHMS[round(turn * 16) % 16] + vane.series_ohms
        return counts(1024 * ohms / (ohms + vane.pullup_ohms), 10)
