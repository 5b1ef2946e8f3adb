"""Which series reach each part of a graph, as far as the declarations tell."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from tickgate.config.analysis.field_flow import placed, upstream_first
from tickgate.config.plan import EdgePlan, NodePlan, SinkPlan, SourcePlan, Streams
from tickgate.config.toml.problems import Problems
from tickgate.kit import Field
from tickgate.kit.quantities import format_size
from tickgate.kit.uplinks import Origin
from tickgate.nodes.options import NodeOptions
from tickgate.readings.fields import _Unlikely, usual

_SPOOL_BYTES_PER_SERIES = 800  # Room for a few windows of each in the merged half, and for the recent past.
GUESSED_FIELDS = 8  # Of a source that declares none.
_GUESSED_CHANNELS = 16

_Sent = dict[Origin, Mapping[str, Field]]


def trace_streams(sources: Iterable[SourcePlan], nodes: Iterable[NodePlan], sinks: Iterable[SinkPlan]) -> Streams:
    streams: dict[str, _Sent] = {source.name: {(source.name, None): source.fields} for source in sources}
    for node in upstream_first(nodes):
        sent = streams[node.name] = {}
        if node.options._homes:
            by_source = placed(node, _arriving(streams, node.edges))
            sent |= {(source, node.name): fields for source, fields in by_source.items()}
            continue
        for (source, stream), fields in _arriving(streams, node.edges).items():
            origin = source, node.name if node.options.makes_stream else stream
            before, made = sent.get(origin, {}), _made_of(node.options, fields)
            sent[origin] = {**before, **made, **{name: before[name] for name in _likely(before) - _likely(made)}}
    return streams | {sink.name: _arriving(streams, sink.edges) for sink in sinks}


def count_series(origins: Mapping[Origin, Mapping[str, Field]]) -> int:
    return sum(map(count_fields, origins.values()))


def count_fields(fields: Mapping[str, Field]) -> int:
    """How many to allow for. One device has only a few of those that are merely possible."""
    listed = usual(fields).values()
    unlikely = sum(isinstance(field, _Unlikely) and field.optional is None for field in listed)
    return len(listed) - max(0, unlikely - _GUESSED_CHANNELS) or GUESSED_FIELDS


def check_spools(problems: Problems, sinks: Iterable[SinkPlan], streams: Streams) -> None:
    for sink in sinks:
        series = count_series(streams[sink.name])
        needed = series * _SPOOL_BYTES_PER_SERIES
        if sink.spool_bytes and sink.when_full == "blur" and sink.spool_bytes < needed:
            cause = f"{series} series are too many for this spool, so a long outage could drop readings"
            problems.warn(("sink", sink.name, "spool"), f'{cause}. Give it "{format_size(needed)}" or more')


def _made_of(options: NodeOptions, fields: Mapping[str, Field]) -> Mapping[str, Field]:
    made, likely = dict(options.fields_out(fields) or {}), _likely(fields)
    for name in options.results() or ():
        if name in made and likely.issuperset(options.inputs_of(name) or ()):
            likely.add(name)
        elif name in made:
            made[name] = _Unlikely(**asdict(made[name]))
    return made


def _likely(fields: Mapping[str, Field]) -> set[str]:
    return {name for name, field in fields.items() if not isinstance(field, _Unlikely)}


def _arriving(streams: Mapping[str, _Sent], edges: Iterable[EdgePlan]) -> _Sent:
    arriving: _Sent = {}
    for edge in edges:
        for origin, fields in streams.get(edge.node, {}).items():
            chosen = {name: field for name, field in fields.items() if edge.fields is None or name in edge.fields}
            if chosen or not fields:
                arriving[origin] = {**arriving.get(origin, {}), **chosen}
    return arriving
