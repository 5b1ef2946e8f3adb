"""A running gateway's delivery at one instant, for a backup. It is imported only then.

The instant is the store's file, its write-ahead log, and an `Overlay` of what is only in memory. Put together, they are
what a clean stop would have left. Taking it changes nothing that the gateway has stored, so it works on a full disk.

The file is not copied here, which would hold up every commit. It is *frozen*: writes go on, and stay in the log.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tickgate.delivery.checkpoints.checkpointer import Checkpoints
from tickgate.delivery.checkpoints.graph_state import QUEUE, Changes, contents_of, states_of
from tickgate.delivery.sink import Sink
from tickgate.delivery.spool.limits import ROW_RECORDS
from tickgate.delivery.store.database import DEAD_LETTERS, LOG_PAGES, Store, compress
from tickgate.delivery.store.disk import Disk
from tickgate.nodes.stateful import SavedInParts
from tickgate.readings import Record


class Run(NamedTuple):
    """Records that follow each other in a lane, in the place of its `rows`, or else at its end."""

    sink: str
    lane: int
    rows: list[int]
    sent: bool
    records: Sequence[Record | str]


class Overlay(NamedTuple):
    runs: list[Run]
    states: Changes

    @classmethod
    def of(cls, sinks: Sequence[Sink], checkpoints: Checkpoints) -> "Overlay":
        """The caller has the disk's turn. While the disk fails, its last checkpoint is the only whole state."""
        runs = [run for sink in sinks for run in _runs_of(sink) if run.rows or run.records]
        return cls(runs, _states_of(checkpoints) if checkpoints.outage is None else {})

    def as_text(self) -> "Overlay":
        """Ready for JSON. Records never change, so any thread may call it."""
        runs = [run._replace(records=[*map(_line, run.records)]) for run in self.runs]
        return self._replace(runs=runs)

    def write(self, store: Store) -> None:
        """To a copy of the store, within a transaction."""
        for sink, lane, rows, sent, records in self.runs:
            key, lines = (sink, lane), [*map(_line, records)]
            with store.rows(key, from_id=min(rows, default=store.last_id)) as stored:
                coarseness = next((row.coarseness for row in stored if rows), 1)
            store.delete(key, rows)
            if rows and lines:
                store.insert(key, compress(lines), len(lines), sent=sent, coarseness=coarseness, at=min(rows))
            for start in range(0, 0 if rows else len(lines), ROW_RECORDS):
                part = lines[start : start + ROW_RECORDS]
                store.insert(key, compress(part), len(part), sent=sent)
        store.write_states(self.states)


def freeze(disk: Disk) -> bytes:
    """On the disk's thread. Gives the log as it is now, which is empty unless the disk is full or failing."""
    if store := disk._store:
        with suppress(sqlite3.Error):
            store.set_pragma("wal_checkpoint", "TRUNCATE")
        store.set_pragma("wal_autocheckpoint", 0)
        store.is_frozen = True
    try:
        return Path(f"{disk.path}-wal").read_bytes()
    except FileNotFoundError:
        return b""


def thaw(disk: Disk) -> None:
    """On the disk's thread."""
    if store := disk._store:
        store.set_pragma("wal_autocheckpoint", LOG_PAGES)
        store.is_frozen = False


def _runs_of(sink: Sink) -> Iterator[Run]:
    name, spools = sink.name, sink.settings.spools
    yield Run(name, DEAD_LETTERS, [], False, [*sink.backlog._dead_letters.lines])
    for lane in sink.backlog._all_lanes():
        number = lane.key[1]
        yield Run(name, number, [*lane.acked_rows], True, [])
        for flight in (lane.loaded, lane.live):
            if flight.rows:
                yield Run(name, number, [*flight.rows], True, [*flight.records])
            elif spools:
                yield Run(name, number, [], True, flight.records[: flight.attempted])
                yield Run(name, number, [], False, flight.records[flight.attempted :])
        if spools:
            yield Run(name, number, [], True, lane.unstored[: lane.unstored_sent])
            yield Run(name, number, [], False, lane.unstored[lane.unstored_sent :])


def _states_of(checkpoints: Checkpoints) -> Changes:
    state = checkpoints.state
    whole: Changes = dict.fromkeys(state.written)
    for key, node in state.nodes.items():
        if isinstance(node, SavedInParts):  # It gives each change once, so the next checkpoint must have them too.
            state.unwritten_parts |= states_of(key, node)
        else:
            whole |= states_of(key, node)
    whole |= {key: contents_of(key, edge) for key, edge in state.edges.items()}
    for edge in state.all_edges:
        is_live_only = isinstance(edge.target, Sink) and not edge.target.settings.spools
        if f"Edge {edge.id}" not in state.edges and not is_live_only:
            whole[QUEUE + edge.id] = contents_of(edge.id, edge)
    return state.unwritten_parts | whole


def _line(record: Record | str) -> str:
    return record if isinstance(record, str) else record.to_json()
