"""Merging a spool that has thousands of series, a little with each commit.

Two records of one series then lie far apart, so a merge has to cover megabytes. Done at once, that would keep the disk
from all other work for a minute, and every record in memory. So the records are sorted into compressed buckets by
series, and the buckets are merged one by one.

Invariants:
- Each step reads one row or merges one slice. A commit takes steps in proportion to the bytes that it adds.
- Only the last step writes, and only if every row is still as it was read. So a merge can be abandoned at any time.
- Each series keeps its order.
"""

import json
import math
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence

from tickgate.delivery.spool.downsample import MERGED_COST, collapse, downsample
from tickgate.delivery.spool.limits import CHUNK_RECORDS_AT_ONCE, ROW_CHARS, ROW_RECORDS, WIDE_CHUNK_BYTES
from tickgate.delivery.store.database import LaneKey, Row, Store, compress, parse, row_size
from tickgate.readings.timekeeper import Timekeeper

_PACE = 8  # Bytes of work for each byte added. It doubles while the spool is over its cap.
_WIDE_CHUNK_RECORDS = 400_000
_MOST_SERIES = 50_000  # More than this are not counted, and get the widest chunk.
_WANTED, _LEAST = 12, 8  # Records of each series in a chunk. With fewer, their summaries save too little.
_BUCKETS = 256
_SORTING_CHARS = 1_500_000
_SLICE_CHARS = 3 * ROW_CHARS

_Steps = Generator[int, None, None]  # Each gives the bytes that it worked through.


class _Overtaken(Exception):
    """A row was sent, changed or dropped after it was chosen."""


class WideMerge:
    """One lane's merges. It is kept between transactions, and used only within one."""

    def __init__(self, store: Store, key: LaneKey, times: Timekeeper) -> None:
        self.has_many_series = False  # Too many for a merge within one transaction.
        self.was_overtaken = False
        self.has_given_up = False  # The last merge found that the series are too many for the spool.
        self._store, self.key, self._times = store, key, times
        self._steps: _Steps | None = None
        self._credit = 0.0
        self._merged = 0
        self._goes_widest = False
        self._left_to_sender = 0  # Bytes at the old end that would be sent before a merge could end.

    @property
    def is_running(self) -> bool:
        return self._steps is not None

    def insist(self, start: Callable[[], int]) -> None:
        """Nothing else can make room, however few the series seemed."""
        self._goes_widest |= not self.has_many_series
        self.has_many_series, self._credit = True, 0.0
        self._steps = self._run(start)

    def advance(self, added_bytes: int, is_over: bool, start: Callable[[], int]) -> int:
        """`start` gives the id of the row that is most due. Returns how many records fewer the lane now has."""
        self._credit += added_bytes * _PACE * (1 + is_over)
        self._merged = 0
        if self._credit > 0:
            steps, self._steps = self._steps or self._run(start), None  # A fault of the disk ends it too.
            for cost in steps:
                self._credit -= cost
                if self._credit <= 0:
                    self._steps = steps
                    break
            self._credit = min(self._credit, 0.0)
        return self._merged

    def _run(self, start: Callable[[], int]) -> _Steps:
        began_with = self._unsent()
        try:
            series = math.inf if self._goes_widest else (yield from self._count_series(began_with))
            self.has_many_series, self.was_overtaken = series * _WANTED > CHUNK_RECORDS_AT_ONCE, False
            if not self.has_many_series:
                self._rest()
                return
            chunk = self._choose(began_with, start(), series)
            buckets = yield from self._sort(chunk)
            parts = yield from self._merge(buckets)
            has_worked = self._swap(chunk, parts)
            self.has_given_up, self._goes_widest = not has_worked and self._goes_widest, not has_worked
            if self.has_given_up:
                self._rest()
        except _Overtaken:
            self.was_overtaken = True
        oldest = min((row.id for row in self._unsent()), default=0)
        self._left_to_sender = 2 * sum(row.size for row in began_with if row.id < oldest)

    def _rest(self) -> None:
        """Until much of what the lane holds is new."""
        self._credit = -_PACE * self._store.used(self.key).bytes / 2

    def _unsent(self) -> list[Row]:
        """Without the newest, if they are small: those are yet to be packed together."""
        with self._store.rows(self.key) as rows:
            unsent = [row for row in rows if not row.sent]
        while unsent and unsent[-1].is_loose:
            unsent.pop()
        return unsent

    def _read(self, row: Row) -> list[str]:
        self._check(row)
        return self._store.read(row.id)

    def _check(self, row: Row) -> None:
        with self._store.rows(self.key, from_id=row.id) as rows:
            if next(rows, None) != row:
                raise _Overtaken

    def _count_series(self, rows: Sequence[Row]) -> Generator[int, None, float]:
        """From the newest row back, until most records are of series already seen."""
        seen: set[int] = set()
        records = 0
        for row in reversed(rows):
            seen.update(_series_of(self._read(row)))
            records += row.records
            yield row.size
            if len(seen) > _MOST_SERIES:
                return math.inf
            if records >= max(CHUNK_RECORDS_AT_ONCE / 2, 1.5 * len(seen)):
                break
        return len(seen)

    def _choose(self, rows: Sequence[Row], from_id: int, series: float) -> list[Row]:
        """Rows from `from_id` on, then older ones, and only then those of the newest half."""
        total, offset = sum(row.size for row in rows), 0
        due, older, newest = [], [], []
        for row in rows:
            if offset < min(self._left_to_sender, total / 2):
                pass
            elif offset >= total / 2 and row.coarseness == 1:
                newest.append((row, _LEAST))
            elif row.id >= from_id or series == math.inf:
                due.append((row, _WANTED))
            else:
                older.append((row, _WANTED))
            offset += row.size
        chunk: list[Row] = []
        weight = size = records = 0
        for row, each in (*due, *reversed(older), *newest):
            if weight >= each * series or size >= WIDE_CHUNK_BYTES or records >= _WIDE_CHUNK_RECORDS:
                break
            chunk.append(row)
            weight += row.records * (MERGED_COST if row.coarseness > 1 else 1)
            size, records = size + row.size, records + row.records
        first, last = min((row.id for row in chunk), default=0), max((row.id for row in chunk), default=-1)
        return [row for row in rows if first <= row.id <= last]  # With no gap, so that each series keeps its order.

    def _sort(self, chunk: Sequence[Row]) -> Generator[int, None, list[deque[bytes]]]:
        buckets: list[deque[bytes]] = [deque() for _ in range(_BUCKETS)]
        waiting: list[list[str]] = [[] for _ in range(_BUCKETS)]
        chars = 0
        for row in chunk:
            lines = self._read(row)
            for line, series in zip(lines, _series_of(lines), strict=True):
                waiting[series % _BUCKETS].append(line)
                chars += len(line)
            if chars >= _SORTING_CHARS or row is chunk[-1]:
                for bucket, its_lines in zip(buckets, waiting, strict=True):
                    if its_lines:
                        bucket.append(compress(its_lines))
                        its_lines.clear()
                chars = 0
            yield row.size
        return buckets

    def _merge(self, buckets: Sequence[deque[bytes]]) -> Generator[int, None, list[tuple[bytes, int]]]:
        """Gives each new row's data, and its number of records."""
        parts: list[tuple[bytes, int]] = []
        row: list[str] = []
        chars = 0
        for lines, size in _slices(buckets):
            records = [self._times.correct(record) for record in parse(lines)]
            lines = [record.to_json() for record in downsample(records, 2) or collapse(records)]
            del records  # Or they would be held until the next step.
            for line in lines:
                row.append(line)
                chars += len(line)
                if len(row) == ROW_RECORDS or chars >= ROW_CHARS:
                    parts.append((compress(row), len(row)))
                    row, chars = [], 0
            yield size
        return [*parts, (compress(row), len(row))] if row else parts

    def _swap(self, chunk: Sequence[Row], parts: Sequence[tuple[bytes, int]]) -> bool:
        """If the parts are clearly smaller."""
        before, after = sum(row.records for row in chunk), sum(records for _, records in parts)
        size = sum(row_size(self.key[0], data) for data, _ in parts)
        if after >= before or len(parts) > len(chunk) or size > 0.8 * sum(row.size for row in chunk):
            return False
        for row in chunk:
            self._check(row)
        coarseness = sum(row.records * row.coarseness for row in chunk) / after
        self._store.delete(self.key, [row.id for row in chunk])
        for row, (data, records) in zip(chunk, parts, strict=False):
            self._store.insert(self.key, data, records, coarseness=coarseness, at=row.id)
        self._merged = before - after
        return True


def _series_of(lines: Sequence[str]) -> list[int]:
    """For each record, a number that all those it could merge with share."""
    numbers = []
    for line in lines:  # Its names come before its id, and a text holds no bare quote.
        tags = json.loads(line).get("tags") if '"tags":' in line else None
        names = line.partition(',"id":')[0]
        numbers.append(zlib.crc32((f"{names}{tags!a}" if tags else names).encode()))
    return numbers


def _slices(buckets: Sequence[deque[bytes]]) -> Iterator[tuple[list[str], int]]:
    """Each bucket's lines and their compressed size, in several parts if it is large. It empties the buckets."""
    for bucket in buckets:
        while bucket:
            lines: list[str] = []
            size = chars = 0
            while bucket and chars < _SLICE_CHARS:
                size += len(bucket[0])
                text = zlib.decompress(bucket.popleft()).decode()
                lines += text.split("\n")
                chars += len(text)
            yield lines, size
