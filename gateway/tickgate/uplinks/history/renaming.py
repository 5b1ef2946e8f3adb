"""What a rename does to history: its series get the new name. Their readings stay where they are."""

import json
from dataclasses import replace

from tickgate.readings.renames import Rename, Renames
from tickgate.uplinks.history.database import Database
from tickgate.uplinks.history.series import Series

_NOTE = "renames"


def follow_renames(db: Database, renames: Renames) -> None:
    """Within a transaction, which also notes them, so that each is followed once."""
    found = db.execute("SELECT value FROM notes WHERE name = ?", (_NOTE,)).fetchone()
    done = json.loads(found[0]) if found else []
    for rename in renames.besides(done):
        _rename_series(db, rename)
        done.append(rename.time_ns)
        db.execute("REPLACE INTO notes VALUES (?, ?)", (_NOTE, json.dumps(done)))


def _rename_series(db: Database, rename: Rename) -> None:
    for id, key, about in db.execute("SELECT id, key, about FROM series").fetchall():
        series = Series.from_stored(key, about, 0, 0)
        source, stream = rename.origin(series.sender or rename.gateway, series.source, series.stream)
        if (renamed := replace(series, source=source, stream=stream)) != series:
            _make_way(db, renamed)
            db.execute("UPDATE series SET key = ? WHERE id = ?", (renamed.stored()[0], id))


def _make_way(db: Database, series: Series) -> None:
    """A part that was removed may have left a series of that name. It is kept, with a mark."""
    if id := db.number("SELECT id FROM series WHERE key = ?", series.stored()[0]):
        _make_way(db, aside := replace(series, source=f"{series.source}~"))
        db.execute("UPDATE series SET key = ? WHERE id = ?", (aside.stored()[0], id))
