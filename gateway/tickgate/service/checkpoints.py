"""Saving and restoring the nodes' state, so that no reading is ever counted twice.

- A checkpoint is one transaction: the durable nodes' state, the edges after them, and their sinks' fresh records.
- A record from a durable node is sent only after a checkpoint holds it.
- What only a clean stop saves is deleted before the next run uses it.
"""

import asyncio
import json
import math
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from tickgate.core import Edge, Message, MessageType
from tickgate.nodes.stateful import Saving, Stateful
from tickgate.observability.logging import get_logger
from tickgate.readings import Record
from tickgate.service.assembly import Assembly
from tickgate.spool.committer import Committer, Snapshot
from tickgate.spool.disk import Disk, DiskFault
from tickgate.spool.store import Store
from tickgate.uplinks.sink import Sink

_MIN_GAP_S = 0.1  # So that a stream of output shares its commits.


class Checkpoints:
    def __init__(self, assembly: Assembly, disk: Disk, committer: Committer, every_s: float) -> None:
        self._disk, self._committer, self._every_s = disk, committer, every_s
        self._nodes = {f"{type(n).__name__} {n.name}": n for n in assembly.nodes if isinstance(n, Stateful)}
        self._checkpointed = {
            key: node
            for key, node in self._nodes.items()
            if node.name in assembly.durable or node.saving(every_s) is not Saving.AT_STOP
        }
        self._edges = {f"Edge {edge.id}": edge for edge in assembly.graph.edges if edge.source.name in assembly.durable}
        self._sinks = assembly.sinks
        self._written: dict[str, str] = {}  # What the disk holds.
        self._waiting: dict[Sink, None] = {}  # The sinks whose fresh records wait for the next checkpoint.
        self._requested = asyncio.Event()
        for sink in self._sinks:
            sink.request_checkpoint = partial(self._request, sink)

    async def load(self) -> dict[str, str]:
        """What an earlier run saved."""

        def read_and_consume(store: Store) -> dict[str, str]:
            saved = store.read_states()
            store.write_states(dict.fromkeys((saved.keys() & self._nodes.keys()) - self._checkpointed.keys()))
            return saved

        try:
            saved = await self._disk.transact(read_and_consume)
        except DiskFault:
            return {}
        self._written = {key: saved[key] for key in saved if key in self._checkpointed or key in self._edges}
        for key in saved.keys() - self._nodes.keys() - self._edges.keys():
            get_logger().warning("state.orphaned", f"keeping the saved state of {key}, which the graph no longer has")
        return saved

    def restore(self, saved: dict[str, str]) -> None:
        for key in self._edges.keys() & saved.keys():
            for record in map(Record.from_dict, json.loads(saved[key])):
                self._edges[key].put(Message(MessageType.DATA, record, urgent=record.is_event))
        for key, node in self._nodes.items():
            try:
                if key in saved:
                    node.restore_state(json.loads(saved[key]))
            except Exception:
                get_logger().error("state.unreadable", f"{key} starts afresh: its saved state is unfit", exc_info=True)

    def prepare_to_stop(self) -> None:
        for node in self._nodes.values():
            node.will_be_restored = self._disk.path is not None and self._disk.health.state != "down"

    async def run(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        interval_s = self._every_s if self._checkpointed else math.inf
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval_s if interval_s < math.inf else None):
                    await self._requested.wait()
            began = loop.time()
            await self._save(self._checkpointed, [])
            await asyncio.sleep(min(_MIN_GAP_S, self._every_s) - (loop.time() - began))

    async def save_all(self) -> bool:
        """At a clean stop: every state, and every spool's undelivered records."""
        nodes = {key: node for key, node in self._nodes.items() if node.will_be_restored or key in self._checkpointed}
        return await self._save(nodes, [sink for sink in self._sinks if sink.settings.spools])

    def _request(self, sink: Sink) -> None:
        sink.backlog.awaits_commit = True
        self._waiting[sink] = None
        self._requested.set()

    async def _save(self, nodes: dict[str, Stateful], also: list[Sink]) -> bool:
        changes: dict[str, str | None] = {}
        sinks: list[Sink] = []

        def snapshot() -> Snapshot:
            self._requested.clear()
            sinks.extend(self._waiting | dict.fromkeys(also))
            self._waiting = {}
            states = {key: _state_of(key, node) for key, node in nodes.items()}
            states |= {key: _contents_of(edge) for key, edge in self._edges.items()}
            changes.update({key: state for key, state in states.items() if state != self._written.get(key)})
            return Snapshot([sink.backlog for sink in sinks], changes)

        def conclude(stored: bool) -> None:
            if stored:
                self._written = {key: state for key, state in (self._written | changes).items() if state is not None}
            for sink in sinks:  # With a broken disk, delivering matters more than what a crash might then repeat.
                sink.backlog.awaits_commit = sink in self._waiting

        return await self._committer.commit(snapshot, conclude)


def _state_of(key: str, node: Stateful) -> str | None:
    try:
        state: Any = node.save_state()
        return None if state is None else json.dumps(state, separators=(",", ":"))
    except Exception:
        get_logger().error("state.unsaved", f"the state of {key} cannot be saved", exc_info=True)
        return None


def _contents_of(edge: Edge) -> str | None:
    records = [message.payload.to_json() for message in edge.pending() if isinstance(message.payload, Record)]
    return f"[{','.join(records)}]" if records else None
