"""A hub's view of its gateways: as problems, as rows of the status, and as the `health` source's fields."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tickgate.kit import Values
from tickgate.observability.health import Problem
from tickgate.readings.record import format_time
from tickgate.service.fleet.member import GONE, Member
from tickgate.service.fleet.roster import Roster

STATES = ("silent", "problem", "offline", "unknown", "up")  # Worst first.

_MAX_NAMED, _MAX_NAME_CHARS = 5, 40  # So that they fit a record's text.
_MAX_SEARCH_WORDS = 8
_CAUSES = {
    "offline": "the broker has lost its connection. Check its power and its network",
    "stopped": "it was stopped. Start it",
    "online": "the broker says that it is connected, but no records come. Run `tickgate status` there",
}
_NO_CAUSE = "its records have stopped. Check its power and its network"


def state_of(roster: Roster, member: Member) -> str:
    if member.silent_at is not None:
        return "silent"
    if member.unwell_at is not None:
        return "problem"
    if not roster.is_listening:
        return "unknown"
    if member.link in GONE and member.quiet_from <= member.link_from:
        return "offline"
    return "up"


def name_some(names: Sequence[str]) -> str:
    shown = (name if len(name) <= _MAX_NAME_CHARS else f"{name[: _MAX_NAME_CHARS - 1]}…" for name in names[:_MAX_NAMED])
    more = f" and {len(names) - _MAX_NAMED:,} more" if names[_MAX_NAMED:] else ""
    return ", ".join(f'"{name}"' for name in shown) + more


def silence_text(roster: Roster, names: Sequence[str]) -> str:
    if len(names) == 1:
        cause = _CAUSES.get(roster.members[names[0]].link, _NO_CAUSE)
        return f"gateway {name_some(names)} is silent: {cause}, or forget it with `tickgate fleet --forget NAME`."
    return (
        f"{len(names):,} of {len(roster.members):,} gateways are silent: {name_some(names)}. Check their power and "
        "their network. `tickgate fleet` lists them, and its `--forget` is for one that is off on purpose."
    )


def problems_of(roster: Roster, now: float) -> Iterator[Problem]:
    """One for each cause, however many gateways share it."""
    if silent := _silent(roster):
        yield Problem("fleet", "", silence_text(roster, list(silent)), min(silent.values()))
    if unwell := _unwell(roster):
        names = name_some(list(unwell))
        who = f"{len(unwell):,} gateways report problems: {names}"
        who = who if len(unwell) > 1 else f"gateway {names} reports a problem"
        is_told = all(roster.members[name].report.problem for name in unwell)
        fix = "`tickgate fleet` shows" if is_told else "Run `tickgate status` there for"
        yield Problem("fleet", "", f"{who}. {fix} the cause.", min(unwell.values()))
    away = roster.turned_away
    if away.is_recent(now) and len(roster.members) >= roster.options.max_gateways:
        text = (
            f"the hub follows {len(roster.members):,} gateways, and has no room for more, such as "
            f"{name_some([away.example])}. Their records are passed on, but their silence would go unseen. "
            f'Raise `max_gateways` on source "{roster.name}", or run `tickgate fleet --forget-silent`.'
        )
        yield Problem("fleet", "", text, away.since)


def health_values(rosters: Sequence[Roster]) -> Values:
    silent = [name for roster in rosters for name in _silent(roster)]
    return {
        "gateways": sum(len(roster.members) for roster in rosters),
        "gateways_silent": len(silent),
        "gateways_with_problems": sum(len(_unwell(roster)) for roster in rosters),
        "silent_names": name_some(silent).replace('"', "") or "none",
    }


def fleet_status(rosters: Sequence[Roster], search: str = "", most: int | None = None) -> dict[str, Any]:
    """The counts are of all. A gateway is found if each word of `search` is in its name, state or version."""
    words = search.casefold().split()[:_MAX_SEARCH_WORDS]
    found = [
        (state_of(roster, each), name, each, roster) for roster in rosters for name, each in roster.members.items()
    ]
    counts, total = Counter(state for state, _, _, _ in found), len(found)
    for word in words:
        found = [each for each in found if word in f"{each[1]} {each[0]} {each[2].report.version or ''}".casefold()]
    worst = heapq.nsmallest(len(found) if most is None else most, found, key=lambda each: _rank(*each[:3]))
    return {
        "total": total,
        "states": {state: counts[state] for state in STATES},
        "found": len(found),
        "gateways": [_row(*each) for each in worst],
    }


def _silent(roster: Roster) -> dict[str, float]:
    """With when each fell silent. The newest come first, since they are the news."""
    found = [(name, each.silent_at) for name, each in roster.members.items() if each.silent_at is not None]
    return dict(sorted(found, key=lambda each: (-each[1], each[0])))


def _unwell(roster: Roster) -> dict[str, float]:
    members = roster.members.items()
    found = [(name, each.unwell_at) for name, each in members if each.unwell_at is not None and each.silent_at is None]
    return dict(sorted(found, key=lambda each: (-each[1], each[0])))


def _rank(state: str, name: str, member: Member) -> tuple[int, float, int, int, str]:
    """A backlog counts by its number of digits, so that rows do not change places with each small one."""
    report = member.report
    backlog = len(str(report.backlog)) if (report.backlog or 0) >= 100 else 0
    return STATES.index(state), -(member.silent_at or 0.0), -(report.problems or 0), -backlog, name


def _row(state: str, name: str, member: Member, roster: Roster) -> dict[str, Any]:
    now, now_ns, report = roster.clock.monotonic(), roster.clock.time_ns(), member.report
    age_s = member.age_s(now, now_ns)
    report_age_s = age_s if report.is_live else age_s + member.heard_at - member.report_at
    has_told = report.source is not None or report.problems is not None
    return {
        "name": name,
        "source": roster.name,
        "state": state,
        "last_heard": format_time(now_ns - round(age_s * 1e9)),
        "age_s": round(age_s, 3),
        "connection": None if member.link in ("wrong", "unknown") else member.link,
        "lag_s": None if member.lag_s is None else round(member.lag_s, 3),
        "version": report.version,
        "problems": report.problems,
        "problem": report.problem if report.problems else None,
        "sources_down": report.sources_down,
        "backlog": report.backlog,
        "report_age_s": round(report_age_s, 3) if has_told else None,
    }
