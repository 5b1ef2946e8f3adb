"""The lanes in which refused records wait, so that they hold up no others. Loaded at a sink's first refusal.

A denied series has a lane whose number is a hash of its name. So a restart needs nothing but the rows to know which
new records must queue behind which old ones.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache

from tickgate.delivery.spool.backlog import Backlog
from tickgate.delivery.spool.downsample import downsample
from tickgate.delivery.spool.limits import MAX_UNSTORED_RECORDS
from tickgate.delivery.spool.record_queue import InFlight, RecordQueue
from tickgate.delivery.store.database import DEAD_LETTERS
from tickgate.readings import Record

SUSPECTS = DEAD_LETTERS + 1  # Refused, but not yet shown to be at fault.
OVERFLOW = SUSPECTS + 1  # Shared by the denied series past MAX_LANES.
MAX_LANES = 256

_FIRST_HASHED = 16


def lane_of(record: Record, field: str | None = None) -> int:
    tags = tuple(sorted(record.tags.items())) if record.tags else ()
    return _hashed((record.gateway, record.source, record.stream, tags, field))


@lru_cache(maxsize=1024)
def _hashed(series: tuple[object, ...]) -> int:
    return _FIRST_HASHED + 2 * zlib.crc32(ascii(series).encode()) + (series[-1] is not None)


def is_for_a_field(number: int) -> bool:
    return number >= _FIRST_HASHED and number % 2 == 1


class SideLanes:
    def __init__(self, backlog: Backlog, on_added: Callable[[], None]) -> None:
        self._backlog, self._on_added = backlog, on_added

    def count(self, number: int) -> int:
        return len(self._backlog.side_lanes.get(number, ()))

    def in_use(self) -> list[int]:
        return [number for number, lane in self._backlog.side_lanes.items() if len(lane) or lane.acked_rows]

    def with_room(self, number: int) -> int:
        if number not in self._backlog.side_lanes and not self._backlog.is_being_stored:
            self._backlog.forget_empty_lanes()
        lanes = self._backlog.side_lanes
        return number if number in lanes or len(lanes) < MAX_LANES else OVERFLOW

    def add(self, number: int, records: Sequence[Record], now: float, *, sent: bool) -> None:
        """`sent` is for those that the server may have, which must never be merged."""
        lane = self._backlog.side_lane(number)
        lane.unstored += records
        lane.unstored_since = min(lane.unstored_since, now)
        if sent:
            lane.unstored_sent = len(lane.unstored)

    def settle(self) -> None:
        """After adding. Holding the sink's inputs would stall every topic, so with no disk these lanes give way."""
        lanes = self._backlog.side_lanes.values()
        early = self._backlog.rules.early_records
        while (count := sum(len(lane.unstored) for lane in lanes)) > min(2 * early, MAX_UNSTORED_RECORDS):
            self._shrink(max(lanes, key=lambda lane: len(lane.unstored)))
        if count >= early:
            next(lane for lane in lanes if lane.unstored).unstored_since = -math.inf
        self._on_added()

    def put_back(self, number: int) -> None:
        """Keep no copy in memory of what is stored, since many lanes may wait for months."""
        lane = self._backlog.side_lane(number)
        if self._backlog.is_being_stored:
            return
        lane.put_back_unattempted()
        if lane.loaded.rows and not lane.loaded.is_begun:
            lane.stored += len(lane.loaded.records)
            lane.loaded = InFlight()
        if lane.live.rows and not lane.live.is_begun:
            lane.stored += len(lane.live.records)
            lane.live = InFlight()

    def _shrink(self, lane: RecordQueue) -> None:
        first, end = lane.unstored_sent, len(lane.unstored) * 3 // 4
        if end - first > end // 2 and (merged := downsample(lane.unstored[first:end], 2)):
            lane.unstored[first:end] = merged
            self._backlog.count_losses(merged=end - first - len(merged))
        else:
            dropped = math.ceil(len(lane.unstored) / 4)
            del lane.unstored[:dropped]
            lane.unstored_sent = max(0, first - dropped)
            self._backlog.count_losses(dropped=dropped)
