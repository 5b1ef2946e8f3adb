"""The metrics of a hub's gateways. What a gateway has not told has no series."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from tickgate.observability.catalogue import Labels
from tickgate.service.gateway import Gateway

if TYPE_CHECKING:
    from tickgate.service.fleet.member import Member

_Read = Callable[[], Iterator[tuple[Labels, float]]]


def fleet_metrics(gateway: Gateway) -> dict[str, tuple[str, _Read]]:
    """By name: the help, and what reads it."""
    clock = gateway.machine.clock

    def members() -> Iterator[tuple[Labels, "Member"]]:
        for roster in gateway.topology.rosters:
            for name, member in roster.members.items():
                yield (("gateway", name), ("source", roster.name)), member

    def each(read: Callable[["Member"], float | None]) -> _Read:
        return lambda: ((labels, value) for labels, member in members() if (value := read(member)) is not None)

    def versions() -> Iterator[tuple[Labels, float]]:
        return (((*labels, ("version", told)), 1) for labels, member in members() if (told := member.report.version))

    def states() -> Iterator[tuple[Labels, float]]:
        if rosters := gateway.topology.rosters:
            from tickgate.service.fleet.health import fleet_status

            yield from (((("state", state),), n) for state, n in fleet_status(rosters, most=0)["states"].items())

    ages = each(lambda member: round(member.age_s(clock.monotonic(), clock.time_ns()), 3))
    return {
        "fleet_gateways": ("The gateways in each state.", states),
        "fleet_silent": ("1 while the gateway is silent.", each(lambda member: int(member.silent_at is not None))),
        "fleet_last_heard_seconds": ("Time since the gateway's last record came.", ages),
        "fleet_problems": ("The problems that it last reported.", each(lambda member: member.report.problems)),
        "fleet_backlog_records": ("The backlog that it last reported.", each(lambda member: member.report.backlog)),
        "fleet_info": ("1, with the gateway's version.", versions),
    }
