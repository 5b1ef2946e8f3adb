"""Following a stall through the graph: from a node that holds its inputs, to those that wait for it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tickgate.core._runner import Runner


def waits_for_held(runner: "Runner") -> bool:
    """Whether its outbox waits, by way of other outboxes, for a node that holds its inputs."""
    seen, ahead = {runner}, [runner]
    while ahead:
        for lane in ahead.pop().outbox:
            target = lane.edge.target._runner
            if target._held:
                return True
            if target not in seen:
                seen.add(target)
                ahead.append(target)
    return False


def press_upstream(runner: "Runner") -> None:
    """It has stalled, so the patient edges behind it must now apply their policies to what waits."""
    seen, behind = {runner}, [runner]
    while behind:
        for edge in behind.pop().inputs:
            source = edge.source._runner
            for lane in [lane for lane in source.outbox if lane.edge is edge]:
                edge._refill(lane)
                if lane.waiting and source not in seen:
                    seen.add(source)
                    behind.append(source)
