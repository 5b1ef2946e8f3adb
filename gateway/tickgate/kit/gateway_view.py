"""The gateway as an uplink may see it: its health, and the shape of its graph. It serves uplinks that show the present.

Each answer is worked out when it is asked for, and nothing says when one changes. So an uplink asks when it is
scraped, or on a timer of its own.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # It imports the logger, which a driver's or an uplink's options do not need.
    from tickgate.observability.health import Problem


class AlarmState(NamedTuple):
    """One event of one alarm node, for one source."""

    gateway: str  # The source's. On a hub, it may be another gateway.
    source: str
    node: str
    event: str
    raised: bool


class GatewayView:
    """These defaults are those of an uplink with no gateway around it, as in a test."""

    def problems(self) -> Sequence["Problem"]:
        return ()

    def _counts(self) -> tuple[int, int] | None:
        """The sources that are down, and the records in all backlogs."""
        return None

    def alarms(self) -> Sequence[AlarmState]:
        """Every alarm, raised or not, whether or not its events reach this sink."""
        return ()

    def live_fields(self, source: str, stream: str | None) -> Collection[str] | None:
        """The fields that have a value, and are not stale. None if the gateway cannot tell."""
        return None

    def silent_gateways(self) -> Collection[str]:
        """On a hub, the other gateways that have fallen silent."""
        return ()

    def has_sink(self, sink: str) -> bool:
        """False for a sink that a reload has removed or renamed. It runs on until its last records are sent."""
        return True

    def can_reach(self, sink: str, gateway: str, source: str, stream: str | None, field: str) -> bool:
        """False only if the graph has no such sink, or no way to bring it that field."""
        return True

    def installation_id(self) -> str:
        """The same for each run with this state folder on this machine, whatever the gateway's name. It reads files."""
        return ""
