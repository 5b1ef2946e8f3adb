"""The most memory that a graph can come to take: every edge, window and buffer full at once."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from tickgate.config.analysis.field_flow import upstream_first
from tickgate.config.analysis.streams import GUESSED_FIELDS, count_fields, count_series
from tickgate.config.plan import EdgePlan, GraphPlan, SinkPlan
from tickgate.config.toml.problems import Problems, quote
from tickgate.core.edge import MAX_KEYS, RESERVE
from tickgate.delivery.spool.limits import EARLY_COMMIT_BYTES, EARLY_COMMIT_RECORDS, ROW_RECORDS, WIDE_CHUNK_BYTES
from tickgate.kit import Field, gauge
from tickgate.kit.drivers import MAX_SENSORS, request_of
from tickgate.kit.quantities import format_size
from tickgate.kit.uplinks import Origin, unwrapped
from tickgate.nodes.options import MAX_NODE_KEYS, SERIES_BYTES

_PROCESS_BYTES = 40_000_000  # Python, the libraries, the drivers, and SQLite's cache.
_EXPORT_BYTES = 16_000_000
_SENSOR_BYTES = 16_000
_SOURCE_BYTES = 100_000
_RECORD_BYTES, _VALUE_BYTES, _STATS_BYTES = 600, 100, 250
_MEMBER_BYTES = 1500  # A gateway that a hub follows, with its row of a status.
_SORTING_BYTES = 8_000_000  # What a wide merge holds beside its buckets.


def machine_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def budget_bytes(plan: GraphPlan) -> int:
    return plan.gateway.memory or machine_bytes()


def check_memory(problems: Problems, plan: GraphPlan) -> int:
    """Gives the worst case."""
    shares = dict(worst_case_shares(plan))
    worst = sum(shares.values())
    if worst > budget_bytes(plan):
        has = "its budget is" if plan.gateway.memory else "this machine has"
        largest = sorted(shares.items(), key=lambda share: -share[1])[:3]
        problems.error(
            ("gateway", "memory"),
            f"this graph could take {format_size(worst)} of memory, and {has} {format_size(budget_bytes(plan))}. "
            f"Most goes to {', '.join(f'{name} ({format_size(size)})' for name, size in largest)}. "
            "Lower an edge's `capacity` or a window's `length`, send fewer fields, or raise `memory`",
        )
    elif (with_fleet := worst_case_bytes(plan)) > budget_bytes(plan):  # Most fleets are far smaller, so it may run.
        name, size = max(fleet_shares(plan), key=lambda share: share[1])
        problems.warn(
            ("gateway", "memory"),
            f"with thousands of gateways this hub could take {format_size(with_fleet)} of memory, and it has "
            f"{format_size(budget_bytes(plan))}. Of that, {format_size(size)} goes to {name}",
        )
    return worst_case_bytes(plan)


def worst_case_bytes(plan: GraphPlan, fleet_fields: int = 0) -> int:
    """`fleet_fields` is the width of the widest record that a fleet has sent."""
    if fleet_fields > GUESSED_FIELDS:
        fields = dict.fromkeys(map(str, range(fleet_fields)), gauge(""))
        fleets = _fleets(plan)
        streams = {
            name: {origin: known or (fields if origin[0] in fleets else {}) for origin, known in origins.items()}
            for name, origins in plan.streams.items()
        }
        plan = replace(plan, streams=streams)
    return sum(size for _, size in (*worst_case_shares(plan), *fleet_shares(plan)))


def fleet_shares(plan: GraphPlan) -> Iterator[tuple[str, int]]:
    """A fleet is one source in the graph file, but its gateways can fill every table that is kept by sender."""
    fleets = _fleets(plan)

    def from_fleets(edge: EdgePlan) -> dict[Origin, Mapping[str, Field]]:
        return {origin: fields for origin, fields in plan.streams.get(edge.node, {}).items() if origin[0] in fleets}

    def slots_bytes(edge: EdgePlan) -> int:
        if edge.policy == "block" or not (origins := from_fleets(edge)):
            return 0
        keys = MAX_KEYS + edge.capacity if edge.policy in ("latest", "coalesce") else 0
        events = edge.capacity + RESERVE
        return keys * _record_bytes(origins, merged=edge.policy == "coalesce") + events * _record_bytes(origins)

    for source in plan.sources:
        if most := getattr(source.driver, "max_gateways", 0):
            yield f"the gateways of source {quote(source.name)}", most * _MEMBER_BYTES
    for node in plan.nodes:
        if series := max((count_series(from_fleets(edge)) for edge in node.edges), default=0):
            most_bytes = node.options.most_bytes
            yield f"node {quote(node.name)}", most_bytes(MAX_NODE_KEYS * series) - most_bytes(series)
            yield f"the edges to {quote(node.name)}", sum(map(slots_bytes, node.edges))
    for sink in plan.sinks:
        if any(map(from_fleets, sink.edges)):
            yield f"the edges to {quote(sink.name)}", sum(map(slots_bytes, sink.edges))
            if sink.spool_bytes and sink.when_full == "blur":  # Buckets compress less well than rows.
                yield f"sink {quote(sink.name)}", _SORTING_BYTES + 2 * min(sink.spool_bytes, WIDE_CHUNK_BYTES)


def _fleets(plan: GraphPlan) -> set[str]:
    fleets = {source.name for source in plan.sources if source.is_feed}
    for node in upstream_first(plan.nodes) if fleets else ():  # Each gateway has its own result of several sources.
        taken = {source for edge in node.edges for source, _ in plan.streams.get(edge.node, {})}
        fleets |= {node.name} if node.is_source and taken & fleets else set()
    return fleets


def worst_case_shares(plan: GraphPlan) -> Iterator[tuple[str, int]]:
    yield "the program itself", _PROCESS_BYTES + (_EXPORT_BYTES if plan.observability.otlp_endpoint else 0)
    for source in plan.sources:
        held = source.address.frames_a_read if source.read_mode == "streaming" and not source.every_s else 1
        held = source.address.frames_a_read if request_of(source.driver) or source.read_mode == "edges" else held
        size = (
            _SOURCE_BYTES + held * _record_bytes(plan.streams[source.name]) + source.address.held_bytes(source.driver)
        )
        yield f"source {quote(source.name)}", size + source.is_split * MAX_SENSORS * _SENSOR_BYTES
    for output in plan.outputs:
        held = len(output.rules.names.inputs) * SERIES_BYTES + output.address.held_bytes(output.driver)
        yield f"output {quote(output.name)}", _SOURCE_BYTES + held
    for node in plan.nodes:
        series = sum(_most_series(plan, plan.streams.get(edge.node, {})) for edge in node.edges)
        yield f"node {quote(node.name)}", node.options.most_bytes(series)
        yield f"the edges to {quote(node.name)}", _edges_bytes(plan, node.edges)
    for sink in plan.sinks:
        yield f"sink {quote(sink.name)}", _buffer_bytes(plan, sink)
        yield f"the edges to {quote(sink.name)}", _edges_bytes(plan, sink.edges)


def _most_series(plan: GraphPlan, origins: Mapping[Origin, Mapping[str, Field]]) -> int:
    receivers = {source.name for source in plan.sources if source.is_split}
    of_receivers = {origin: fields for origin, fields in origins.items() if origin[0] in receivers}
    return count_series(origins) + (MAX_SENSORS - 1) * count_series(of_receivers)


def sink_bytes(plan: GraphPlan, sink: SinkPlan) -> int:
    """With the edges that lead to it."""
    return _buffer_bytes(plan, sink) + _edges_bytes(plan, sink.edges)


def early_records(plan: GraphPlan, sink: SinkPlan) -> int:
    """Half of what the sink may hold in memory. A hub cannot know how wide its records are."""
    origins = plan.streams.get(sink.name, {})
    if _fleets(plan) & {source for source, _ in origins}:
        return EARLY_COMMIT_RECORDS
    return min(EARLY_COMMIT_RECORDS, max(ROW_RECORDS, EARLY_COMMIT_BYTES // _record_bytes(origins)))


def _buffer_bytes(plan: GraphPlan, sink: SinkPlan) -> int:
    """A full one, and another on its way to the disk or the server."""
    size = 2 * 2 * early_records(plan, sink) * _record_bytes(plan.streams[sink.name])
    if sink.type == "history":
        from tickgate.uplinks.history.uplink import History

        size += history.most_bytes() if isinstance(history := unwrapped(sink.uplink), History) else 0
    return size


def _edges_bytes(plan: GraphPlan, edges: Iterable[EdgePlan]) -> int:
    total = 0
    for edge in edges:
        origins = plan.streams.get(edge.node, {})
        has_events = any(field.kind == "event" for fields in origins.values() for field in fields.values())
        total += (edge.capacity + has_events * (edge.capacity + RESERVE)) * _record_bytes(origins)
        total += len(origins) * _record_bytes(origins, merged=True)
    return total


def _record_bytes(origins: Mapping[Origin, Mapping[str, Field]], *, merged: bool = False) -> int:
    """Of the widest. A record of a stream may have statistics."""
    sizes = [
        count_fields(fields) * (_VALUE_BYTES + (_STATS_BYTES if merged or stream else 0))
        for (_, stream), fields in origins.items()
    ]
    return _RECORD_BYTES + max(sizes, default=0)
