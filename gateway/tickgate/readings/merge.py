"""Combining records of one key, field by field, so that a partial frame erases nothing."""

from collections.abc import Sequence
from dataclasses import replace

from tickgate.readings.fields import MAX_RECORD_FIELDS
from tickgate.readings.left_out import report_left_out
from tickgate.readings.record import Record, new_id
from tickgate.readings.stats import Stats
from tickgate.readings.timekeeper import STEP_NS


class Summary:
    """The running merge of one key's records. Its size depends on the fields, which are capped, not on the records."""

    __slots__ = ("_kinds", "_last", "_start_ns", "_stats", "_time_uncertain", "records")

    def __init__(self, first: Record) -> None:
        self.records = 0
        self._start_ns, self._last = first.time_ns, first
        self._stats: dict[str, Stats] = {}
        self._kinds: dict[str, str] = {}
        self._time_uncertain = False
        self.add(first)

    def add(self, record: Record) -> None:
        """As the last. If it is dated before the others, or by another clock, no one span is sure to hold them all."""
        last, self._last = self._last, record
        self._time_uncertain |= last.time_ns - record.time_ns > STEP_NS or last.boot != record.boot
        self._absorb(record, is_last=True)

    def add_by_time(self, record: Record) -> None:
        """For records of one window, which may come in any order. The newest stays the last, where that is known."""
        last = self._last
        is_doubtful = record.time_uncertain or last.time_uncertain or record.boot != last.boot
        if is_last := record.time_ns >= last.time_ns or is_doubtful:
            self._last = record
        self._absorb(record, is_last)

    def _absorb(self, record: Record, is_last: bool) -> None:
        self.records += 1
        self._time_uncertain |= record.time_uncertain
        start_ns = record.time_ns if record.start_ns is None else record.start_ns
        if start_ns < self._start_ns:
            self._start_ns = start_ns
        is_plain = is_last and not record.stats
        for name, value in record.values.items():
            held = self._stats.get(name)
            if held and is_plain and (type(value) is float or type(value) is int) and name not in record.kinds:
                held.add_number(value)
                continue
            given, kind = record.stats.get(name) if record.stats else None, record.kinds.get(name)
            stats = given or Stats.of(value, kind or "gauge")
            if held:
                newest = stats.last if is_last else held.last
                held.absorb(stats)
                held.last = newest
            elif len(self._stats) < max(MAX_RECORD_FIELDS, len(record.values)):
                self._stats[name] = stats.copy() if given else stats
            else:
                report_left_out(record, name, stats.count)
                continue
            if kind:
                self._kinds[name] = kind

    @classmethod
    def of(cls, parts: Sequence["Summary"]) -> "Summary":
        """The merge of one or more, which stay as they are."""
        if len(parts) == 1:
            return parts[0]
        whole = cls(parts[0].to_record())
        for part in parts[1:]:
            whole.records += part.records
            whole._time_uncertain |= part._time_uncertain or part._last.boot != whole._last.boot
            whole._last = part._last
            for name, stats in part._stats.items():
                if name in whole._stats:
                    whole._stats[name].absorb(stats)
                elif len(whole._stats) < max(MAX_RECORD_FIELDS, len(part._stats)):
                    whole._stats[name] = stats.copy()
                else:
                    report_left_out(part._last, name, stats.count)
            whole._kinds.update({name: kind for name, kind in part._kinds.items() if name in whole._stats})
        return whole

    def has_room_for(self, record: Record) -> bool:
        room = MAX_RECORD_FIELDS - len(self._stats)
        return len(record.values) <= room or len(record.values.keys() - self._stats.keys()) <= room

    @property
    def source(self) -> str:
        return self._last.source

    def total_count(self) -> int:
        """How many readings it stands for, over all its fields."""
        return sum(stats.count for stats in self._stats.values())

    def count(self, name: str) -> int:
        return self._stats[name].count

    def to_record(self, extras: tuple[str, ...] = ()) -> Record:
        """A new record that spans the readings. `extras` may ask for "stddev" and "rms"."""
        stats = {name: terms.copy(extras) for name, terms in self._stats.items()}
        return replace(
            self._last,
            id=new_id(),
            start_ns=self._start_ns,
            values={name: terms.value(self._kinds.get(name, "gauge")) for name, terms in stats.items()},
            kinds=dict(self._kinds),
            stats=stats,
            time_uncertain=self._time_uncertain,
        )


def coalesce_records(older: Record, newer: Record) -> Record:
    """One record that counts every reading of both."""
    summary = Summary(older)
    summary.add(newer)
    return summary.to_record()


def replace_record(older: Record, newer: Record) -> Record:
    """The newer record, with the fields that only the older one has."""
    names = [name for name in older.values if name not in newer.values]
    if (excess := min(len(names), len(names) + len(newer.values) - MAX_RECORD_FIELDS)) > 0:
        for name in names[:excess]:  # Those that have gone longest without a reading.
            report_left_out(older, name, older.stats[name].count if older.stats and name in older.stats else 1)
        del names[:excess]
    kept = older.select(set(names))
    if kept is None:
        return newer
    return replace(
        newer,
        id=new_id(),
        values=kept.values | newer.values,
        kinds={name: kept.kinds[name] for name in names if name in kept.kinds} | dict(newer.kinds),
        stats=(kept.stats or {}) | (newer.stats or {}) or None,
        time_uncertain=older.time_uncertain or newer.time_uncertain or older.time_ns - newer.time_ns > STEP_NS,
    )
