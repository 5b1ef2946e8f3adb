"""Which source can bring which field to each node. Unlike `streams`, it follows undeclared fields too."""

from collections.abc import Collection, Iterable
from functools import reduce

from tickgate.config.analysis.field_flow import placed, upstream_first
from tickgate.config.plan import EdgePlan, NodePlan, SourcePlan
from tickgate.nodes._reporting import Origin, Supply
from tickgate.readings import Field
from tickgate.readings.fields import Rare


class Supplies:
    def __init__(self, sources: Iterable[SourcePlan], nodes: Iterable[NodePlan]) -> None:
        self.sent: dict[str, dict[Origin, Supply]] = {each.name: {(each.name, None): _of(each)} for each in sources}
        for node in upstream_first(nodes):
            self.add(node)

    def add(self, node: NodePlan) -> None:
        """After the nodes upstream of it."""
        arriving = self.arriving(node.edges)
        sent = self.sent[node.name] = _at_homes(node, arriving) if node.options._homes else {}
        for (source, stream), supply in () if node.options._homes else arriving.items():
            origin = source, node.name if node.options.makes_stream else stream
            sent[origin] = _joined(sent.get(origin), _after(node, supply))

    def arriving(self, edges: Iterable[EdgePlan]) -> dict[Origin, Supply]:
        arriving: dict[Origin, Supply] = {}
        for edge in edges:
            for origin, supply in self.sent.get(edge.node, {}).items():
                if (chosen := _selected(supply, edge.fields)) is not None:
                    arriving[origin] = _joined(arriving.get(origin), chosen)
        return {origin: _yielding(supply, arriving.values()) for origin, supply in arriving.items()}


def _yielding(supply: Supply, supplies: Collection[Supply]) -> Supply:
    """A rare field gives its name up to any source that is more likely to have it."""
    taken = {
        name
        for name, field in supply.fields.items()
        if isinstance(field, Rare)
        and any(each.may_have(name) and not isinstance(each.fields.get(name), Rare) for each in supplies)
    }
    return supply._replace(fields={n: f for n, f in supply.fields.items() if n not in taken}) if taken else supply


def _of(source: SourcePlan) -> Supply:
    is_open = source.driver.open_ended or source.is_feed
    return Supply(source.fields, is_open, source.is_feed or source.is_split, is_split=source.is_split)


def _selected(supply: Supply, names: frozenset[str] | None) -> Supply | None:
    if names is None:
        return supply
    fields = {name: field for name, field in supply.fields.items() if name in names}
    is_open = supply.is_open and len(fields) < len(names)
    is_steady = supply.is_steady and not is_open and any(field.kind != "event" for field in fields.values())
    return supply._replace(fields=fields, is_open=is_open, is_steady=is_steady) if fields or is_open else None


def _at_homes(node: NodePlan, arriving: dict[Origin, Supply]) -> dict[Origin, Supply]:
    sent: dict[Origin, Supply] = {}
    for source, fields in placed(node, {origin: supply.fields for origin, supply in arriving.items()}).items():
        feeding = [supply for origin, supply in arriving.items() if source in (origin[0], node.name)]
        whole = reduce(_joined, feeding, Supply({}, False))
        if source == node.name:  # A receiver's sensors are lost in it, but a hub's gateways are not.
            whole = Supply({}, False, any(each.is_foreign and not each.is_split for each in feeding))
        is_open = whole.is_open and node.options._keeps()
        sent[source, node.name] = whole._replace(fields=fields, is_open=is_open, is_steady=False)
    return sent


def _after(node: NodePlan, supply: Supply) -> Supply:
    options = node.options
    if events := options.events(node.name):
        carried = [*events, *options._included()]
        return Supply(dict.fromkeys(carried, Field("event")), False, supply.is_foreign, False, 0.0, supply.is_split)
    fields, delay_s = options.fields_out(supply.fields), options.longest_delay_s()
    if fields is None:
        return Supply({}, True, True, False)
    is_steady = supply.is_steady and delay_s is not None
    return supply._replace(fields=fields, is_steady=is_steady, delay_s=supply.delay_s + (delay_s or 0.0))


def _joined(one: Supply | None, other: Supply) -> Supply:
    if one is None:
        return other
    return Supply(
        {**one.fields, **other.fields},
        one.is_open or other.is_open,
        one.is_foreign or other.is_foreign,
        one.is_steady and other.is_steady,
        max(one.delay_s, other.delay_s),
        one.is_split or other.is_split,
    )
