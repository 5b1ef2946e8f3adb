"""Expressions of plain names that seem to join two sources. Each is worked out for one source at a time.

These are warnings, so that the rest of such a graph still runs.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from tickgate.config.analysis.supplies import Supplies
from tickgate.config.plan import NodePlan, SourcePlan
from tickgate.config.toml.problems import Problems, quote
from tickgate.nodes._reporting import Origin, Supply

if TYPE_CHECKING:
    from tickgate.readings.expressions import Expression

APART = "A plain name is of one source at a time. To join two, write each name as SOURCE.FIELD"


def check_joins(
    problems: Problems, sources: Sequence[SourcePlan], nodes: Sequence[NodePlan], chosen: Collection[str]
) -> None:
    """The `chosen` nodes have a `from`; the others take every source, whatever it sends."""
    supplies = Supplies(sources, nodes)
    for node in nodes:
        arriving, used = supplies.arriving(node.edges), node.options.fields_used()
        for key, expression in node.options.expressions().items():
            senders = {origin[0] for origin, each in arriving.items() if any(map(each.may_have, expression.fields))}
            text = repeated_field(expression, senders) or _split(used[key], arriving, node.name in chosen)
            if text:
                problems.warn(("node", node.name, *key), text)


def repeated_field(expression: "Expression", senders: Collection[object]) -> str | None:
    if len(senders) < 2 or not expression.repeated:
        return None
    name = quote(min(expression.repeated))
    return f"{len(senders)} sources have {name}, and both uses of that name get the same value. {APART}"


def _split(names: Collection[str], arriving: Mapping[Origin, Supply], is_chosen: bool) -> str | None:
    had = {origin: [name for name in sorted(names) if name in each.fields] for origin, each in arriving.items()}
    partial = {origin: own for origin, own in had.items() if 0 < len(own) < len(names)}
    places = "; ".join(f"{quote(o[1] or o[0])} has {', '.join(map(quote, own))}" for o, own in [*partial.items()][:4])
    if partial and not any(all(map(each.may_have, names)) for each in arriving.values()):
        return f"no source has all of its fields, so it never has a result: {places}. {APART}"
    if not any(len(own) == len(names) for own in had.values()):
        is_spread = {name for own in partial.values() for name in own} == set(names)
        return f"its fields are declared by different sources: {places}. {APART}" if partial and is_spread else None
    if is_chosen and any(not arriving[origin].is_open for origin in partial):
        return f"a source with only some of its fields adds nothing to it: {places}. {APART}"
    return None
