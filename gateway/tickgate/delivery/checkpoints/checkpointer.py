"""A gateway's checkpoints, which see to it that no reading is ever counted twice.

- A checkpoint is one transaction: the graph's state, and the unstored records of the sinks after durable nodes.
- A record that the saved state could make again is sent only after a checkpoint holds it.
- While the disk fails there are no checkpoints, and an `Outage` keeps the same promise.
"""

import asyncio
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from tickgate.core.clock import TIMER_TOLERANCE_S
from tickgate.delivery.checkpoints.graph_state import MIN_GAP_S, GraphState
from tickgate.delivery.spool.backlog import Backlog
from tickgate.delivery.spool.committer import Committer, Snapshot
from tickgate.delivery.store.disk import STALL_S, Disk
from tickgate.readings import Record

if TYPE_CHECKING:
    from tickgate.delivery.checkpoints.outage import Outage


class Checkpoints:
    def __init__(self, disk: Disk, committer: Committer) -> None:
        self._disk, self._committer = disk, committer
        self.outage: Outage | None = None
        self._waiting: dict[Backlog, set[str]] = {}  # The ids of the records that wait for the next checkpoint.
        self._writing: dict[Backlog, set[str]] = {}  # And of those in the one that is being written.
        self._requested = asyncio.Event()

    def follow(self, state: GraphState, every_s: float) -> None:
        """Save this graph from now on."""
        self.state, self._every_s = state, every_s
        self._always_saved: list[Backlog] = []

    def always_save(self, backlogs: Iterable[Backlog]) -> None:
        """Store these with every checkpoint of this graph, because a source's state lists the ids of their records."""
        self._always_saved += backlogs

    def hold_back(self, backlog: Backlog, record: Record | None = None) -> None:
        """Send none of its unstored records before the next checkpoint, if the one on disk could make them again."""
        if self.outage is not None:
            if record is not None:
                self.outage.screen(backlog, record)
        elif self.state.is_replayable:
            self._hold(backlog).add(record.id if record else "")

    def suspend(self, *, write_may_land: bool = True) -> None:
        """Go on without checkpoints, until `resume`. Call it again after a reload."""
        if self.outage is None:
            from tickgate.delivery.checkpoints.outage import Outage

            self.outage = Outage(self.state, write_may_land)
        else:
            self.outage.follow(self.state)
        for backlog, ids in (*self._writing.items(), *self._waiting.items()):
            self.outage.withhold(backlog, ids)
            backlog.release()
        self._waiting = {}
        self._disk.troubled.set()
        self._committer.announce()

    def resume(self, saved: Mapping[str, str]) -> None:
        """The disk is back, and this is its state."""
        if (outage := self.outage) is not None:
            self.outage = None
            for backlog, ids in outage.end(saved).items():
                self._hold(backlog).update(ids)
            if self.state.has_checkpoints or self.state.written or self.state.unwritten_parts:
                self._requested.set()

    def prepare_to_stop(self) -> None:
        is_working = self._disk.health.state != "down" and self.outage is None
        self.state.prepare_to_stop(self._disk.path is not None and is_working)

    async def run(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        due = loop.time() + self._every_s if self.state.has_checkpoints else math.inf
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(due if due < math.inf else None):
                    await self._requested.wait()
            began = loop.time()
            periodic = began >= due - TIMER_TOLERANCE_S
            due = began + self._every_s if periodic else due
            await self._save([], periodic=periodic)
            await asyncio.sleep(min(MIN_GAP_S, self._every_s) - (loop.time() - began))

    def save_soon(self) -> None:
        self._requested.set()

    async def save_now(self, also: Sequence[Backlog] = ()) -> bool:
        return await self._save(also) and self.outage is None

    async def save_last(self, also: Sequence[Backlog]) -> bool:
        """At a clean stop, which also saves the states that no checkpoint holds."""
        return await self._save(also, final=True)

    def _hold(self, backlog: Backlog) -> set[str]:
        backlog.hold()
        self._requested.set()
        return self._waiting.setdefault(backlog, set())

    async def _save(self, also: Sequence[Backlog], *, periodic: bool = False, final: bool = False) -> bool:
        def snapshot() -> Snapshot:
            self._requested.clear()
            if self.outage is not None:
                return Snapshot(list(also), {})
            self._writing, self._waiting = self._waiting, {}
            now = asyncio.get_running_loop().time()
            changes = self.state.begin(periodic_at=now if periodic else None, final=final)
            self._disk.wanted_bytes = sum(len(text) for text in changes.values() if text)
            return Snapshot([*dict.fromkeys([*self._writing, *also, *self._always_saved])], changes)

        def conclude(stored: bool) -> None:
            if not stored and not final:
                self.suspend(write_may_land=False)
            self.state.conclude(stored)
            for backlog in self._writing.keys() - self._waiting.keys():
                backlog.release()
            self._writing = {}

        if self.outage is not None and not also:
            self._requested.clear()
            return False
        try:
            async with asyncio.timeout(STALL_S):
                return await self._committer.commit(snapshot, conclude)
        except TimeoutError:
            if not final:
                self.suspend()
            return False
