"""One sink's undelivered records.

Invariants:
- In each lane the order is: the front (being sent), then stored rows, then fresh records (in memory only).
- A record leaves only by `settle`, or is counted in `dropped`.
- A stored row is deleted only after all of it is settled, so a crash can repeat a record but not lose one.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from tickgate.readings import Record
from tickgate.spool.disk import Disk, DiskFault
from tickgate.spool.store import LaneKey, Store, Usage

EVENTS, READINGS = range(2)


@dataclass(eq=False)
class Lane:
    key: LaneKey
    front: list[Record] = field(default_factory=list)
    front_since: float = math.inf  # When the front's oldest record came; infinite once it is stored.
    front_rows: list[int] = field(default_factory=list)  # The rows that the front is a copy of.
    settled_rows: list[int] = field(default_factory=list)  # Delivered, and not yet deleted.
    fresh: list[Record] = field(default_factory=list)
    fresh_since: float = math.inf
    stored: int = 0  # Records behind the front that are on disk, or on their way there.


@dataclass
class Parcel:
    """What one commit writes of one lane."""

    lane: Lane
    front: list[Record]
    fresh: list[Record]
    fresh_since: float
    settled_rows: list[int]
    sending_rows: list[int]
    front_rows: list[int] = field(default_factory=list)
    dropped: int = 0


class Backlog:
    def __init__(self, sink: str, disk: Disk, max_bytes: int) -> None:
        self.lanes = Lane((sink, EVENTS)), Lane((sink, READINGS))
        self.max_bytes = max_bytes
        self.dropped = 0
        self.awaits_commit = False  # Fresh records may not be sent until they are stored.
        self._disk = disk

    def resume(self) -> None:
        """Take up what an earlier run stored."""
        for lane in self.lanes:
            lane.stored = self._disk.usage().get(lane.key, Usage()).records

    def __len__(self) -> int:
        events, readings = self.lanes
        return self.fresh_count() + len(events.front) + events.stored + len(readings.front) + readings.stored

    def fresh_count(self) -> int:
        return len(self.lanes[EVENTS].fresh) + len(self.lanes[READINGS].fresh)

    def unstored_since(self) -> float:
        return min(min(lane.front_since, lane.fresh_since) for lane in self.lanes)

    def add(self, record: Record, urgent: bool, now: float) -> None:
        lane = self.lanes[EVENTS if urgent else READINGS]
        if not lane.fresh:
            lane.fresh_since = now
        lane.fresh.append(record)

    async def next_lane(self) -> Lane | None:
        """The lane whose front should be sent now, if any."""
        with suppress(DiskFault):  # Then fresh records go out ahead of the stored ones, rather than not at all.
            while behind := [lane for lane in self.lanes if not lane.front and (lane.stored or lane.settled_rows)]:
                await self._load(behind[0])
        for lane in self.lanes:
            if not lane.front and lane.fresh and not self.awaits_commit:
                lane.front, lane.fresh = lane.fresh, []
                lane.front_since, lane.fresh_since = lane.fresh_since, math.inf
            if lane.front:
                return lane
        return None

    def settle(self, lane: Lane, count: int = 0, ids: Collection[str] = ()) -> None:
        """Let go of the first `count` records of the front, and of those with the given ids."""
        del lane.front[:count]
        if ids:
            lane.front[:] = [record for record in lane.front if record.id not in ids]
        if not lane.front:
            lane.front, lane.front_since = [], math.inf
            lane.settled_rows, lane.front_rows = lane.settled_rows + lane.front_rows, []

    async def _load(self, lane: Lane) -> None:
        def delete_and_read(store: Store) -> tuple[list[Record], list[int]]:
            store.delete(lane.key, lane.settled_rows)
            return store.read_oldest(lane.key)

        async with self._disk.turn:
            lane.front, lane.front_rows = await self._disk.transact(delete_and_read)
            lane.settled_rows = []
            lane.stored = self._disk.usage().get(lane.key, Usage()).records - len(lane.front)

    # A commit is `pack`, `write` on the disk's thread, then `confirm` or `unpack`; all within the disk's turn.

    def pack(self) -> list[Parcel]:
        parcels = []
        for lane in self.lanes:
            front = list(lane.front) if lane.front_since < math.inf else []
            parcels.append(Parcel(lane, front, lane.fresh, lane.fresh_since, lane.settled_rows, lane.front_rows))
            lane.stored += len(lane.fresh) + bool(front)  # The one for the front makes `next_lane` await the commit.
            lane.fresh, lane.fresh_since = [], math.inf
        return parcels

    def write(self, store: Store, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            store.delete(parcel.lane.key, parcel.settled_rows)
            parcel.front_rows = store.append(parcel.lane.key, parcel.front)
            store.append(parcel.lane.key, parcel.fresh)
        for parcel, other in zip(reversed(parcels), parcels, strict=True):  # Readings give way before events.
            spared = parcel.front_rows + parcel.sending_rows
            room = self.max_bytes - store.bytes_used(other.lane.key)
            parcel.dropped = store.drop_oldest(parcel.lane.key, spared, room)

    def confirm(self, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            lane = parcel.lane
            lane.stored -= parcel.dropped + bool(parcel.front)
            self.dropped += parcel.dropped
            lane.settled_rows = lane.settled_rows[len(parcel.settled_rows) :]
            if parcel.front and lane.front:
                lane.front_rows, lane.front_since = parcel.front_rows, math.inf
            else:
                lane.settled_rows = lane.settled_rows + parcel.front_rows

    def unpack(self, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            lane = parcel.lane
            lane.stored -= len(parcel.fresh) + bool(parcel.front)
            lane.fresh[:0] = parcel.fresh
            lane.fresh_since = min(lane.fresh_since, parcel.fresh_since)
