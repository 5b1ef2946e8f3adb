"""How long one gateway usually goes between records. Times are on the roster's clock."""

from tickgate.readings import Record

LATE_AFTER_GAPS = 3
LEAST_SILENCE_S = 30.0  # A restart, or a short break in the network, takes less.

_LONGEST_FIRST_GAP_S = 2 * 86400.0
_MAX_FIRST_SERIES = 16
_SHRINKS_BY = 0.25  # Of the time that passes, so a backlog's burst teaches nothing.


class Pace:
    __slots__ = ("_first_ns", "_late_s", "_late_until", "_longest_s", "at", "usual_s")

    def __init__(self, now: float) -> None:
        self.usual_s: float | None = None
        self.at = now  # Of the last record.
        self._first_ns: dict[int, int] = {}
        self._longest_s = self._late_s = self._late_until = 0.0

    def note(self, record: Record, now: float) -> None:
        gap_s, self.at = now - self.at, now
        if self.usual_s is None:
            self._begin(record, gap_s)
        elif gap_s <= max(LEAST_SILENCE_S, LATE_AFTER_GAPS * self.usual_s):
            self.usual_s = max(gap_s, self.usual_s - gap_s * _SHRINKS_BY)
        else:  # One long gap is an outage. Another soon after it is a new pace.
            if now - gap_s < self._late_until:
                self.usual_s = max(self.usual_s, min(gap_s, self._late_s))
            self._late_s, self._late_until = gap_s, now + LATE_AFTER_GAPS * gap_s

    def _begin(self, record: Record, gap_s: float) -> None:
        """One round of several sources, or a backlog, comes far faster than the pace. So wait for a source's second
        record, and believe the records' own times too."""
        self._longest_s, series = max(self._longest_s, gap_s), hash((record.source, record.stream))
        apart_s = abs(record.time_ns - self._first_ns.get(series, record.time_ns)) / 1e9
        if 0 < apart_s <= _LONGEST_FIRST_GAP_S:  # Any further, and its clock has stepped.
            self.usual_s = max(self._longest_s, apart_s)
            self._first_ns.clear()
        elif apart_s or len(self._first_ns) < _MAX_FIRST_SERIES:
            self._first_ns[series] = record.time_ns
