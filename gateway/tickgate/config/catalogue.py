"""Finding drivers, nodes and uplinks by name. Each is imported only when asked for."""

import pkgutil
from functools import cache
from importlib.metadata import entry_points
from typing import Any

DRIVER_GROUP = "tickgate.drivers"

NODE_TYPES = {
    "alarm": "tickgate.nodes.alarm:AlarmOptions",
    "breaker": "tickgate.nodes.breaker:BreakerOptions",
    "control": "tickgate.nodes.control:ControlOptions",
    "deadband": "tickgate.nodes.deadband:DeadbandOptions",
    "derive": "tickgate.nodes.derive:DeriveOptions",
    "exactly_once": "tickgate.nodes.exactly_once:ExactlyOnceOptions",
    "filter": "tickgate.nodes.filter:FilterOptions",
    "merge": "tickgate.nodes.merges:MergeOptions",
    "python": "tickgate.nodes.python:PythonOptions",
    "rate": "tickgate.nodes.rate:RateOptions",
    "router": "tickgate.nodes.router_options:RouterOptions",
    "throttle": "tickgate.nodes.throttle:ThrottleOptions",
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
