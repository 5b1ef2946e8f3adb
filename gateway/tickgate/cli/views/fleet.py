"""A hub's gateways, as text."""

from collections.abc import Mapping
from typing import Any

from tickgate.cli.views.terminal import columns, printable, spell_span

TITLES = ("GATEWAY", "STATE", "HEARD", "VERSION", "PROBLEMS", "BACKLOG", "")

_NAME_CHARS = 64
_OLD_S = 300.0
_OLD_REPORT_S = 900.0
_CONNECTIONS = {"online": "still connected", "offline": "connection lost", "stopped": "was stopped"}


def fleet_view(fleet: Mapping[str, Any], most: int | None = None) -> str:
    rows = gateway_rows(fleet)[:most]
    counts = ", ".join(f"{count:,} {state}" for state, count in fleet["states"].items() if count)
    lines = [f"Gateways: {counts or 'none heard yet'}", *([columns([TITLES, *rows])] if rows else [])]
    told = [(row[0], each.get("problem")) for row, each in zip(rows, fleet["gateways"], strict=False)]
    lines += [printable(f"! {name}: {problem}") for name, problem in told if problem]
    if more := fleet["found"] - len(rows):
        lines.append(f"and {more:,} more: tickgate fleet")
    elif fleet["total"] and not rows:
        lines.append("None has that in its name, state or version.")
    if any(each["report_age_s"] is None for each in fleet["gateways"][:most]):
        lines.append("A gateway tells its problems and backlog only under MQTT 5, or if it has a `health` source.")
    return "\n".join(lines)


def gateway_rows(fleet: Mapping[str, Any]) -> list[tuple[object, ...]]:
    return [
        (
            each["name"] if len(each["name"]) <= _NAME_CHARS else f"{each['name'][: _NAME_CHARS - 1]}…",
            each["state"],
            f"{spell_span(each['age_s'])} ago",
            each["version"] or "-",
            *("-" if each[key] is None else f"{each[key]:,}" for key in ("problems", "backlog")),
            ", ".join(_notes(each)),
        )
        for each in fleet["gateways"]
    ]


def _notes(gateway: Mapping[str, Any]) -> list[str]:
    notes = []
    if gateway["state"] in ("silent", "offline") and gateway["connection"]:
        notes.append(_CONNECTIONS[gateway["connection"]])
    if down := gateway["sources_down"]:
        notes.append(f"{down:,} source{'s' * (down > 1)} down")
    if (lag_s := gateway["lag_s"] or 0) > _OLD_S:
        notes.append(f"records {spell_span(lag_s)} old")
    elif lag_s < -_OLD_S:
        notes.append(f"clock {spell_span(-lag_s)} ahead")
    if (gateway["report_age_s"] or 0) > gateway["age_s"] + _OLD_REPORT_S:
        notes.append(f"health as of {spell_span(gateway['report_age_s'])} ago")
    return notes
