"""What a hub knows of one gateway, and the form in which that is saved."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, Self

from tickgate.service.fleet.pace import LATE_AFTER_GAPS, LEAST_SILENCE_S, Pace
from tickgate.service.fleet.report import Report

# The broker's word on its connection. "wrong" is an "offline" that later records belied.
Link = Literal["online", "offline", "stopped", "wrong", "unknown"]
GONE = ("offline", "stopped")

_LEAST_ONLINE_S = 300.0  # It is connected, and may have a deadband.
_UNPACED_S, _UNPACED_ONLINE_S = 2 * 3600.0, 26 * 3600.0


class Member:
    """Times that end in `_at` are monotonic. Those that end in `_from` are on the roster's clock."""

    __slots__ = (
        *("heard_at", "heard_ns", "lag_s", "link", "link_from", "pace", "quiet_from"),
        *("report", "report_at", "saved_at", "silent_at", "unwell_at"),
    )

    def __init__(self, now: float, listened_s: float) -> None:
        self.heard_at = self.saved_at = self.report_at = now
        self.heard_ns: int | None = None  # Only until it is heard in this run.
        self.quiet_from = self.link_from = listened_s
        self.link: Link = "unknown"
        self.pace, self.report = Pace(listened_s), Report()
        self.lag_s: float | None = None  # How far a recent record's time was behind the hub's clock.
        self.silent_at: float | None = None
        self.unwell_at: float | None = None

    def age_s(self, now: float, now_ns: int) -> float:
        """The hub's own clock may have been wrong when it started."""
        return max(now - self.heard_at, 0.0 if self.heard_ns is None else (now_ns - self.heard_ns) / 1e9)

    def take_notes(self, notes: Mapping[str, Any], now: float) -> None:
        if self.report.is_live:
            self.report_at = self.heard_at
        self.report.take_notes(notes, is_online=self.link == "online")
        self.note_problems(now)

    def note_problems(self, now: float) -> None:
        if not self.report.problems or self.unwell_at is None:
            self.unwell_at = now if self.report.problems else None

    def silent_from(self, *, is_shared: bool) -> float:
        """In a group, another hub may be getting all its records, so a gap proves little."""
        usual_s, is_online = self.pace.usual_s, self.link == "online"
        if is_online and is_shared:
            return float("inf")
        if usual_s is None or is_shared:
            least_s = _UNPACED_ONLINE_S if is_online else _UNPACED_S
        else:
            least_s = _LEAST_ONLINE_S if is_online else LEAST_SILENCE_S
        late_from = self.quiet_from + max(least_s, LATE_AFTER_GAPS * (usual_s or 0.0))
        if self.link in GONE:
            return min(late_from, max(self.link_from, self.quiet_from) + LEAST_SILENCE_S)
        return late_from

    def pack(self, now: float, now_ns: int, listened_s: float) -> dict[str, Any]:
        age_s = self.age_s(now, now_ns)
        return {
            "heard_ns": now_ns - round(age_s * 1e9),
            "quiet_s": listened_s - self.quiet_from,
            "silent_after_s": None if self.silent_at is None else self.silent_at - self.heard_at,
            "report_before_s": self.heard_at - self.report_at,
            "usual_s": self.pace.usual_s,
            "link": self.link,
            "report": asdict(self.report),
        }

    @classmethod
    def unpack(cls, saved: dict[str, Any], now: float, now_ns: int, listened_s: float) -> Self:
        heard_at = now - max(saved["quiet_s"], (now_ns - saved["heard_ns"]) / 1e9)
        member = cls(heard_at, listened_s - saved["quiet_s"])
        member.heard_ns, member.link, member.link_from = saved["heard_ns"], saved["link"], listened_s
        member.pace.usual_s, member.report = saved["usual_s"], Report(**saved["report"])
        member.report_at = heard_at - saved["report_before_s"]
        if saved["silent_after_s"] is not None:
            member.silent_at = min(now, heard_at + saved["silent_after_s"])
        member.unwell_at = now if member.report.problems else None
        return member
