"""What a graph file says of an output. A setting here is the load's: True is on, whatever `active` is."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tickgate.kit import Setting
from tickgate.nodes._inputs import Names
from tickgate.readings.expressions import Expression


@dataclass(frozen=True)
class Limits:
    safe: Setting = False
    min_on_s: float = 0.0
    min_off_s: float = 0.0
    max_on_s: float = math.inf
    override_s: float = 3600.0
    low: float = -math.inf
    high: float = math.inf

    @property
    def takes_number(self) -> bool:
        return not isinstance(self.safe, bool)

    @property
    def off(self) -> Setting:
        """A number counts as on while it is not at its safe value."""
        return self.safe if self.takes_number else False

    def admit(self, setting: Setting, nearest: Callable[[float], float]) -> Setting:
        """What a command's setting means here. Raises ValueError."""
        if not self.takes_number:
            if setting not in (0, 1):
                raise ValueError("it is a switch, so it takes on, off or auto")
            return bool(setting)
        if setting is False or (setting is not True and setting == self.safe):
            return self.safe
        if setting is True or not math.isfinite(setting):
            raise ValueError("it takes a number, off or auto")
        if not self.low <= setting <= self.high:
            side, limit = ("below its `min`", self.low) if setting < self.low else ("above its `max`", self.high)
            raise ValueError(f"{setting:g} is {side} of {limit:g}")
        return float(nearest(setting))


@dataclass(frozen=True)
class Rules:
    expressions: Mapping[str, Expression] = field(default_factory=dict)  # By key, such as "on_when".
    names: Names = field(default_factory=lambda: Names({}, {}))


def spell(setting: Setting) -> str:
    return ("on" if setting else "off") if isinstance(setting, bool) else f"{setting:g}"
