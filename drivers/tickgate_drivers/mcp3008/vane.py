"""A wind vane of reed switches and resistors, as SparkFun, Misol and Argent sell."""

from dataclasses import dataclass

from tickgate.kit import OptionError, option

FULL_SCALE = 1023

# Clockwise from north. They are in no order, so a count between two of them says nothing of the angle.
_OHMS = (33000, 6570, 8200, 891, 1000, 688, 2200, 1410, 3900, 3140, 16000, 14120, 120000, 42120, 64900, 21880)
_MAX_MISS = 30  # Counts. Two resistors that are each 5 % out move a reading by up to 26.


@dataclass
class Vane:
    channel: int = option(help="The input that it is on", min=0, max=7)
    pullup_ohms: float = option(10_000.0, help="From Vref to the input; the vane goes to ground", min=1000, max=100_000)
    series_ohms: float = option(0.0, help="Any resistor between the input and the vane", min=0, max=10_000)
    counts: list[int] = option([], help="Measured counts at 8 or 16 points, clockwise from north")
    offset: float = option(0.0, help="Degrees to add: the true bearing of the vane's north", min=-360, max=360)

    def __post_init__(self) -> None:
        counts = self.counts
        if len(counts) not in (0, 8, 16) or len(set(counts)) < len(counts):
            raise OptionError("counts", "give 8 or 16 different counts, clockwise from north")
        if not all(0 < count < FULL_SCALE for count in counts):
            raise OptionError("counts", f"each is from 1 to {FULL_SCALE - 1}. The ends mean a shorted or a cut cable")
        points = [*map(float, counts)] or [self._count(ohms) for ohms in _OHMS]
        self._directions: dict[float, float | None] = {0: None, self._count(0): None, FULL_SCALE: None}
        self._directions |= {count: (360 * at / len(points) + self.offset) % 360 for at, count in enumerate(points)}

    def direction(self, count: int) -> float | None:
        """None if the cable is shorted or cut, or no point gives such a count."""
        nearest = min(self._directions, key=lambda expected: abs(expected - count))
        return self._directions[nearest] if abs(nearest - count) <= _MAX_MISS else None

    def _count(self, ohms: float) -> float:
        return 1024 * (ohms + self.series_ohms) / (ohms + self.series_ohms + self.pullup_ohms)
