"""The gateway's part in `tickgate apply`: it runs a graph that is in no file yet, and can go back to the one before.

The files and the last good graph change only once the new graph is kept. So if the command is killed, the gateway goes
back by itself, and after a power cut it starts with the old graph. For files that were edited in place, or half
replaced, a mark in the state folder tells the next start that they are not to be trusted.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tickgate.config.plan import GraphPlan
from tickgate.config.toml.problems import InvalidGraph
from tickgate.delivery.store.database import Store
from tickgate.delivery.store.disk import DiskFault
from tickgate.kit.blocking import Worker
from tickgate.nodes.stateful import Stateful
from tickgate.observability.logging import get_logger
from tickgate.service.control.client import ControlError
from tickgate.service.folders import write_if_changed
from tickgate.service.gateway import CannotReload, Gateway
from tickgate.service.process.graph_keeper import GraphKeeper
from tickgate.service.process.trial_mark import digests_of, is_unproven

LEASE_S = 30.0  # How long a trial goes on with no word from the command.

_WRITE_S = 10.0

Changes = dict[str, list[str]]


def offer_file(graph: Path) -> Path:
    """Beside the graph, so that only who may change that can offer another."""
    return graph.with_name(f".{graph.name}.trial")


class Trial:
    def __init__(
        self,
        keeper: GraphKeeper,
        gateway: Gateway,
        reloading: asyncio.Lock,
        take_up: Callable[[GraphPlan], Awaitable[Changes]],
    ) -> None:
        self._keeper, self._gateway, self._reloading, self._take_up = keeper, gateway, reloading, take_up
        self._extra_sinks: set[str] = set()
        self._lease: asyncio.Task[None] | None = None

    async def answer(self, step: str) -> Any:
        keeper = self._keeper
        async with self._reloading:
            match step:
                case "describe":
                    copy = keeper.copy and str(keeper.copy.absolute())
                    facts = {"file": keeper.name, "running": digests_of(keeper.running), "copy": copy}
                    return facts | {"is_unsettled": keeper.is_trying or bool(keeper.errors)}
                case "begin":
                    return await self._begin()
                case "renew":
                    self._renew()
                    return keeper.is_trying
                case "back":
                    return await self._go_back()
        return await {"settle": keeper.settle}[step]()

    async def _begin(self) -> Changes:
        keeper = self._keeper
        try:
            texts = json.loads((file := offer_file(Path(keeper.name))).read_bytes())
        except OSError as error:
            raise ControlError(f"the gateway cannot read {file}: {error.strerror}") from None
        await self._mark(texts)
        try:
            plan = keeper.load_from(texts)
            self._spare_totals(plan)
            self._extra_sinks = self._only_added(plan)
            changes = await self._take_up(plan)
        except (InvalidGraph, CannotReload) as error:
            self._review_files()
            raise ControlError(str(error)) from None
        keeper.is_trying = True
        self._renew()
        get_logger().info("gateway.trying", "a new graph is on trial", **changes)
        return changes

    async def _mark(self, texts: Mapping[str, str]) -> None:
        """A disk that fails is no reason to refuse a graph, which may be what mends it."""
        await self._keeper.settle()
        if mark := self._keeper.mark:
            self._keeper.is_marked = True
            with closing(Worker("the disk")) as worker, suppress(OSError):
                await worker.call(lambda: write_if_changed(mark, json.dumps(digests_of(texts)).encode()), _WRITE_S)

    def _spare_totals(self, plan: GraphPlan) -> None:
        """A reload forgets a total that it removes, but going back must find it."""
        staying = {node.name: node.type for node in plan.nodes}
        for planned, node in zip(self._gateway.plan.nodes, self._gateway.topology.nodes, strict=True):
            if isinstance(node, Stateful) and node._follows_renames and staying.get(planned.name) != planned.type:
                node._outlives_removal = True

    def _only_added(self, plan: GraphPlan) -> set[str]:
        """The new sinks, unless they may get records in place of an old one, or have a backlog from before."""
        edges = {sink.name: sink.edges for sink in plan.sinks}
        if any(edge not in edges.get(sink.name, ()) for sink in self._gateway.plan.sinks for edge in sink.edges):
            return set()
        old = {sink.name for sink in self._gateway.plan.sinks} | {name for name, _ in self._gateway.disk.usage()}
        return edges.keys() - old

    async def _clear_extra_backlogs(self) -> None:
        """Nothing would deliver them, so they would be a problem for ever."""

        def clear(store: Store) -> int:
            count = 0
            for lane in lanes:
                with store.rows(lane) as rows:
                    ids = [row.id for row in rows]
                count += store.drop(lane, ids)
            return count

        if lanes := [lane for lane in self._gateway.disk.usage() if lane[0] in self._extra_sinks]:
            with suppress(DiskFault):
                count = await self._gateway.use_store(clear)
                message = f"{count:,} records are dropped, which only the sinks of the new graph were to get"
                get_logger().warning("gateway.trial_dropped", message, sinks=sorted(self._extra_sinks))

    def _renew(self) -> None:
        if self._lease:
            self._lease.cancel()
        self._lease = asyncio.create_task(self._expire()) if self._keeper.is_trying else None

    async def _expire(self) -> None:
        while self._keeper.is_trying:
            await asyncio.sleep(LEASE_S)
            async with self._reloading:
                with suppress(ControlError):
                    await self._go_back()

    async def _go_back(self) -> None:
        keeper = self._keeper
        if keeper.is_trying:
            try:
                changes = await self._take_up(keeper.load_from(keeper.running))
            except (InvalidGraph, CannotReload) as error:
                get_logger().error("gateway.cannot_go_back", f"the graph on trial goes on: {error}")
                raise ControlError(f"the gateway cannot go back, and will try again: {error}") from None
            keeper.is_trying = False
            get_logger().warning("gateway.went_back", "the new graph was not kept, so the old one runs", **changes)
            await self._clear_extra_backlogs()
        self._review_files()

    def _review_files(self) -> None:
        """Take the mark away, unless a start would need it."""
        keeper = self._keeper
        with suppress(InvalidGraph):
            keeper.load()
            if keeper.loaded == keeper.running:
                keeper.accept()
            elif keeper.mark and is_unproven(keeper.loaded, keeper.running, keeper.mark):
                keeper.note_unproven()
