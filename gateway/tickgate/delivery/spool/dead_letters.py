"""Records that a server refused for good. They wait in a lane of their own, until the user retries or clears them."""

import json
import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tickgate.delivery.spool.limits import EARLY_COMMIT_RECORDS
from tickgate.delivery.store.database import DEAD_LETTERS, EVENTS, READINGS, LaneKey, Store, parse
from tickgate.readings import Record

MAX_LISTED = 2000

_MAX_REASON_CHARS = 300


def dead_letter_line(record: Record, reason: str) -> str:
    return f'{record.to_json()[:-1]},"reason":{json.dumps(reason[:_MAX_REASON_CHARS])}}}'


class UnstoredDeadLetters:
    """Those that wait in memory for the next commit."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.since = math.inf  # When the oldest came.

    def add(self, record: Record, reason: str, now: float) -> bool:
        """False if there is no room."""
        if len(self.lines) >= EARLY_COMMIT_RECORDS:
            return False
        self.lines.append(dead_letter_line(record, reason))
        self.since = min(self.since, now)
        return True

    def note_stored(self, count: int) -> None:
        del self.lines[:count]
        if not self.lines:
            self.since = math.inf


def handle_dead_letters(store: Store, action: str, sink: str | None, most: int) -> dict[str, Any]:
    """List, retry or clear those of one sink or of all. Gives their `count`, and for a list the oldest `records`."""
    if action == "retry":
        return {"count": _retry(store, sink)}
    if action == "clear":
        return {"count": sum(store.delete(key, [row]) for key, row in _rows(store, sink))}
    lines = ((key[0], line) for key, row in _rows(store, sink) for line in store.read(row))
    records = [json.loads(line) | {"sink": name} for name, line in islice(lines, min(most, MAX_LISTED))]
    return {"count": sum(store.used(key).records for key in _lanes(store, sink)), "records": records}


def _retry(store: Store, sink: str | None) -> int:
    count = 0
    for key, row in _rows(store, sink):
        records = parse(store.read(row))
        count += store.delete(key, [row])
        for lane in (EVENTS, READINGS):
            if lines := [record.to_json() for record in records if record.is_event == (lane == EVENTS)]:
                store.requeue((key[0], lane), lines)
    return count


def _lanes(store: Store, sink: str | None) -> list[LaneKey]:
    return sorted(key for key in store.usage if key[1] == DEAD_LETTERS and sink in (None, key[0]))


def _rows(store: Store, sink: str | None) -> Iterator[tuple[LaneKey, int]]:
    for key in _lanes(store, sink):
        with store.rows(key) as rows:
            ids = [row.id for row in rows]
        yield from ((key, row) for row in ids)
