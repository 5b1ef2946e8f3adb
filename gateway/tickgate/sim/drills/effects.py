"""What the faults of a drill are doing to each part, and how long the status may take to say so.

The delays are those of the table in docs/guide/health.md. Nothing here asks the gateway how it is.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tickgate.config.plan import OutputPlan, SourcePlan
from tickgate.kit.drivers import speaks_on_change
from tickgate.sim.drills.faults import Fault
from tickgate.sim.drills.sensing import Sensing
from tickgate.sim.drills.uplink_proxy import FaultyUplink

FRESH_S = 5.0
STALE_INTERVALS = 3
WARM_UP_S = 600.0
SINK_STALL_S = 30.0
CLOCK_WAIT_S = 60.0
DISK_STALL_S = 30.0
CLOCK_STEP_S = 10.0
CLOCK_SYNC_S = 900.0
OF_LATE_S = 300.0
READ_BACK_S = 10.0
TURN_S = 10.0

_SLOWEST_ANSWER_S = 60.0
_CHATTER_S = 30.0
_REFUSING = {"cut", "hang", "lose-acks", "reject", "fail"}

Active = Collection[tuple[Fault, float]]
"""The faults that are on one target, each with the time at which it began."""


class Effect(NamedTuple):
    what: str
    since: float
    delay_s: float


def on_source(plan: SourcePlan, every_s: float, sensing: Sensing, active: Active, is_alone: bool) -> Iterator[Effect]:
    """`every_s` is 0 for a device that talks unasked. One that `is_alone` shares no port."""
    began = {fault.action: at for fault, at in sorted(active, key=lambda each: -each[1])}
    silent_at = min(began.get("unplug", math.inf), began.get("hang", math.inf))
    first_s = STALE_INTERVALS * every_s + min(plan.timeout_s, _SLOWEST_ANSWER_S) if every_s else plan.timeout_s
    if "unplug" in began and not every_s and is_alone:
        yield Effect("its device was unplugged", began["unplug"], FRESH_S)
    if silent_at < math.inf:
        yield Effect("its device gave nothing", silent_at, max(FRESH_S, first_s) + (_CHATTER_S if every_s else 0.0))
    if sensing.is_warming:  # No value is owed meanwhile.
        return
    for name, times in sensing.spoilt.items():
        is_new = name not in sensing.arrivals or sensing.arrivals[name].usual_s is None
        if sensing.dead.get(name) == "kill" and is_new and len(times) == STALE_INTERVALS and sensing.is_owed(name):
            yield Effect(f'field "{name}" was nan', times[-1], max(FRESH_S, STALE_INTERVALS * every_s))
    is_all_mute = every_s and all(sensing.dead.get(name) == "mute" for name in sensing.arrivals)
    for name, arrivals in sensing.arrivals.items():
        is_struck = name in sensing.dead or silent_at < math.inf or "noise" in began
        has_pace = arrivals.count > 2 and plan.timeout_s < math.inf and not speaks_on_change(plan.driver)
        if is_struck and sensing.is_owed(name) and (every_s or has_pace):
            usual_s = arrivals.usual_s
            delay_s = max(FRESH_S, first_s if usual_s is None else STALE_INTERVALS * max(every_s, usual_s))
            since = max(min(arrivals.last_at, silent_at), min(began.values()) - delay_s, sensing.warming_at)
            since = since if is_all_mute or not every_s else max(since, sensing.muted_at)
            yield Effect(f'field "{name}" had no value', since, delay_s + (WARM_UP_S if is_all_mute else 0.0))


def on_output(plan: OutputPlan, is_read_back: bool, active: Active, misreported_at: float) -> Iterator[Effect]:
    """A device that cannot be read back shows no fault, unless its port goes."""
    delay_s = READ_BACK_S + TURN_S + 2 * plan.timeout_s
    for fault, at in active:
        if fault.action == "unplug" or (fault.action == "hang" and is_read_back):
            yield Effect("its device did not answer", at, delay_s)
    if is_read_back:
        yield Effect("its terminal was not as the status gave it", misreported_at, delay_s)


def on_sink(uplink: FaultyUplink, active: Active, awaits_clock: bool) -> Iterator[Effect]:
    patience_s = (CLOCK_WAIT_S if awaits_clock else SINK_STALL_S) + uplink.flush_interval_s
    if uplink.disk_faults() and uplink.disk_failed_at < math.inf:
        yield Effect("the disk failed its write", uplink.disk_failed_at, 0.0)
    for fault, at in active:
        if fault.action in ("cut", "hang", "lose-acks") and at <= uplink.failed_at < math.inf:
            yield Effect("its tries failed", uplink.failed_at, 0.0)
        if fault.action in _REFUSING and uplink.waiting_since < math.inf:
            yield Effect("its records did not get through", max(at, uplink.waiting_since), patience_s)
        if fault.action == "deny" and fault.field in uplink.denied_at:
            yield Effect(f'the topic of "{fault.field}" was denied', uplink.denied_at[fault.field], 0.0)


def on_disk(active: Active, failed_at: float, asked_at: float) -> Iterator[Effect]:
    """`failed_at` is of a write that the disk refused, and `asked_at` of a call that it has not answered."""
    for fault, at in active:
        if fault.action == "freeze":
            yield Effect("it did not answer", max(at, asked_at), DISK_STALL_S)
        elif at <= failed_at:
            yield Effect("it refused a write", failed_at, 0.0)


def on_clock(active: Active, changed_at: float, is_wrong: bool, was_right: bool) -> Iterator[Effect]:
    """A gateway that has never had the right time cannot know of a step, only that its clock has not synced."""
    if active and (is_wrong or not was_right):
        # Two steps may cancel out, and the clock then goes wrong when one of them ends.
        yield Effect("it was wrong", changed_at, CLOCK_STEP_S if was_right else CLOCK_SYNC_S)
