"""The one SQLite file that holds every sink's backlog and every node's saved state. One thread uses it."""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tickgate.readings import Record

FORMAT_VERSION = 1
ROW_RECORDS = 500

_ROW_OVERHEAD_BYTES = 64  # A row's header and index entry.
_SCHEMA = f"""
BEGIN;
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, sink TEXT NOT NULL, lane INTEGER NOT NULL, records INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX batches_in_order ON batches (sink, lane, id);
CREATE TABLE states (name TEXT PRIMARY KEY, data TEXT NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

LaneKey = tuple[str, int]  # A sink's name, and one of its lanes.


class NewerFormat(Exception):
    """A later release wrote the file."""


@dataclass(frozen=True)
class Usage:
    records: int = 0
    bytes: int = 0


class Store:
    def __init__(self, path: Path | None) -> None:
        """With no path, nothing outlives the process."""
        self.usage: dict[LaneKey, Usage] = {}  # As of the last commit. Replaced whole, so any thread may read it.
        self._usage: dict[LaneKey, Usage] = {}
        self._db = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def _prepare(self) -> None:
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")  # One writer, so no shared-memory file either.
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise NewerFormat(f"its format is version {version}, and this release reads up to {FORMAT_VERSION}")
        if not version:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        # FULL, because NORMAL loses committed rows in a power cut.
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;"
            "PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 524288;"
        )
        if not version:
            self._db.executescript(_SCHEMA)
        totals = "SELECT sink, lane, sum(records), sum(length(data) + ?) FROM batches GROUP BY sink, lane"
        rows = self._db.execute(totals, (_ROW_OVERHEAD_BYTES,))
        self.usage = {(sink, lane): Usage(records, size) for sink, lane, records, size in rows}

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._usage = dict(self.usage)
        self._db.execute("BEGIN")
        try:
            yield
            self._db.execute("COMMIT")
        except BaseException:
            self._db.rollback()
            raise
        self.usage = self._usage

    def append(self, key: LaneKey, records: Sequence[Record]) -> list[int]:
        """Returns the ids of the new rows."""
        rows = []
        for at in range(0, len(records), ROW_RECORDS):
            part = records[at : at + ROW_RECORDS]
            data = zlib.compress(f"[{','.join(record.to_json() for record in part)}]".encode(), 1)
            insert = "INSERT INTO batches (sink, lane, records, data) VALUES (?, ?, ?, ?)"
            rows.append(self._db.execute(insert, (*key, len(part), data)).lastrowid or 0)
            self._count(key, len(part), len(data) + _ROW_OVERHEAD_BYTES)
        return rows

    def read_oldest(self, key: LaneKey) -> tuple[list[Record], list[int]]:
        """About a full row's worth of records, and the rows that they came from."""
        records: list[Record] = []
        rows = []
        cursor = self._db.execute("SELECT id, data FROM batches WHERE sink = ? AND lane = ? ORDER BY id", key)
        for row, data in cursor:
            rows.append(row)
            records += map(Record.from_dict, json.loads(zlib.decompress(data)))
            if len(records) >= ROW_RECORDS:
                break
        cursor.close()
        return records, rows

    def delete(self, key: LaneKey, rows: Sequence[int]) -> int:
        """Returns how many records they held."""
        deleted = 0
        for row in rows:
            statement = "DELETE FROM batches WHERE id = ? RETURNING records, length(data)"
            for records, size in self._db.execute(statement, (row,)).fetchall():
                self._count(key, -records, -size - _ROW_OVERHEAD_BYTES)
                deleted += records
        return deleted

    def drop_oldest(self, key: LaneKey, spared: Sequence[int], max_bytes: int) -> int:
        """Bring the lane within `max_bytes`. Returns how many records went."""
        dropped = 0
        oldest = "SELECT id FROM batches WHERE sink = ? AND lane = ? ORDER BY id LIMIT ?"
        while self.bytes_used(key) > max_bytes:
            rows = [row for (row,) in self._db.execute(oldest, (*key, len(spared) + 1)) if row not in spared]
            if not rows:
                break
            dropped += self.delete(key, rows[:1])
        return dropped

    def bytes_used(self, key: LaneKey) -> int:
        """Within the open transaction."""
        return self._usage.get(key, Usage()).bytes

    def read_states(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT name, data FROM states"))

    def write_states(self, states: Mapping[str, str | None]) -> None:
        """None deletes."""
        for name, data in states.items():
            if data is None:
                self._db.execute("DELETE FROM states WHERE name = ?", (name,))
            else:
                self._db.execute("REPLACE INTO states VALUES (?, ?)", (name, data))

    def _count(self, key: LaneKey, records: int, size: int) -> None:
        before = self._usage.get(key, Usage())
        self._usage[key] = Usage(before.records + records, before.bytes + size)
