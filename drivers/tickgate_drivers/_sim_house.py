"""One house with solar panels, as its simulated meters and inverter all see it.

Everything follows from the time, so the devices agree with each other, and no counter falls after a power cut.
"""

from datetime import datetime
from itertools import accumulate

_INSTALLED_S = 1_672_531_200  # The start of 2023.


class Flow:
    """A rate that is the same each day, and runs in a straight line from each hour of UTC to the next."""

    def __init__(self, *hourly: float) -> None:
        self._hourly = (*hourly, hourly[0])
        self._since_midnight = (0.0, *accumulate(sum(self._hourly[hour : hour + 2]) / 2 for hour in range(24)))

    def rate(self, utc: datetime) -> float:
        hour, part = divmod(utc.timestamp() / 3600 % 24, 1)
        start, end = self._hourly[int(hour) : int(hour) + 2]
        return start + (end - start) * part

    def total(self, utc: datetime) -> float:
        """Since it was installed, in the rate's unit times hours."""
        days, hours = divmod(max(0.0, utc.timestamp() - _INSTALLED_S) / 3600, 24)
        this_hour = hours % 1 * (self._hourly[int(hours)] + self.rate(utc)) / 2
        return days * self._since_midnight[24] + self._since_midnight[int(hours)] + this_hour if days + hours else 0.0


# In W. The two are equal at 08:00 and 16:00, so that no hour has both import and export.
_SOLAR = (*[0] * 8, 450, 1400, 2400, 3000, 3200, 2900, 2200, 1200, 400, *[0] * 7)
_USE = (*[180] * 5, 350, 800, 600, 450, 350, 350, 700, 600, 400, 350, 350, 400, 1100, 1400, 900, 700, 550, 400, 240)

SOLAR = Flow(*_SOLAR)
IMPORT = Flow(*(max(use - solar, 0) for use, solar in zip(_USE, _SOLAR, strict=True)))
EXPORT = Flow(*(max(solar - use, 0) for use, solar in zip(_USE, _SOLAR, strict=True)))
HEAT = Flow(*[900] * 5, 3500, 4200, 3600, 2600, *[1500] * 7, 2400, *[3200] * 4, 2400, 1200, 900)
