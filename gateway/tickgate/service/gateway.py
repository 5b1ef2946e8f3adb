"""One run of one plan: start everything, and stop it in the order that loses nothing."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any, TypeVar

from tickgate.buses.machine import Machine
from tickgate.buses.registry import Buses
from tickgate.config.plan import GraphPlan
from tickgate.core import Scheduler, SchedulerConfig
from tickgate.kit.drivers import RecordFeed
from tickgate.observability.logging import get_logger
from tickgate.service.assembly import Assembly
from tickgate.service.checkpoints import Checkpoints
from tickgate.service.clock_watch import ClockWatch
from tickgate.service.state_folder import STORE_FILE
from tickgate.service.stepper import Stepper
from tickgate.sources.endings import ReplayFailed
from tickgate.spool.committer import Committer, Snapshot
from tickgate.spool.disk import STALL_S, Disk
from tickgate.spool.store import Store
from tickgate.state.graph_state import GraphState

T = TypeVar("T")

_FLUSH_SPOOLED_S = 2.0  # At a stop, how long an uplink gets for what is left; the spool keeps the rest.
_FLUSH_UNSPOOLED_S = 10.0


class Gateway:
    def __init__(
        self, plan: GraphPlan, machine: Machine, state_folder: Path | None, buses: Buses | None = None
    ) -> None:
        """With no `state_folder` it starts empty, and open windows are emitted at the end instead of saved."""
        self.plan = plan
        if plan.sources and all(source.replay for source in plan.sources):
            state_folder = None  # A replay neither takes from a real run's state nor adds to it.
        self.disk = Disk(state_folder and state_folder / STORE_FILE, machine.worker("the disk"), machine.clock)
        self._committer = Committer(self.disk, plan.gateway.commit_every)
        self.clock_watch = ClockWatch(machine, self.disk, plan.gateway.trust_clock)
        self.parts = Assembly(plan, machine, self.disk, self._committer, self.clock_watch.times, buses)
        every_s = plan.gateway.checkpoint_every
        state = GraphState([*self.parts.sources, *self.parts.nodes], self.parts.graph.edges, every_s)
        self._checkpoints = Checkpoints(state, self.parts.sinks, self.disk, self._committer, every_s)
        if any(isinstance(source.driver, RecordFeed) for source in plan.sources):
            from tickgate.service.fleets import connect_fleets

            connect_fleets(self.parts, self._checkpoints, self.disk, plan.gateway.commit_every)
        self.scheduler = Scheduler(SchedulerConfig(shutdown_timeout_s=None), machine.clock)
        self.scheduler.register(self.parts.graph)

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set, every source has ended, or no sink can deliver again. Raises if a task of ours fails."""
        saved = await self._checkpoints.load()
        await self.clock_watch.load()
        self._resume_backlogs()
        stepper = Stepper(self.scheduler)
        stepper.start()
        self._checkpoints.state.restore(saved)
        reading = _start(source.run() for source in self.parts.sources)
        carrying = _start(sink.courier.run() for sink in self.parts.sinks)
        storing = _start([self._committer.run(), self._checkpoints.run(), self._watch_clock()])
        endings = _start([stop.wait(), self._all_sinks_finished(), self._all_sources_ended()])
        try:
            done, _ = await asyncio.wait(reading + carrying + storing + endings, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            await _cancel(endings + reading)
            self.parts.buses.close()
            self._checkpoints.prepare_to_stop()
            stepper.stop()
            await self._flush()
            await _cancel(carrying + storing)
            saving = asyncio.create_task(self._checkpoints.save_all())
            await asyncio.wait([saving], timeout=STALL_S)
            self._report_losses(saving.done() and saving.result())
            await self.disk.close()

    async def _watch_clock(self) -> None:
        await self.clock_watch.run(self._wake_couriers)
        await asyncio.Event().wait()

    def _wake_couriers(self) -> None:
        for sink in self.parts.sinks:
            sink.courier.notice(len(sink.backlog))

    async def use_store(self, work: Callable[[Store], T]) -> T:
        """Read or change the stored backlogs while they are in use. Raises DiskFault."""
        backlogs = [sink.backlog for sink in self.parts.sinks if sink.settings.spools]

        def store_and_recount() -> Snapshot:
            return Snapshot([backlog for backlog in backlogs if not backlog.awaits_commit], {})

        await self._committer.commit(store_and_recount)
        async with self.disk.turn:
            result = await self.disk.transact(work)
        await self._committer.commit(store_and_recount)
        return result

    def _resume_backlogs(self) -> None:
        for sink in self.parts.sinks:
            sink.backlog.resume()
        names = {sink.name for sink in self.parts.sinks}
        for (name, _), usage in self.disk.usage().items():
            if name not in names and usage.records:
                fix = "Give a sink that name to deliver them."
                message = f'the spool keeps {usage.records} records of sink "{name}", which is not running. {fix}'
                get_logger().warning("spool.orphaned", message, sink=name)

    async def _all_sinks_finished(self) -> None:
        for finished in [sink.courier.finished for sink in self.parts.sinks] or [asyncio.Event()]:
            await finished.wait()

    async def _all_sources_ended(self) -> None:
        for ended in [source.ended for source in self.parts.sources] or [asyncio.Event()]:
            await ended.wait()
        before = math.inf
        while 0 < (left := sum(len(sink.backlog) for sink in self.parts.sinks)) < before:  # A replay outruns an uplink.
            before = left
            await self._flush()
        if failures := [source.ending for source in self.parts.sources if source.ending]:
            raise ReplayFailed("\n".join(failures))

    async def _flush(self) -> None:
        lasting = self.disk.path is not None
        await asyncio.gather(
            *(
                sink.courier.flush(_FLUSH_SPOOLED_S if sink.settings.spools and lasting else _FLUSH_UNSPOOLED_S)
                for sink in self.parts.sinks
            )
        )

    def _report_losses(self, saved: bool) -> None:
        for sink in self.parts.sinks:
            kept = saved and sink.settings.spools and self.disk.path is not None
            if len(sink.backlog) and not kept and not sink.courier.finished.is_set():
                message = f'sink "{sink.name}": {len(sink.backlog)} records were not delivered, and are not all stored'
                get_logger().warning("sink.undelivered", message, sink=sink.name)


def _start(coroutines: Iterable[Coroutine[Any, Any, Any]]) -> list[asyncio.Task[Any]]:
    return [asyncio.create_task(coroutine) for coroutine in coroutines]


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
