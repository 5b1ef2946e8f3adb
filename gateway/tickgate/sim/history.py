"""A run on the virtual clock reaches no server, but it does write its history if it is given a state folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from tickgate.config.plan import GraphPlan, SinkPlan
from tickgate.kit.uplinks import Accepted, Outcome, TryAgain, Uplink, UplinkContext
from tickgate.readings import Record
from tickgate.sim.drills.uplink_proxy import UplinkProxy
from tickgate.sim.setting import with_printing_uplinks

T = TypeVar("T")


class _AlsoPrinting(UplinkProxy):
    def __init__(self, uplink: Uplink, printer: Uplink) -> None:
        super().__init__(uplink)
        self._printer = printer

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        await self._printer.connect(replace(context, run_blocking=_call_at_once))
        return await self._uplink.connect(context)

    async def send(self, records: Sequence[Record]) -> Outcome:
        outcome = await self._uplink.send(records)
        return await self._printer.send(records) if isinstance(outcome, Accepted) else outcome

    async def disconnect(self) -> None:
        await self._uplink.disconnect()
        await self._printer.disconnect()


async def _call_at_once(function: Callable[[], T], timeout_s: float) -> T:
    """Printing is no work of the disk, which a drill may have broken."""
    return function()


def with_real_history(
    plan: GraphPlan, with_printers: Callable[[GraphPlan], GraphPlan] = with_printing_uplinks
) -> GraphPlan:
    def stand_in(sink: SinkPlan, printing: SinkPlan) -> SinkPlan:
        is_history = sink.type == "history"
        return replace(sink, uplink=_AlsoPrinting(sink.uplink, printing.uplink)) if is_history else printing

    return replace(plan, sinks=[*map(stand_in, plan.sinks, with_printers(plan).sinks)])
