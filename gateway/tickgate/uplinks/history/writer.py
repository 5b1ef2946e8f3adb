"""Storing buffered readings, and looking after the file. One thread at a time uses it; every call can block."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from tickgate.readings.local_time import LocalTime
from tickgate.uplinks.history.ageing import TIERS, Ageing, in_time_order
from tickgate.uplinks.history.buffer import Held
from tickgate.uplinks.history.database import (
    ALL_TIME,
    FREE_FLOOR_BYTES,
    NO_ROOM,
    Damaged,
    Database,
    HistoryError,
    explained,
    free_bytes,
)
from tickgate.uplinks.history.mending import check_blocks, check_tables, mend
from tickgate.uplinks.history.rows import Rows

T = TypeVar("T")

_SLOT_US = TIERS[0].slot_s * 10**6
_NO_LIMIT = 2**30
_LAST_WRITE_BYTES = 8_000_000  # Of the floor, for readings that only memory holds.
_MEND_EVERY_S = 3600.0  # It copies the whole file, which a dying card must not be made to do again and again.


class Contents(NamedTuple):
    file_bytes: int = 0
    series: int = 0
    first_us: int | None = None


class Writer:
    """The file is open only during a call, so one that is deleted, replaced or mended needs no restart."""

    def __init__(self, path: Path, keep_s: float, size: int, timezone: str, most_series: int = 10_000) -> None:
        self.path, self.floor_bytes = path, FREE_FLOOR_BYTES
        self.losses: list[str] = []  # In words, for the caller to take.
        self.contents = Contents()
        self.follow_renames: Callable[[Database], None] = lambda db: None
        self.packed_bytes = 0  # Of all the readings that it has written.
        self._keep_s, self._size, self._timezone, self._most_series = keep_s, size, timezone, most_series
        self._origin_s: float | None = None  # The running time at monotonic time 0.
        self._checked_to: int | None = 0  # The last block that was checked, or None once all are.
        self._mended_at = -math.inf

    def write(self, held: Sequence[Held], now: float, is_last: bool = False) -> None:
        """What the file has already is left out. With nothing held, it only sees that the file can be written."""
        floor_bytes = self.floor_bytes - _LAST_WRITE_BYTES * is_last
        self._use(lambda db: self._write(db, held, self._running_s(db, now), floor_bytes), now)

    def age(self, now: float) -> bool:
        """Call it again for as long as it gives True."""

        def step(db: Database) -> bool:
            ageing = Ageing(db, self._keep_s, self._size, LocalTime(self._timezone), self.losses.append)
            has_worked = ageing.step(self._running_s(db, now))
            series, first_us = db.execute("SELECT count(*), min(first) FROM extents").fetchone()
            self.contents = Contents(self.path.stat().st_size, series, first_us)
            return has_worked

        return self._use(step, now)

    def check(self, now: float) -> bool:
        """Look through the file for damage, and mend it. Call it again for as long as it gives True."""

        def step(db: Database) -> None:
            if self._checked_to is not None:
                self._checked_to = check_blocks(db, self._checked_to)

        if self._checked_to is not None:
            self._use(step, now)
        return self._checked_to is not None

    def check_again(self) -> None:
        self._checked_to = self._checked_to or 0

    def _use(self, work: Callable[[Database], T], now: float) -> T:
        def attempt() -> T:
            with explained(self.path, "write"):
                if not self.path.parent.is_dir():
                    self.path.parent.mkdir(0o750, parents=True)
                with closing(Database(self.path, writes=True)) as db:
                    if self._checked_to == 0:
                        check_tables(db)
                    return work(db)

        try:
            return attempt()
        except Damaged:
            if now - self._mended_at < _MEND_EVERY_S:
                raise HistoryError(f"{self.path} is damaged again, within an hour. Replace the card.") from None
            with explained(self.path, "mend"):
                self.losses.append(mend(self.path, self.floor_bytes))
            self._mended_at, self._checked_to = now, None
            return attempt()

    def _running_s(self, db: Database, now: float) -> int:
        if self._origin_s is None:
            self._origin_s = db.number("SELECT max(written) FROM extents") - now
        return round(self._origin_s + now)

    def _write(self, db: Database, held: Sequence[Held], written: int, floor_bytes: int) -> None:
        room = (free_bytes(self.path) - floor_bytes) // db.page_bytes
        if room <= 0:
            raise HistoryError(f"cannot write {self.path}: the disk is nearly full. {NO_ROOM}")
        db.execute(f"PRAGMA max_page_count = {min(_NO_LIMIT, db.number('PRAGMA page_count') + room)}")
        with db.transaction():
            self.follow_renames(db)
            db.execute("REPLACE INTO notes SELECT 'timezone', ? EXCEPT SELECT * FROM notes", (self._timezone,))
            by_id = sorted(((id, each) for each in held if (id := self._id_of(db, each))), key=lambda pair: pair[0])
            slots = {series: each.slots(_SLOT_US) for series, each in by_id}
            for slot in sorted(set().union(*slots.values())):
                parts = [(series, each) for series, each in by_id if slot in slots[series]]
                db.add(0, written, self._fresh_rows(db, parts, slot * _SLOT_US, written))
        self.packed_bytes += db.added_bytes

    def _id_of(self, db: Database, held: Held) -> int:
        """0 if there is no room for it."""
        key, about = held.series.stored()
        if id := db.number("SELECT id FROM series WHERE key = ?", key):
            db.execute("UPDATE series SET about = ?1 WHERE id = ?2 AND about != ?1", (about, id))
            return id
        if db.number("SELECT count(*) FROM series") < self._most_series:
            return db.execute("INSERT INTO series VALUES (NULL, ?, ?)", (key, about)).lastrowid or 0
        cause = f'history holds {self._most_series} series, old and new, so "{held.series.name}" is left out'
        self.losses.append(f"{cause}. Raise max_series.")
        return 0

    def _fresh_rows(
        self, db: Database, parts: list[tuple[int, Held]], slot: int, written: int
    ) -> Iterator[tuple[int, Rows]]:
        for series, held in parts:
            rows = held.rows().between(slot, slot + _SLOT_US)
            extent = db.execute("SELECT first, last FROM extents WHERE id = ?", (series,)).fetchone()
            first, last = extent or ALL_TIME[::-1]
            if rows.at[0] <= last:
                since, until = rows.at[0], rows.at[-1] + 1
                stored = in_time_order(db.chunks(series, since, until), lambda: None)
                rows = rows.without_repeats(each.between(since, until) for each in stored)
            if rows:
                terms = series, min(first, rows.at[0]), max(last, rows.at[-1]), written
                db.execute("REPLACE INTO extents VALUES (?, ?, ?, ?)", terms)
                yield series, rows
