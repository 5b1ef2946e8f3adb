"""Which fields have passed a place, and when. It is fed by each record, so it only takes notes."""

import math
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from tickgate.core import Clock, Message
from tickgate.nodes._reporting import Sender
from tickgate.readings import Record, Value

if TYPE_CHECKING:
    from tickgate.nodes._inputs import Needs

MAX_SERIES = 512  # For one place. A hub has more, and its first ones stand for the rest.

_MAX_NAMES = 256
_INTERVALS, _FRESH_S = 3, 5.0
_PRUNE_EVERY_S, _GONE_S = 60.0, 3600.0


class Pace:
    __slots__ = ("at", "count", "first_at", "longest_gap_s", "value")

    def __init__(self, now: float) -> None:
        self.first_at = self.at = now
        self.count, self.longest_gap_s = 0, 0.0
        self.value: Value = 0.0

    def due_at(self) -> float:
        """When it counts as overdue. It takes a few arrivals to know a pace."""
        return self.at + max(_FRESH_S, _INTERVALS * self.longest_gap_s) if self.count >= _INTERVALS else math.inf

    def note(self, now: float) -> None:
        # The longest gap fades, so that one outage does not set the pace for good.
        self.longest_gap_s = max(now - self.at, self.longest_gap_s * 0.98)
        self.at = now
        self.count += 1


class Traffic:
    def __init__(self, clock: Clock) -> None:
        self.wanted: Collection[str] | None = None  # The fields to follow; None for all.
        self.records: dict[Sender, Pace] = {}
        self.fields: dict[Sender, dict[str, Pace]] = {}
        self.names: set[str] = set()  # Of every field that has come, from any sender.
        self._clock = clock
        self._series = 0
        self._pruned_at = -math.inf

    def note(self, record: Record) -> None:
        now, values = self._clock.monotonic(), record.values
        if not self.names.issuperset(values):
            is_full = len(self.names) >= _MAX_NAMES
            self.names.update(values.keys() & (self.wanted or ()) if is_full else values)
        sender = record.gateway, record.source, record.stream
        if (paces := self.fields.get(sender)) is None:
            if not self._make_room(now):
                return
            paces = self.fields[sender] = {}
            self.records[sender] = Pace(now)
        self.records[sender].note(now)
        for name in values if self.wanted is None else self.wanted:
            if name in values:
                if (pace := paces.get(name)) is None:
                    if not self._make_room(now):
                        continue
                    pace = paces[name] = Pace(now)
                pace.note(now)
                pace.value = values[name]

    def forget(self, is_gone: Callable[[Sender], bool]) -> None:
        for sender in [sender for sender in self.fields if is_gone(sender)]:
            self._series -= 1 + len(self.fields.pop(sender))
            del self.records[sender]

    def _make_room(self, now: float) -> bool:
        if self._series >= MAX_SERIES and now >= self._pruned_at + _PRUNE_EVERY_S:
            self._pruned_at = now
            self.forget(lambda sender: self.records[sender].at < now - _GONE_S)
        if self._series >= MAX_SERIES:
            return False
        self._series += 1
        return True


class Tap(Traffic):
    """An edge's `select`, which sees each record before it picks the edge's own fields."""

    def __init__(self, clock: Clock, selected: Collection[str] | None) -> None:
        super().__init__(clock)
        self.selected = selected
        self.needs: Needs | None = None

    def __call__(self, record: Record) -> Record | None:
        self.note(record)
        chosen = record if self.selected is None else record.select(self.selected)
        return None if chosen and self.needs and not self.needs.are_met(chosen) else chosen


class Results(Traffic):
    """A check of a node's output that changes nothing."""

    def __call__(self, port: str, msg: Message) -> Message:
        if isinstance(msg.payload, Record):
            self.note(msg.payload)
        return msg
