"""From nodes and edges to runners that know their routes, in the order in which they start and stop."""

from collections import deque
from collections.abc import Iterator

from tickgate.core._runner import Runner
from tickgate.core.edge import Edge
from tickgate.core.node import Node


def wire(nodes: list[Node], edges: list[Edge]) -> list[Runner]:
    """Give each runner its edges and depth, and sort them upstream first."""
    for node in nodes:
        node._runner.routes = {port.name: (port.classes, []) for port in node.outputs}
        node._runner.inputs = []
        node._runner.depth = 0
    for edge in edges:
        edge.source._runner.routes[edge.source_port.name][1].append(edge)
        edge.target._runner.inputs.append(edge)
    ordered = _upstream_first([node._runner for node in nodes])
    passed = set()
    for runner in ordered:
        passed.add(runner)
        for target in _targets(runner):
            if target not in passed:
                target.depth = max(target.depth, runner.depth + 1)
    return ordered


def reached_from(runners: list[Runner]) -> set[Runner]:
    """These, and all that their data can reach."""
    reached, ahead = set(runners), list(runners)
    while ahead:
        new = set(_targets(ahead.pop())) - reached
        reached |= new
        ahead += new
    return reached


def _targets(runner: Runner) -> Iterator[Runner]:
    return (edge.target._runner for _, fan in runner.routes.values() for edge in fan if _orders(edge))


def _orders(edge: Edge) -> bool:
    """Commands often run against the flow, so an input named "ctl" says nothing of what is upstream."""
    return edge.target_port.name != "ctl"


def _upstream_first(runners: list[Runner]) -> list[Runner]:
    fed_by = {runner: sum(map(_orders, runner.inputs)) for runner in runners}
    unmet = dict(fed_by)
    free = deque(runner for runner in runners if not unmet[runner])
    ordered = []
    while free:
        ordered.append(free.popleft())
        for target in _targets(ordered[-1]):
            unmet[target] -= 1
            if not unmet[target]:
                free.append(target)
    tangled = [runner for runner in runners if unmet[runner]]
    tangled.sort(key=lambda runner: unmet[runner] == fed_by[runner])  # A cycle begins where messages enter it.
    return ordered + _reverse_postorder(tangled)


def _reverse_postorder(roots: list[Runner]) -> list[Runner]:
    """An order in which only the edges that close a cycle point backwards."""
    seen: set[Runner] = set()
    finished = []
    for root in roots:
        path = [] if root in seen else [(root, _targets(root))]
        seen.add(root)
        while path:
            if target := next((target for target in path[-1][1] if target not in seen), None):
                seen.add(target)
                path.append((target, _targets(target)))
            else:
                finished.append(path.pop()[0])
    return finished[::-1]
