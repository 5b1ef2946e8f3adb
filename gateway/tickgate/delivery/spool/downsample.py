"""Merging records into coarser windows. Every reading stays in the count, sum, min and max of its series."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from tickgate.readings import Record, Summary
from tickgate.readings.record import placed_at

_DAY_S = 86400
_WIDTHS_S = [0.01, 0.1, 1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600]
_WIDTHS_NS = [round(s * 1e9) for s in (*_WIDTHS_S, *(_DAY_S * 2**n for n in range(12)), _DAY_S * 2**20)]
MERGED_COST = 4  # A record with statistics takes about as much room as this many without.


def downsample(records: Sequence[Record], shrink: int) -> list[Record] | None:
    """In the narrowest clock-aligned windows that take `shrink` times less room, or None if none do."""
    marks = _marks(records)
    most = sum(MERGED_COST if record.stats else 1 for record in records) / shrink / MERGED_COST
    at = bisect_left(_WIDTHS_NS, True, key=lambda width_ns: _count_windows(marks, width_ns) <= most)
    return _merge(records, _windows(marks, _WIDTHS_NS[at])) if at < len(_WIDTHS_NS) else None


def collapse(records: Sequence[Record]) -> list[Record]:
    """As few records as these can be."""
    return _merge(records, _windows(_marks(records), _WIDTHS_NS[-1]))


def _marks(records: Sequence[Record]) -> list[tuple[int, int]]:
    """For each record, a number that those it may merge with share, and its time."""
    numbers: dict[object, int] = {}
    marks = []
    for r in records:
        tags = r.tags and tuple(r.tags.items())
        kin = r.id if r.is_event else (r.gateway, r.source, r.stream, r.time_uncertain, r.boot, r.simulated, tags)
        marks.append((numbers.setdefault(kin, len(numbers)), max(0, placed_at(r))))
    return marks


def _count_windows(marks: Sequence[tuple[int, int]], width_ns: int) -> int:
    return len({(kin, time_ns // width_ns) for kin, time_ns in marks})


def _windows(marks: Sequence[tuple[int, int]], width_ns: int) -> list[list[int]]:
    """The places of the records in each window."""
    windows: dict[tuple[int, int], list[int]] = {}
    for place, (kin, time_ns) in enumerate(marks):
        windows.setdefault((kin, time_ns // width_ns), []).append(place)
    return list(windows.values())


def _merge(records: Sequence[Record], windows: list[list[int]]) -> list[Record]:
    return [
        record
        for places in sorted(windows, key=lambda places: places[-1])
        for record in _merge_window([records[place] for place in places])
    ]


def _merge_window(records: list[Record]) -> Iterator[Record]:
    """One record, or more if one cannot hold all their names."""
    if len(records) == 1:
        yield records[0]
        return
    summary = Summary(records[0])
    for record in records[1:]:
        if summary.has_room_for(record):
            summary.add_by_time(record)
        else:
            yield summary.to_record()
            summary = Summary(record)
    yield summary.to_record()
