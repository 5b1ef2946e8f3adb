"""One house with solar panels, as its simulated meters and inverter all see it.

Everything follows from the time, so the devices agree with each other, and no counter falls after a power cut.
"""

from datetime import datetime
from itertools import accumulate

from tickgate.kit.models import World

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
WATER_M3_PER_WH = 1 / (1163 * 21)  # What the heating pumps round, if the water comes back 21 K cooler.

_SHARES = {1: 0.5, 2: 0.3, 3: 0.2}  # Of each phase.
_CHEAP_SHARE = 0.3  # What the first tariff's register counts.


def electricity(world: World) -> dict[str, float]:
    """What the meter at the house's connection measures, by the fields' names."""
    level, utc = world.level, world.utc()
    power = level("power", IMPORT.rate(utc) - EXPORT.rate(utc), noise=10.0)
    typical = {"power_import": max(power, 0.0), "power_export": max(-power, 0.0), "power_magnitude": abs(power)}
    for name, total in (("energy_import", IMPORT.total(utc)), ("energy_export", EXPORT.total(utc))):
        typical |= {name: total, f"{name}_t1": total * _CHEAP_SHARE, f"{name}_t2": total * (1 - _CHEAP_SHARE)}
    for phase, share in _SHARES.items():
        typical |= {f"power_l{phase}": power * share, f"current_l{phase}": abs(power) * share / 230}
        typical[f"voltage_l{phase}"] = 230 - power * share / 1000
    typical |= {"maximum_demand": max(_USE), "frequency": 50.0}
    return {name: level(name, value) for name, value in typical.items()} | {"power": power}
