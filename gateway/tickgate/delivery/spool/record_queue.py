"""Where one lane's records are: in flight, stored, or unstored (in memory only)."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from tickgate.delivery.store.database import LaneKey
from tickgate.readings import Record


@dataclass(eq=False)
class InFlight:
    """Records that have been picked for sending."""

    records: list[Record] = field(default_factory=list)
    since: float = math.inf  # When the oldest came; infinite once they are stored.
    rows: list[int] = field(default_factory=list)  # The rows that they are a copy of.
    attempted: int = 0  # So many, from the first, may have been delivered.
    is_held: bool = False  # They wait for the checkpoint that is being written.
    is_begun: bool = False  # Some have left, so the rows hold more than these.


@dataclass
class LaneCommit:
    """One lane's part in a transaction."""

    key: LaneKey
    acked_rows: list[int]
    rows_in_flight: list[int]
    live: InFlight | None = None
    attempted: list[Record] = field(default_factory=list)  # A copy of `live`'s records.
    unstored: list[Record] = field(default_factory=list)
    unstored_since: float = math.inf
    unstored_sent: int = 0
    trimmed: list[tuple[list[int], list[Record]]] = field(default_factory=list)  # Rows, and what is left of them.
    loads: bool = False  # Whether to read the oldest rows back.
    # What `write` finds:
    live_rows: list[int] = field(default_factory=list)
    loaded: InFlight | None = None
    stored: int = 0


class Batch(NamedTuple):
    """Records to send, and their place in the backlog."""

    records: list[Record]
    lane: "RecordQueue"
    flight: InFlight

    def has_more(self) -> bool:
        """Whether records that were picked with these still wait."""
        return bool(self.flight.records)

    def only(self, records: list[Record]) -> "Batch":
        return Batch(records, self.lane, self.flight)

    def is_front(self) -> bool:
        return all(map(operator.is_, self.records, self.flight.records))


class RecordQueue:
    def __init__(self, key: LaneKey) -> None:
        self.key = key
        self.live = InFlight()  # Taken from `unstored`.
        self.loaded = InFlight()  # Taken from the store.
        self.unstored: list[Record] = []
        self.unstored_since = math.inf
        self.unstored_sent = 0  # So many, from the first, may have been delivered. Only in a side lane.
        self.stored = 0  # Records that are on disk, or on their way there, and not in flight.
        self.acked_rows: list[int] = []  # Delivered, and not yet deleted.

    def __len__(self) -> int:
        return len(self.live.records) + len(self.loaded.records) + self.stored + len(self.unstored)

    def rows_in_flight(self) -> list[int]:
        return self.live.rows + self.loaded.rows

    def pick_unstored(self) -> InFlight:
        self.live = InFlight(self.unstored, self.unstored_since, attempted=self.unstored_sent)
        self.unstored, self.unstored_since, self.unstored_sent = [], math.inf, 0
        return self.live

    def remove(self, batch: Batch, ids: Collection[str] | None) -> None:
        """The whole batch, which must be at the front, or those of its records that have the given ids."""
        flight, before = batch.flight, len(batch.flight.records)
        if ids is None:
            del flight.records[: len(batch.records)]
        elif ids:  # Two paths through a graph bring one record twice, and only the batch's copy has arrived.
            gone, kept = Counter(id(record) for record in batch.records if record.id in ids), []
            for record in flight.records:
                if gone[id(record)]:
                    gone[id(record)] -= 1
                else:
                    kept.append(record)
            flight.records[:] = kept
        self.note_left(flight, before - len(flight.records))

    def take_out(self, is_wanted: Callable[[Record], bool]) -> list[Record]:
        """Of the records that are only in memory."""
        live, taken = self.live, []
        if live.since < math.inf and not live.is_held and (taken := [*filter(is_wanted, live.records)]):
            # `live_first` picked them for a checkpoint that failed.
            live.records[:] = [record for record in live.records if not is_wanted(record)]
            live.attempted = len(live.records)
            live.since = live.since if live.records else math.inf
        taken += filter(is_wanted, self.unstored)
        self.unstored = [record for record in self.unstored if not is_wanted(record)]
        if not self.unstored:
            self.unstored_since = math.inf
        return taken

    def note_left(self, flight: InFlight, count: int) -> None:
        flight.attempted -= count
        flight.is_begun = True
        if not flight.records:
            self.acked_rows += flight.rows
            flight.since, flight.rows = math.inf, []

    def hand_over(self, part: LaneCommit) -> None:
        """Give a transaction all that is only in memory."""
        self.put_back_unattempted()
        if self.live.since < math.inf:
            part.live, part.attempted, self.live.is_begun = self.live, list(self.live.records), False
        part.unstored, part.unstored_since, part.unstored_sent = self.unstored, self.unstored_since, self.unstored_sent
        self.unstored, self.unstored_since, self.unstored_sent = [], math.inf, 0
        self.stored += len(part.unstored)

    def trim(self, part: LaneCommit) -> None:
        """Have the last transaction take what has been delivered out of its rows, or the next run would repeat it."""
        part.trimmed = [
            (each.rows, list(each.records)) for each in (self.live, self.loaded) if each.is_begun and each.rows
        ]

    def note_stored(self, part: LaneCommit) -> None:
        """The transaction is on disk."""
        self.stored, self.loaded = part.stored, part.loaded or self.loaded
        del self.acked_rows[: len(part.acked_rows)]
        if part.live is not None and part.live.records:
            part.live.rows, part.live.since, part.live.is_held = part.live_rows, math.inf, False
        else:
            self.acked_rows += part.live_rows

    def take_back(self, part: LaneCommit) -> None:
        """The transaction has failed."""
        self.stored -= len(part.unstored)
        self.put_in_front(part.unstored, part.unstored_since, part.unstored_sent)

    def put_in_front(self, records: list[Record], since: float, sent: int = 0) -> None:
        self.unstored[:0], self.unstored_since = records, min(since, self.unstored_since)
        self.unstored_sent = self.unstored_sent + len(records) if self.unstored_sent else sent

    def put_back_unattempted(self) -> None:
        """What was never attempted may still be merged, and have its time corrected."""
        live = self.live
        if live.since < math.inf and len(live.records) > live.attempted:
            self.put_in_front(live.records[live.attempted :], live.since)
            del live.records[live.attempted :]
            if not live.records:
                live.since = math.inf
