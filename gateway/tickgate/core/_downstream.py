"""What lies beyond an output, and whether it can deliver. Error outputs and commands are not part of the way."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tickgate.core.node import Node


class Downstream:
    def __init__(self, node: "Node", port: str) -> None:
        self._readers = _readers(node, port)
        outputs: dict[Node, list[list[Node]]] = {}
        ahead = list(self._readers)
        while ahead:
            if (each := ahead.pop()) not in outputs and each is not node:
                outputs[each] = [fan for o in each.outputs if o.name != "error" and (fan := _readers(each, o.name))]
                ahead += [reader for fan in outputs[each] for reader in fan]
        self._farthest_first = sorted(outputs.items(), key=lambda entry: -entry[0].get_depth())
        self.nodes = tuple(each for each, _ in reversed(self._farthest_first))

    def is_down(self) -> bool:
        down: set[Node] = set()
        for node, outputs in self._farthest_first:
            if node.is_down() or (down and outputs and _is_cut_off(node, outputs, down)):
                down.add(node)
        return not down.isdisjoint(self._readers)


def _is_cut_off(node: "Node", outputs: Iterable[list["Node"]], down: set["Node"]) -> bool:
    return (all if node.avoids_outages else any)(not down.isdisjoint(readers) for readers in outputs)


def _readers(node: "Node", port: str) -> list["Node"]:
    return [edge.target for edge in node._runner.routes[port][1] if edge.target_port.name != "ctl"]
