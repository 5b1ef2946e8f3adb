"""The gateways that one fleet source has heard.

Invariants:
- Silence is measured in `listened_s`, a clock that runs only while the hub could hear. So no gateway is blamed for the
  hub's own outage, and no gateway's clock has a say.
- A gateway joins with its first record, and leaves only when it is forgotten. One whose problems keep it from sending
  any is listed for as long as those last.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from tickgate.config.sections.mqtt_feed import MqttFeed
from tickgate.core import Clock
from tickgate.nodes.stateful import SavedInParts, Saving
from tickgate.readings import Record
from tickgate.readings.fields import MAX_TEXT_CHARS
from tickgate.readings.left_out import LeftOut
from tickgate.service.fleet.member import GONE, Link, Member
from tickgate.service.fleet.pace import LEAST_SILENCE_S
from tickgate.service.fleet.report import is_report

_SAVE_EVERY_S = 600.0  # Of a gateway of which nothing changes but when it was heard.


class Roster(SavedInParts):
    """It is no part of the graph, and is a node only so that checkpoints save it."""

    _state_name = "FleetRoster"
    _joins = True

    def __init__(self, source: str, options: MqttFeed, clock: Clock) -> None:
        super().__init__(source)
        self.members: dict[str, Member] = {}
        self.options, self.clock = options, clock
        self.listened_s = 0.0
        self.heard_at: float | None = None  # Of the last record, from any gateway.
        self.is_listening = False
        self.has_news = False  # That a crash should not lose.
        self.turned_away = LeftOut()
        self.returned: list[str] = []  # Silent gateways that have been heard, for the log.
        self._strangers: dict[str, tuple[Link, Mapping[str, Any]]] = {}  # A status comes before the first record.
        self._unsaved: set[str] = set()

    def hear(self, record: Record, now: float) -> None:
        """For every record, so the usual case does next to nothing."""
        self.heard_at = now
        member = self.members.get(record.gateway) or self._enrol(record.gateway, now)
        if member is None:
            return
        member.heard_at = now
        if member.pace.at != self.listened_s or member.pace.usual_s is None or member.heard_ns is not None:
            self._note_heard(member, record, now)
        if record.source == member.report.source or ("healthy" in record.values and is_report(record)):
            self._note_report(member, record, now)

    def hear_status(self, name: str, link: Link, notes: Mapping[str, Any], *, is_replayed: bool, is_ours: bool) -> None:
        """`is_ours` if its records would come here."""
        if (member := self.members.get(name)) is None:
            if len(name) <= MAX_TEXT_CHARS:
                self._strangers[name] = link, notes
                if is_ours and notes.get("problems"):
                    self._enrol(name, self.clock.monotonic())
            if len(self._strangers) > self.options.max_gateways:
                del self._strangers[next(iter(self._strangers))]
        elif not (is_replayed and link in GONE and member.link == "wrong"):
            if member.link != link:
                member.link, member.link_from = link, self.listened_s
            member.take_notes(notes, self.clock.monotonic())
            self._unsaved.add(name)
            if member.lag_s is None and member.heard_ns is None and notes.get("problems") == 0:
                self.forget([name])

    def doubt_statuses(self) -> None:
        """A new connection is told them again, unless the broker has lost them."""
        self._strangers.clear()
        for member in self.members.values():
            if member.link == "online":
                member.link = "unknown"
                member.take_notes({}, self.clock.monotonic())

    def overdue(self) -> list[str]:
        """Those that should be marked as silent."""
        fixed_s, is_shared = self.options.silent_after, self.options.group is not None
        wait_s = math.inf if fixed_s is False else fixed_s
        return [
            name
            for name, member in self.members.items()
            if member.silent_at is None
            and self.listened_s
            >= (member.silent_from(is_shared=is_shared) if wait_s is None else member.quiet_from + wait_s)
        ]

    def mark_silent(self, names: Iterable[str]) -> None:
        for name in names:
            self.members[name].silent_at = self.clock.monotonic()
            self._note_news(name)

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            member = self.members.pop(name)
            if member.link == "online":
                notes = asdict(member.report) if member.report.is_live else {"version": member.report.version}
                self._strangers[name] = member.link, notes
            self._note_news(name)

    def _enrol(self, name: str, now: float) -> Member | None:
        if len(self.members) >= self.options.max_gateways:
            self.turned_away.note(name, 1, now)
            return None
        member = self.members[name] = Member(now, self.listened_s)
        member.link, notes = self._strangers.pop(name, ("unknown", {}))
        member.take_notes(notes, now)
        self._note_news(name)
        return member

    def _note_heard(self, member: Member, record: Record, now: float) -> None:
        name, pace, was_paced = record.gateway, member.pace, member.pace.usual_s is not None
        member.quiet_from, member.heard_ns = self.listened_s, None
        member.lag_s = (self.clock.time_ns() - record.time_ns) / 1e9
        if member.link in GONE and self.listened_s > member.link_from + LEAST_SILENCE_S:
            member.link = "wrong"
        if member.silent_at is not None:
            member.silent_at = None
            self.returned.append(name)
            self._note_news(name)
        if not record.is_event:  # Events have no pace.
            if member.link == "online" and member.link_from > pace.at:  # The gap was an outage.
                pace.at = self.listened_s
            pace.note(record, self.listened_s)
        if now > member.saved_at + _SAVE_EVERY_S or was_paced != (pace.usual_s is not None):
            self._unsaved.add(name)

    def _note_report(self, member: Member, record: Record, now: float) -> None:
        report = member.report
        if report.is_older_than(record, now - member.report_at, self.clock.time_ns()):
            before = report.version, report.problems
            report.take(record)
            member.report_at = now
            member.note_problems(now)
            if before != (report.version, report.problems):
                self._unsaved.add(record.gateway)

    def _note_news(self, name: str) -> None:
        self._unsaved.add(name)
        self.has_news = True

    def saving(self, checkpoint_every_s: float) -> Saving:
        return Saving.ALONGSIDE

    def save_state(self) -> Any:
        now, now_ns = self.clock.monotonic(), self.clock.time_ns()
        parts: dict[str, Any] = dict.fromkeys([*self._unsaved, *(self.members if self.will_be_restored else ())])
        for name in parts:
            if member := self.members.get(name):
                parts[name], member.saved_at = member.pack(now, now_ns, self.listened_s), now
        self._unsaved, self.has_news = set(), False
        return parts

    def restore_state(self, state: Any) -> None:
        """What it has heard or forgotten meanwhile is newer."""
        now, now_ns = self.clock.monotonic(), self.clock.time_ns()
        for name in state.keys() - self.members.keys() - self._unsaved:
            member = self.members[name] = Member.unpack(state[name], now, now_ns, self.listened_s)
            if (wait_s := self.options.silent_after) is False or member.age_s(now, now_ns) < (wait_s or 0.0):
                member.silent_at = None  # The graph file has become more patient.

    def _join_state(self, state: Any) -> None:
        self.restore_state(state)

    def _may_hold_readings(self) -> bool:
        return False
