"""The statistics of one series, in constant memory. Merging in any grouping gives the same count, min and max,
and the same sum to rounding."""

import math
from dataclasses import dataclass
from typing import Any, Self

from tickgate.readings.fields import Value

_NO_NUMBERS = (str, bool)


@dataclass(slots=True)
class Stats:
    """A term is None when it is unknown: text and flags have only `count` and `last`."""

    count: int
    last: Value
    sum: float | None = None
    min: float = 0.0
    max: float = 0.0
    sum_squares: float | None = None
    sin_sum: float | None = None
    cos_sum: float | None = None
    extras: tuple[str, ...] = ()  # Which of "stddev" and "rms" to report.

    @classmethod
    def of(cls, value: Value, kind: str = "gauge") -> Self:
        if isinstance(value, _NO_NUMBERS):
            return cls(1, value)
        stats = cls(1, value, value, value, value, value * value)
        if kind == "angle":
            stats.sin_sum = math.sin(math.radians(value))
            stats.cos_sum = math.cos(math.radians(value))
        return stats

    def copy(self, extras: tuple[str, ...] = ()) -> Self:
        terms = self.count, self.last, self.sum, self.min, self.max, self.sum_squares, self.sin_sum, self.cos_sum
        return type(self)(*terms, extras or self.extras)  # Several times as fast as `replace`.

    def add_number(self, value: float) -> None:
        """As `absorb(Stats.of(value))` does for a number that is no angle, in a third of the time."""
        self.count += 1
        self.last = value
        if self.sum is not None:
            self.sum += value
        if value < self.min:
            self.min = value
        if value > self.max:
            self.max = value
        if self.sum_squares is not None:
            self.sum_squares += value * value
        self.sin_sum = self.cos_sum = None

    def absorb(self, later: "Stats") -> None:
        self.count += later.count
        self.last = later.last
        self.sum = _add(self.sum, later.sum)
        if later.min < self.min:
            self.min = later.min
        if later.max > self.max:
            self.max = later.max
        self.sum_squares = _add(self.sum_squares, later.sum_squares)
        if self.sin_sum is not None:
            self.sin_sum = _add(self.sin_sum, later.sin_sum)
            self.cos_sum = _add(self.cos_sum, later.cos_sum)

    def value(self, kind: str) -> Value:
        """The one value that stands for all the readings."""
        if self.sum is None or self.count == 1 or kind not in ("gauge", "angle"):
            return self.last
        if self.min == self.max:
            return self.min
        if self.sin_sum is None or self.cos_sum is None:
            return min(self.max, max(self.min, self.sum / self.count))  # Rounding must not carry it outside.
        mean = round(math.degrees(math.atan2(self.sin_sum, self.cos_sum)), 10)
        return mean if self.min < 0 else mean % 360  # A signed angle, such as longitude, stays signed.

    def to_dict(self) -> dict[str, Value]:
        if self.sum is None:
            return {"count": self.count, "last": self.last}
        terms = {"count": self.count, "sum": self.sum, "min": self.min, "max": self.max, "last": self.last}
        if self.sin_sum is not None and self.cos_sum is not None:
            terms.update(sin_sum=self.sin_sum, cos_sum=self.cos_sum)
        if self.extras and self.sum_squares is not None:
            terms["sum_squares"] = self.sum_squares
            mean_square = self.sum_squares / self.count
            if "stddev" in self.extras:
                variance = 0.0 if self.min == self.max else mean_square - (self.sum / self.count) ** 2
                terms["stddev"] = math.sqrt(max(0.0, variance))
            if "rms" in self.extras:
                terms["rms"] = math.sqrt(mean_square)
        return terms

    @classmethod
    def from_dict(cls, terms: dict[str, Any]) -> Self:
        return cls(
            terms["count"],
            terms["last"],
            terms.get("sum"),
            terms.get("min", 0.0),
            terms.get("max", 0.0),
            terms.get("sum_squares"),
            terms.get("sin_sum"),
            terms.get("cos_sum"),
            tuple(extra for extra in ("stddev", "rms") if extra in terms),
        )


def _add(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a + b
