"""Whether a field could ever reach a sink, declared or not. When in doubt, it could."""

from collections.abc import Iterable

from tickgate.config.analysis.field_flow import upstream_first
from tickgate.config.plan import EdgePlan, GraphPlan, NodePlan, SourcePlan
from tickgate.kit import Field
from tickgate.kit.drivers import possible_fields_of
from tickgate.readings.fields import Rare


def can_reach(plan: GraphPlan, sink: str, gateway: str, source: str, stream: str | None, field: str) -> bool:
    is_own = gateway == plan.gateway.name
    feeds = {each.name for each in plan.sources if each.is_feed and (not is_own or each.name == source)}
    origin = next((each for each in plan.origins if is_own and each.makes(source)), None)
    # The parts that can send any record of the source, and those that can send this very field.
    with_source = feeds | ({origin.name} if origin else set())
    with_field = feeds | ({origin.name} if origin and stream is None and _may_read(origin, field) else set())

    def has_field(edges: Iterable[EdgePlan]) -> bool:
        return any(edge.node in with_field and (edge.fields is None or field in edge.fields) for edge in edges)

    if origin and not feeds and not _has_maker(plan, origin, field):
        return False
    for node in upstream_first(plan.nodes):
        if node.type == "python":  # It may send anything.
            sends_source = sends_field = True
        else:
            sends_source = any(edge.node in with_source for edge in node.edges)
            sends_field = has_field(node.edges)
            if node.options.makes_stream:
                sends_field = sends_source and stream == node.name and (not is_own or _may_make(plan, node, field))
            if homes := node.options._homes:
                is_kept = sends_field and node.options._keeps() and _is_taken(plan, node, source, field)
                sends_field = stream == node.name and (is_kept or (field in homes and homes[field].source == source))
                sends_source |= source == node.name
        with_source |= {node.name} if sends_source else set()
        with_field |= {node.name} if sends_field else set()
    return any(each.name == sink and has_field(each.edges) for each in plan.sinks)


def _may_read(source: SourcePlan, field: str) -> bool:
    possible = possible_fields_of(source.driver)
    is_unknown_kind = any(isinstance(each, Rare) for each in source.fields.values())
    return possible is None or field in possible or field in source.fields or is_unknown_kind


def _has_maker(plan: GraphPlan, source: SourcePlan, field: str) -> bool:
    """A window passes on any field, but only one that the source or another node has made."""
    declared = (fields for sent in plan.streams.values() for (name, _), fields in sent.items() if name == source.name)
    return (
        _may_read(source, field)
        or any(field in fields for fields in declared)
        or any(_may_add(plan, node, field) for node in plan.nodes)
    )


def _may_add(plan: GraphPlan, node: NodePlan, field: str) -> bool:
    """Whether it could make the field of others, and not only pass it on."""
    used = {name for names in node.options.fields_used().values() for name in names}
    possible = {
        name for source in plan.origins for name in (*(possible_fields_of(source.driver) or ()), *source.fields)
    }
    made = node.options.fields_out(dict.fromkeys((used | possible) - {field}, Field("counter")))
    return node.type == "python" or made is None or field in made or field in node.options.events(node.name)


def _is_taken(plan: GraphPlan, node: NodePlan, source: str, field: str) -> bool:
    """A result's name is another source's field only if that source declares it too."""
    return field not in node.options._homes or field in plan.streams[node.name].get((source, node.name), ())


def _may_make(plan: GraphPlan, node: NodePlan, field: str) -> bool:
    if any(field in fields for fields in plan.streams[node.name].values()):
        return True
    inputs = [field, *(name for names in node.options.fields_used().values() for name in names)]
    made = node.options.fields_out(dict.fromkeys(inputs, Field("counter")))
    return made is None or field in made
