"""Finding drivers, nodes and uplinks by name. Each is imported only when asked for."""

import pkgutil
from functools import cache
from importlib.metadata import entry_points
from typing import Any

DRIVER_GROUP = "tickgate.drivers"

NODE_TYPES = {
    "control": "tickgate.nodes.control:ControlOptions",
    "exactly_once": "tickgate.nodes.exactly_once:ExactlyOnceOptions",
    "window": "tickgate.nodes.windows:WindowOptions",
}

SINK_TYPES = {
    "mqtt": "tickgate.uplinks.mqtt.uplink:Mqtt",
    "stdout": "tickgate.uplinks.stdout:Stdout",
}


@cache
def installed_drivers() -> dict[str, str]:
    """Ours and other packages' alike, as "module:Class" by name."""
    return dict(sorted((point.name.lower(), point.value) for point in entry_points(group=DRIVER_GROUP)))


def load(reference: str) -> Any:
    return pkgutil.resolve_name(reference)
