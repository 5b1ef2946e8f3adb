"""A source as a Sparkplug device: its metrics, and what the host has been told of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tickgate.net.mqtt.messages import bare
from tickgate.net.mqtt.topics import escape
from tickgate.readings import Value
from tickgate.uplinks.sparkplug.payload import STRING, Metric, datatype_of

Place = tuple[str | None, str]
"""A stream and a field."""


class Now(NamedTuple):
    ms: int  # By the calendar.
    s: float  # Monotonic.


def metric_name(stream: str | None, name: str) -> str:
    return f"{escape(stream)}/{escape(name)}" if stream else escape(name)


@dataclass(slots=True)
class Series:
    """One metric, and its newest value."""

    name: str
    place: Place | None  # None for a source's tag.
    datatype: str
    unit: str
    value: Value | None = None
    time_ms: int = 0
    is_current: bool = False  # The host has the value, or its next birth will give it, as that of the present.
    is_inferred: bool = False  # The value is an alarm's state, and its time only that of the look.
    is_checked: bool = False  # The graph is known to have a way to bring it.

    def fit(self, value: Value) -> bool:
        """Whether its type had to change. One that has had two is text from then on, so that it cannot flap."""
        datatype, before = datatype_of(value), self.datatype
        if datatype != before:
            self.datatype = datatype if self.value is None else STRING
        if self.value is None:
            self.value = value
        return self.datatype != before

    def cast(self, value: Value) -> Value:
        return bare(value).decode() if self.datatype == STRING else value

    def now(self, now_ms: int) -> Metric:
        if self.is_current and self.value is not None:
            return Metric(self.name, self.time_ms, self.datatype, self.cast(self.value))
        return Metric(self.name, now_ms, self.datatype, None)

    def at_birth(self, now_ms: int) -> Metric:
        unit = [("engUnit", self.unit)] if self.unit else []
        return self.now(now_ms)._replace(properties=[*unit, ("readOnly", True)])


class Device:
    def __init__(self, gateway: str, source: str, is_own: bool) -> None:
        self.gateway, self.source, self.is_own = gateway, source, is_own
        self.id = ":".join(escape(name).replace(":", "%3A") for name in ([source] if is_own else [gateway, source]))
        self.series: dict[str, Series] = {}
        self.is_alive = False  # To the host.
        self.born_at: Now | None = None
        self.has_changed = False  # Its metrics are no longer those of its birth.
        self.needs_review = True  # Only for another gateway's: a hub has too many to look at them all each second.
        self.sent_at = self.backlog_sent_at = -math.inf

    def birth(self, now: Now) -> list[Metric]:
        self.is_alive, self.has_changed, self.born_at = True, False, now
        return in_order([each.at_birth(now.ms) for each in self.series.values()])

    def forget_the_present(self) -> None:
        self.needs_review = True
        for each in self.series.values():
            each.is_current = each.is_current and each.place is None

    def prune(self, can_come: Callable[[Place], bool]) -> None:
        """Drop the metrics that the graph can no longer bring."""
        for each in [each for each in self.series.values() if not each.is_checked]:
            each.is_checked = True
            if each.place and not can_come(each.place):
                del self.series[each.name]
                self.has_changed = True
        if self.has_changed and not any(each.place for each in self.series.values()):
            self.series.clear()


def in_order(metrics: list[Metric]) -> list[Metric]:
    return sorted(metrics, key=lambda metric: metric.timestamp)
