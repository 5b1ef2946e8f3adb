"""What `tickgate fleet` can ask of a hub."""

from typing import Any

from tickgate.config.toml.problems import quote, suggest
from tickgate.observability.logging import get_logger
from tickgate.service.control.client import ControlError
from tickgate.service.fleet.health import fleet_status, name_some
from tickgate.service.gateway import Gateway

_NO_HUB = 'this gateway is no hub: it has no source with driver = "mqtt".'


async def answer(gateway: Gateway, search: str = "", forget: list[str] | None = None, silent: bool = False) -> Any:
    """The gateways that it finds, or the names of those that it has forgotten."""
    if not (rosters := gateway.topology.rosters):
        raise ControlError(_NO_HUB)
    if not (forget or silent):
        return fleet_status(rosters, search)
    known, named = {name for roster in rosters for name in roster.members}, set(forget or ())
    for name in sorted(named - known):
        raise ControlError(f"the hub knows no gateway {quote(name)}{suggest(name, known)}")
    forgotten: set[str] = set()
    for roster in rosters:
        names = [n for n, each in roster.members.items() if n in named or (silent and each.silent_at is not None)]
        roster.forget(names)
        forgotten.update(names)
    if forgotten:
        get_logger().info("fleet.forgotten", f"forgot {name_some(sorted(forgotten))}")
        await gateway._checkpoints.save_now()
    return sorted(forgotten)
