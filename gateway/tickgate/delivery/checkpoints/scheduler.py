"""A scheduler that keeps its graph's state in an SQLite file."""

import math
import os
from collections.abc import Callable
from pathlib import Path

from tickgate.core import Clock, Scheduler, SchedulerConfig
from tickgate.delivery.checkpoints.graph_state import MIN_GAP_S, GraphState
from tickgate.delivery.store.database import Store


class CheckpointedScheduler(Scheduler):
    """Restores the stateful nodes at the start, and saves them at the end, every `checkpoint_every_s`, and within
    a tenth of a second of a durable node's output. A fault of the disk is raised."""

    def __init__(
        self,
        state_file: str | os.PathLike[str],
        config: SchedulerConfig | None = None,
        clock: Clock | None = None,
        *,
        checkpoint_every_s: float = 300.0,
    ) -> None:
        super().__init__(config, clock)
        self._state_file, self._every_s = Path(state_file), checkpoint_every_s
        self._saved_at = -math.inf
        self._saved_traffic = 0

    def start(self, on_work: Callable[[], None] | None = None) -> None:
        self._state = GraphState(self.nodes, self.edges, self._every_s)
        self._store = Store(self._state_file)
        with self._store.transaction():
            saved = self._state.read(self._store)
        super().start(on_work)
        self._state.restore(saved)
        self._periodic_due = self.clock.monotonic() + self._every_s if self._state.has_checkpoints else math.inf

    def step(self) -> float:
        due = super().step()
        now = self.clock.monotonic()
        if now >= self._periodic_due:
            self._periodic_due = now + self._every_s
            self._save(periodic_at=now)
            return now  # A node may have work now that it is saved.
        if self._traffic() != self._saved_traffic and self._state.is_replayable:
            if now < self._saved_at + MIN_GAP_S:
                return min(due, self._saved_at + MIN_GAP_S)
            self._save()
            return now
        return min(due, self._periodic_due)

    def stop(self) -> None:
        if self.is_running():
            self._state.prepare_to_stop(will_be_saved=True)
            try:
                super().stop()
                self._save(final=True)
            finally:
                self._store.close()

    def _traffic(self) -> int:
        return sum(edge.offered + edge.taken for edge in self._state.edges.values())

    def _save(self, periodic_at: float | None = None, final: bool = False) -> None:
        self._saved_at, self._saved_traffic = self.clock.monotonic(), self._traffic()
        if changes := self._state.begin(periodic_at=periodic_at, final=final):
            with self._store.transaction():
                self._store.write_states(changes)
        self._state.conclude(stored=True)
