"""What simulated devices share. Drivers never use it, so that the two cannot share a mistake."""

from tickgate.kit.models import World

_TIMER_SLACK_S = 1e-5  # A timer may fire one clock step early, and a sum of seconds is rounded.


def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def counts(value: float, bits: int) -> int:
    """The nearest code of an unsigned converter, which saturates at both ends."""
    return round(clamp(value, 0, (1 << bits) - 1))


def reached(world: World, deadline_s: float) -> bool:
    return world.now() + _TIMER_SLACK_S >= deadline_s


def air_temperature(world: World) -> float:
    return world.level("temperature", 21.0, 3.0, 0.02)


def air_humidity(world: World) -> float:
    # The swing is negative because air is driest when it is warmest.
    return clamp(world.level("humidity", 48.0, -8.0, 0.1), 0.0, 100.0)
