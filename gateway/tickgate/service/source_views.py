"""A source or an output, as the uplinks see it."""

import math
from contextlib import suppress

from tickgate.config.plan import OutputPlan, SourcePlan
from tickgate.core import Clock
from tickgate.devices.sources.source import Source
from tickgate.kit.receivers import ReceiverView
from tickgate.kit.uplinks import SourceView


def view_of(plan: SourcePlan, source: Source, clock: Clock) -> SourceView:
    def is_up() -> bool:
        return source.health.state == "up" and not source.is_stale(clock.monotonic())

    def of_sensor(name: str) -> SourceView:
        def is_heard() -> bool:
            sensor = source.sensors.by_name.get(name) if source.sensors else None
            return sensor is not None and source.health.state == "up" and not sensor.is_stale(clock.monotonic())

        return SourceView(driver=plan.driver_name, is_up=is_heard, every_s=plan.every_s)

    view = SourceView(driver=plan.driver_name, is_up=is_up, every_s=plan.every_s, _tags=plan.tags)
    if isinstance(plan, OutputPlan):
        from tickgate.kit.output_view import OutputView

        numbers = _numbers_of(plan) if plan.limits.takes_number else None
        return OutputView(**vars(view), remote=[*plan.remote], is_simulated=source.settings.simulated, numbers=numbers)
    return ReceiverView(**vars(view), of_sensor=of_sensor) if plan.is_split else view


def _numbers_of(plan: OutputPlan) -> tuple[float, float, float]:
    """Its safe value may lie outside `min` to `max`. The step is the finest of which the device can hold a multiple."""
    limits, finest = plan.limits, 1.0
    for step in 0.1, 0.01, 0.001:
        with suppress(Exception):  # A driver's `nearest` can fail in any way.
            finest = step if math.isclose(plan.driver.nearest(limits.safe + step), limits.safe + step) else finest
    return min(limits.low, limits.safe), max(limits.high, limits.safe), finest
