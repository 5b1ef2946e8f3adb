"""Delivering plain data to a node that chooses among its inputs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tickgate.core.edge import NORMAL_BAND
from tickgate.core.inlet import Inlet

if TYPE_CHECKING:
    from tickgate.core._runner import Runner


class Chooser:
    __slots__ = ("_inlets", "_runner")

    def __init__(self, runner: "Runner") -> None:
        self._runner = runner
        self._inlets: Sequence[Inlet] = ()

    def follow_inputs(self) -> None:
        places = {port.name: at for at, port in enumerate(self._runner.node.inputs)}
        known = {inlet._lane.edge: inlet for inlet in self._inlets}
        inlets = [known.get(edge) or Inlet(edge) for edge in self._runner.inputs]
        self._inlets = tuple(sorted(inlets, key=lambda inlet: places[inlet.port]))

    def run_slice(self, quota: int) -> int:
        runner, count, waits = self._runner, 0, False
        try:
            while count < quota and not runner.paused and not waits:
                if inlet := self._choose():
                    count += runner._deliver(inlet._lane, 1)
                waits = inlet is None
        finally:
            # While the node waits no lane is ready, so that every arrival has it asked again.
            runner._ready[NORMAL_BAND].clear()
            runner._listed[NORMAL_BAND] = False
            for each in self._inlets:
                each._lane.ready = False
            if not waits:
                self.offer_inlets()
        return count

    def offer_inlets(self) -> None:
        for inlet in self._inlets:
            if inlet.depth and not inlet._lane.ready:
                self._runner.offer(inlet._lane)

    def _choose(self) -> Inlet | None:
        if not (filled := [inlet for inlet in self._inlets if inlet.depth]):
            return None
        may_wait = not self._runner._draining and not any(inlet.is_full() for inlet in filled)
        try:
            chosen = self._runner.node.choose_input(self._inlets, may_wait)
            if chosen in filled or (chosen is None and may_wait):
                return chosen
            if chosen is not None:
                raise ValueError("it must choose one of its inputs that has a message")
        except Exception as error:
            self._runner.fail(error, "choose_input")
        return max(filled, key=lambda inlet: (inlet.is_full(), inlet.depth))
