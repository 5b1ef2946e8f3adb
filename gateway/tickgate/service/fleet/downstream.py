"""What a fleet source needs to know of the graph after it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from tickgate.delivery.sink import Sink

MAX_UNSAFE_RECORDS = 2000  # Fewer than make a sink merge, should the disk fail.

_MAX_UNSPOOLED_RECORDS = 2000


@dataclass(frozen=True)
class FleetOutputs:
    sinks: Sequence[Sink]  # All that its records can reach.
    only_sinks: bool  # Whether they get there through no node.
    checkpoint: Callable[[], Awaitable[bool]]  # Saves the source, these sinks, and all between them.
    commit_every_s: float
    checkpoint_soon: Callable[[], None]

    def is_behind(self) -> bool:
        """A sink with no spool has little room. If it is down, its edge's policy decides instead."""
        for sink in self.sinks:
            if not sink.settings.spools and len(sink.backlog) >= _MAX_UNSPOOLED_RECORDS and not sink.is_down():
                return True
        return False

    def has_secured(self, taken_by: float) -> bool:
        """Whether all that the sinks had taken by that monotonic time is delivered or stored."""
        return all(sink.has_secured(taken_by) for sink in self.sinks)
