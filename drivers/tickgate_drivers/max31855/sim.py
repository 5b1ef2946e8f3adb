"""A simulated Maxim MAX31855. It converts only while it is not selected, and a read starts that afresh."""

from dataclasses import dataclass
from typing import Literal

from tickgate.kit.models import SPIModel
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import air_temperature, reached, signed_counts

_CONVERSION_S = 0.1
_FASTEST_HZ = 5_000_000
_FAULT_BITS = {"open": 1, "short_to_ground": 2, "short_to_supply": 4}
_SPIKE_C = -30

_Fault = Literal["none", "open", "short_to_ground", "short_to_supply", "all_zeros", "all_ones"]


@dataclass
class Max31855Model(SPIModel):
    fault: _Fault = option("none", help="What is wrong with the probe. The last two are a dead chip.")
    spike_every: int = option(0, help="Each so many conversions, one is 30 °C low, with no fault bit.", min=0)
    chip: Literal["max31855", "max6675"] = option("max31855", help="The MAX6675 looks alike, and sends 16 bits.")

    def __post_init__(self) -> None:
        self._conversions = 0
        self._result, self._ready_at_s = b"", self.world.now()

    def transfer(self, data: bytes, mode: int, speed_hz: int) -> bytes:
        if self.fault in ("all_zeros", "all_ones"):
            return (b"\x00" if self.fault == "all_zeros" else b"\xff") * len(data)
        if reached(self.world, self._ready_at_s):
            self._result = self._convert()
        self._ready_at_s = self.world.now() + _CONVERSION_S
        sent = self._result.ljust(len(data), b"\0")[: len(data)]
        if mode or speed_hz > _FASTEST_HZ:  # The host samples each bit one clock late.
            return (int.from_bytes(sent) << 1).to_bytes(len(sent) + 1)[1:]
        return sent

    def _convert(self) -> bytes:
        self._conversions += 1
        probe_c, faults = air_temperature(self.world), _FAULT_BITS.get(self.fault, 0)
        if self.spike_every and self._conversions % self.spike_every == 0:
            probe_c += _SPIKE_C
        if self.chip == "max6675":
            return (max(signed_counts(probe_c * 4, 13), 0) << 3 | (faults & 1) << 2).to_bytes(2)
        probe = 0x7FFD if faults else signed_counts(probe_c * 4, 14) << 2
        chip = signed_counts(self.world.level("internal_temperature", 24.0, 3.0, 0.03) * 16, 12) << 4 | faults
        return probe.to_bytes(2, signed=True) + chip.to_bytes(2, signed=True)
