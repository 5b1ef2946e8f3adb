"""A running gateway: start everything, take up a changed plan, and stop in the order that loses nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tickgate.config.plan import GraphPlan
from tickgate.core import Scheduler, SchedulerConfig
from tickgate.delivery.checkpoints.graph_state import GraphState
from tickgate.delivery.sink import Sink
from tickgate.delivery.spooler import Spooler
from tickgate.delivery.store import STORE_FILE
from tickgate.delivery.store.database import Store
from tickgate.delivery.store.disk import DISK_WORKER, Disk, DiskFault
from tickgate.devices.buses.registry import Buses
from tickgate.devices.machine import Machine
from tickgate.kit.gateway_view import GatewayView
from tickgate.observability.health import Problem
from tickgate.service.clock_watch import ClockWatch
from tickgate.service.endings import all_sinks_finished, all_sources_ended
from tickgate.service.field_cap import FieldCap
from tickgate.service.listener import LifecycleListener as LifecycleListener
from tickgate.service.plan_diff import PlanDiff
from tickgate.service.stepper import Stepper
from tickgate.service.tasks import Tasks
from tickgate.service.topology import SharedResources, Topology

if TYPE_CHECKING:
    from tickgate.service.remote.remotes import Remotes

T = TypeVar("T")

_PATIENCE_S = 15.0  # With the disk, of a reload or a stop.
_ENDINGS = ("all sinks finished", "all sources ended")


class CannotReload(Exception):
    """The old graph goes on. The text gives the cause."""


class Gateway:
    def __init__(
        self,
        plan: GraphPlan,
        machine: Machine,
        state_folder: Path | None,
        buses: Buses | None = None,
        *,
        _simulated_history: Path | None = None,
    ) -> None:
        """With no `state_folder` it starts empty, and open windows are emitted at the end instead of saved."""
        self.machine = machine
        if _only_replays(plan):
            state_folder = None  # A replay neither takes from a real run's state nor adds to it.
        self.keeps_state = state_folder is not None
        self._state_folder = state_folder
        is_real = self.keeps_state and not machine.marks_records_simulated
        self.disk = Disk(state_folder and state_folder / STORE_FILE, machine.worker(DISK_WORKER), machine.clock)
        self.clock_watch = ClockWatch(machine, self.disk, plan.gateway.trust_clock)
        self.field_cap = FieldCap(machine.clock)
        self._spooler = Spooler(self.disk, self.clock_watch.times, machine.clock, plan.gateway.commit_every)
        self.scheduler = Scheduler(SchedulerConfig(shutdown_timeout_s=None), machine.clock)
        self.stepper = Stepper(self.scheduler)
        self._shared = SharedResources(
            machine,
            self._spooler,
            self.clock_watch.times,
            buses or Buses(machine),
            self.stepper,
            lambda: (self.topology, self.problems()),
            self._view,
            state_folder if is_real else _simulated_history or state_folder,
        )
        self._checkpoints = self._spooler.checkpoints
        self._listeners: list[LifecycleListener] = []
        self.problem_finders: list[Callable[[float], list[Problem]]] = []  # Of what runs beside the graph.
        self._reshaping = asyncio.Lock()
        self.is_stopping = False
        self.remotes: Remotes | None = None
        self.has_crashed = False  # In a drill. Its stop then leaves the outputs as they are.
        self.topology = Topology(plan, self._shared)
        self._follow(_state_of(self.topology))
        self._connect_outputs(None)
        if plan.renames:
            from tickgate.delivery.renaming import follow_renames

            self._spooler.follow_renames = partial(follow_renames, renames=plan.renames)
        self.scheduler.register(self.topology.graph)

    @property
    def plan(self) -> GraphPlan:
        return self.topology.plan

    def problems(self) -> list[Problem]:
        """The one judgement that every view shows. It is made when asked for, so it costs no wakeup."""
        now = self.machine.clock.monotonic()
        finders = [
            *(source.problems for source in self.topology.sources),
            self.topology.problems,
            *(sink.problems for sink in self.topology.sinks),
            self._spooler.problems,
            self.clock_watch.problems,
            self.field_cap.problems,
            *self.problem_finders,
        ]
        return [problem for find in finders for problem in find(now)]

    def _view(self) -> GatewayView:
        from tickgate.service.uplink_view import UplinkView

        return UplinkView(self.topology, self.problems, self.machine.clock.monotonic(), self._state_folder)

    def watch(self, listener: LifecycleListener) -> None:
        """Call it before `run`."""
        self._listeners.append(listener)
        listener.on_built(self.topology)

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set, every source has ended, or no sink can deliver again. Raises if a task of ours fails."""
        with self.field_cap.listening():
            await self._run(stop)

    async def _run(self, stop: asyncio.Event) -> None:
        self._tasks = tasks = Tasks()
        async with self._reshaping:
            self._start_outputs()  # The safe state waits for no disk.
            saved = await self._spooler.open(self.clock_watch.load)
            self.stepper.start()
            self._checkpoints.state.restore(saved)
            if saved is None:
                self._checkpoints.suspend()
            self._start_sources()
            self._start_sinks()
            await self._follow_remotes()
            tasks.start(self._spooler.committer, self._spooler.committer.run())
            tasks.start(self.disk, self._spooler.mend())
            tasks.start(self.clock_watch, self._watch_clock())
            tasks.start(stop, stop.wait())
        try:
            (await tasks.first_ended).result()
        finally:
            self.is_stopping = True
            await self._make_safe("the gateway is stopping")
            with suppress(TimeoutError):  # A reload may be waiting for a disk that does not answer.
                await asyncio.wait_for(self._reshaping.acquire(), _PATIENCE_S)
            await self._stop()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """It runs beside the block, and stops at its end."""
        stop = asyncio.Event()
        task = asyncio.create_task(self.run(stop))
        try:
            yield
        finally:
            stop.set()
            await task

    async def reload(self, plan: GraphPlan) -> PlanDiff:
        """Change only what differs. Raises CannotReload."""
        async with self._reshaping:
            if _only_replays(plan) != _only_replays(self.plan):
                raise CannotReload("a graph of replays alone keeps no state, so this change takes a restart")
            async with self._disk_turn() as stored:  # No commit may see half of each graph.
                old, old_state = self.topology, self._checkpoints.state
                await self._swap(plan, stored)
            self._start_sources()
            await self._follow_remotes()
            gone = [sink for sink in old.sinks if sink not in self.topology.sinks]
            old_state.dismiss(self._checkpoints.state, await self._checkpoints.save_now())
            await self._retire(gone)
            self._start_sinks()
            return self.topology.changes

    @asynccontextmanager
    async def _disk_turn(self) -> AsyncIterator[dict[str, str] | None]:
        """Gives the states on disk, or None if they cannot be taken up now."""
        async with AsyncExitStack() as stack:
            stored = None
            try:
                async with asyncio.timeout(_PATIENCE_S):
                    await stack.enter_async_context(self.disk.turn)
                    if self._checkpoints.outage is None:
                        with suppress(DiskFault):
                            stored = await self.disk.transact(Store.read_states)
            except TimeoutError:
                self.disk.note_stall(_PATIENCE_S)
                raise CannotReload("the disk does not answer. Check the card, and reload again") from None
            yield stored

    async def _swap(self, plan: GraphPlan, stored: dict[str, str] | None) -> None:
        if self.is_stopping:
            raise CannotReload("the gateway is stopping")
        for listener in self._listeners:
            plan = listener.adapt(plan)
        old, old_state = self.topology, self._checkpoints.state
        try:
            if plan.renames and plan.renames.since(old.plan.renames):
                from tickgate.service.renames import take_up_renames

                stored = await take_up_renames(self._spooler, old.plan, plan)
                await self._tasks.cancel(old.sinks)  # They would take the new name for another part.
            topology = Topology(plan, self._shared, old)
        except DiskFault:
            raise CannotReload("the disk fails, so the rename waits. Mend that, and run `tickgate reload`") from None
        except ValueError as error:
            raise CannotReload(f"a node cannot be made: {error}") from None
        await self._make_safe("a reload has changed or removed it", staying=topology.outputs)
        leaving = [source for source in old.origins if source not in topology.origins]
        await self._tasks.cancel([*leaving, self._checkpoints, *_ENDINGS])
        topology.idle_buses.close()
        self.topology, state = topology, _state_of(topology)
        topology.show_sources()
        self._connect_outputs(old)
        for listener in self._listeners:
            listener.on_built(topology)
        old_state.prepare_to_yield(state)
        self.scheduler._replace(topology.graph)
        state.succeed(old_state, stored)
        for sink in topology.sinks:  # The checkpoint on disk is still the old graph's.
            self._checkpoints.hold_back(sink.backlog)
        self._follow(state)
        if stored is None:
            self._checkpoints.suspend()
        self._spooler.committer.set_interval(plan.gateway.commit_every)
        self.clock_watch.trusts_clock = plan.gateway.trust_clock

    def _follow(self, state: GraphState) -> None:
        options = self.plan.gateway
        self._checkpoints.follow(state, options.checkpoint_every)
        if any(source.is_feed for source in self.plan.sources):
            from tickgate.service.fleet.wiring import connect_fleets

            connect_fleets(self.topology.graph, self._checkpoints, options.commit_every)

    def _connect_outputs(self, old: Topology | None) -> None:
        if switchboard := self.topology.switchboard:
            switchboard.connect(old.switchboard if old else None, self._checkpoints.save_soon)

    async def _follow_remotes(self) -> None:
        if not self.remotes and any(output.remote for output in self.plan.outputs) and not self.machine.is_isolated:
            from tickgate.service.remote.remotes import Remotes

            self.remotes = Remotes(self.machine, self._tasks)
            self.problem_finders.append(self.remotes.problems)
        if self.remotes and not self.is_stopping:
            await self.remotes.follow(self.topology)

    def _start_outputs(self) -> None:
        running = set(self._tasks.owners())
        for output in self.topology.outputs:
            if output not in running:
                self._tasks.start(output, output.run())

    async def _make_safe(self, reason: str, staying: Sequence[object] = ()) -> None:
        if (switchboard := self.topology.switchboard) and not self.has_crashed:
            await switchboard.make_safe(reason, staying)

    def _start_sources(self) -> None:
        for listener in self._listeners:
            listener.on_started()
        self._start_outputs()
        for output in () if self.is_stopping else self.topology.outputs:
            output.enable()
        running = set(self._tasks.owners())
        for source in self.topology.sources:
            if source not in running:
                self._tasks.start(source, source.run())
        self._tasks.start(self._checkpoints, self._checkpoints.run())

    def _start_sinks(self) -> None:
        running = set(self._tasks.owners())
        for sink in self.topology.sinks:
            if sink not in running:
                self._tasks.start(sink, sink.sender.run())
        self._tasks.start(_ENDINGS[0], all_sinks_finished(self.topology))
        self._tasks.start(_ENDINGS[1], all_sources_ended(self.topology, self._spooler))
        self._spooler.report_orphans({sink.name for sink in self.topology.sinks})

    async def _retire(self, sinks: Sequence[Sink]) -> None:
        """One that is replaced leaves its backlog to its heir; one that is removed leaves it in the spool."""
        removed = [sink for sink in sinks if sink.name not in {heir.name for heir in self.topology.sinks}]
        await self._spooler.flush([sink for sink in sinks if sink in self._tasks.owners()])
        await self._tasks.cancel(sinks)
        remaining = [sink.sender.uplink for sink in self.topology.sinks]
        for sink in sinks:
            await sink.sender.retire(remaining, self.machine.worker(f'sink "{sink.name}"'))
        await self._spooler.retire(removed)

    async def _stop(self) -> None:
        await self._make_safe("the gateway is stopping")  # Those too that a reload has made meanwhile.
        await self._tasks.cancel([*_ENDINGS, *self.topology.origins])
        self._shared.buses.close()
        await self._tasks.cancel([self.disk])
        await self._spooler.prepare_to_stop()
        self.stepper.stop()
        await self._spooler.flush(self.topology.sinks)
        await self._tasks.cancel(self._tasks.owners())
        await self._spooler.close(self.topology.sinks)

    async def _watch_clock(self) -> None:
        await self.clock_watch.run(self._wake_senders)
        await asyncio.Event().wait()

    def _wake_senders(self) -> None:
        for sink in self.topology.sinks:
            sink.sender.notice(len(sink.backlog))

    async def use_store(self, work: Callable[[Store], T]) -> T:
        """Read or change the stored backlogs while they are in use. Raises DiskFault."""
        return await self._spooler.use_store(self.topology.sinks, work)


def _only_replays(plan: GraphPlan) -> bool:
    return bool(plan.sources) and all(source.replay for source in plan.sources)


def _state_of(topology: Topology) -> GraphState:
    parts = [*topology.origins, *topology.nodes, *topology.rosters]
    return GraphState(parts, topology.graph.edges, topology.plan.gateway.checkpoint_every)
