"""What the names in a sink's templates mean, and which records have anything to say in them."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from tickgate.config.analysis.field_flow import upstream_first
from tickgate.config.analysis.names import Resolver, Uses
from tickgate.config.plan import EdgePlan, NodePlan, SinkPlan, SourcePlan
from tickgate.config.toml.problems import Problems, quote, suggest
from tickgate.core.subgraph import DEFAULT_CAPACITY
from tickgate.nodes._inputs import Input, Names, Needs
from tickgate.nodes._reporting import Origin
from tickgate.readings import Record, Value
from tickgate.readings.local_time import LocalTime
from tickgate.uplinks.formats.placeholders import RESERVED
from tickgate.uplinks.formats.templates import Templates

_FALLBACK = "give the placeholder a fallback, as in {name|none}"


def connect_templates(
    problems: Problems,
    origins: Mapping[str, SourcePlan | None],
    nodes: list[NodePlan],
    sinks: Sequence[SinkPlan],
    taken: Collection[str],
    timezone: str,
) -> tuple[list[NodePlan], list[SinkPlan]]:
    """A sink whose templates name several sources gets a node before it. `taken` are the names of all tables."""
    resolver = Resolver(problems, origins, [node.name for node in nodes])
    for node in upstream_first(nodes):
        resolver.routes.add(node)
    nodes, connected = list(nodes), []
    for sink in sinks:
        if isinstance(templates := getattr(sink.uplink, "_templates", None), Templates):
            templates.scope.local = LocalTime(timezone)
            sink, gather = _Sink(resolver, sink, templates).connect({*taken, *(node.name for node in nodes)})
            nodes += [gather] if gather else []
        connected.append(sink)
    return nodes, connected


class _Sink:
    def __init__(self, resolver: Resolver, sink: SinkPlan, templates: Templates) -> None:
        self._resolver, self._sink, self._templates = resolver, sink, templates
        self._problems, self._path = resolver.problems, ("sink", sink.name)
        self._supplies = resolver.routes.supplies.arriving(sink.edges)
        self._needed = {name for use in templates.uses if use.is_needed for name in use.placeholder.fields}

    def connect(self, taken: Collection[str]) -> tuple[SinkPlan, NodePlan | None]:
        sink, errors = self._sink, self._problems.count
        self._check_tags()
        inputs = self._resolve(math.inf).inputs
        if self._problems.count > errors:
            return sink, None
        if len({(each.source, each.stream) for each in inputs.values()}) > 1:
            return self._gather(taken)
        if vars(sink.uplink)["max_age"] is not None:
            self._problems.warn((*self._path, "max_age"), "does nothing, since the templates name only one source")
        self._templates.scope.readers = {name: _reader(name, each) for name, each in inputs.items()}
        of_source = next((each for each in inputs.values() if each.source is not None), None)
        placeholders = [use.placeholder for use in self._templates.uses]
        takes_any = any(each.text == "values" or (each.fields and each.fallback is not None) for each in placeholders)
        needs = Needs(frozenset() if takes_any else frozenset(each.field for each in inputs.values()))
        if of_source:
            needs = needs._replace(source=of_source.source, stream=of_source.stream, any_stream=of_source.any_stream)
        elif self._check_fields(inputs):
            self._check_origins(needs.fields)
        self._check_events({inputs[name].field for name in self._needed}, needs)
        edges = [replace(self._paced(edge), needs=needs if any(needs) else None) for edge in sink.edges]
        return replace(sink, edges=edges, fingerprint=(sink.fingerprint, inputs)), None

    def _resolve(self, max_age_s: float | None) -> Names:
        uses = {  # The number tells apart the placeholders of one key, and no message shows it.
            (*use.key, at): (use.placeholder.expression, use.placeholder.fields)
            for at, use in enumerate(self._templates.uses)
            if use.placeholder.expression
        }
        return self._resolver.resolve(self._path, self._sink.edges, cast(Uses, uses), max_age_s)

    def _gather(self, taken: Collection[str]) -> tuple[SinkPlan, NodePlan]:
        from tickgate.nodes._gather import GatherOptions

        sink, names = self._sink, self._resolve(vars(self._sink.uplink)["max_age"])
        self._templates.scope.readers = {name: _reader(name, each) for name, each in names.inputs.items()}
        name = f"{sink.name}_values"
        while name in taken:
            name += "_"
        merges = all(edge.policy != "latest" for edge in sink.edges)
        options = GatherOptions(name, names, self._needed, sink.every_s, merges)
        node = NodePlan(name, options, sink.edges, "gather", options)
        edges = [EdgePlan(name, "out", "coalesce", DEFAULT_CAPACITY)]
        return replace(sink, edges=edges, every_s=None, fingerprint=(sink.fingerprint, names)), node

    def _paced(self, edge: EdgePlan) -> EdgePlan:
        """With `every`, a turn is one request for each source, and not a burst of all that has waited."""
        supplies = self._resolver.routes.supplies.arriving([edge]).values()
        has_events = any(field.kind == "event" for supply in supplies for field in supply.fields.values())
        is_usual = (edge.policy, edge.capacity) == ("coalesce", DEFAULT_CAPACITY)
        return replace(edge, capacity=1) if self._sink.every_s and is_usual and not has_events else edge

    def _bringing(self, field: str) -> list[Origin]:
        return self._resolver.origins_of(self._sink.edges, field)

    def _is_all_known(self) -> bool:
        sent = self._resolver.routes.supplies.sent
        return not self._resolver.off and bool(self._supplies) and all(edge.node in sent for edge in self._sink.edges)

    def _check_fields(self, inputs: Mapping[str, Input]) -> bool:
        """Whether each plain name can come."""
        if not self._is_all_known():
            return False
        unknown = {name: each.field for name, each in inputs.items() if not self._bringing(each.field)}
        known = [*(name for supply in self._supplies.values() for name in supply.fields), *RESERVED]
        alarms = [stream for _, stream in self._supplies if stream in self._resolver.routes.alarms]
        for use in self._templates.uses:
            for field in sorted(unknown[name] for name in use.placeholder.fields & unknown.keys()):
                hint = suggest(field, known)
                for alarm in alarms:
                    if self._resolver.origins_of(self._resolver.routes.alarms[alarm or ""].edges, field):
                        hint = f"; to have it in the event, give node {quote(alarm)} include = [{quote(field)}]"
                self._problems.error((*self._path, *use.key), f"unknown field {quote(field)}{hint}")
        return not unknown

    def _check_origins(self, wanted: Collection[str]) -> None:
        """Of plain names, which must be in one record."""
        uses = [use for use in self._templates.uses if use.is_needed and use.placeholder.fields]
        if not uses:
            return
        fields = sorted({name.partition(".")[0] for name in self._needed})
        having, path = {field: self._bringing(field) for field in (*fields, *wanted)}, (*self._path, *uses[0].key)
        if not any(all(origin in having[field] for field in fields) for origin in self._supplies):
            example = " and ".join(f"{_label(having[field][0])}.{field}" for field in fields[:4])
            self._problems.error(path, f"no one record has all these fields. Name their sources, as in {example}")
            return
        for origin in self._supplies:
            lacking = [field for field in fields if origin not in having[field]]
            if lacking and (not wanted or any(origin in having[field] for field in wanted)):
                cause = f"records of {quote(_label(origin))} have no {quote(lacking[0])}, so they cannot be sent"
                self._problems.warn(path, f"{cause}. Take it out of `from`, or {_FALLBACK}")

    def _check_events(self, needed: Collection[str], needs: Needs) -> None:
        """An alarm that is never told is the worst silence."""
        for name in {stream for _, stream in self._supplies if stream in self._resolver.routes.alarms and stream}:
            options = self._resolver.routes.alarms[name].options
            arriving = {
                field for origin, supply in self._supplies.items() if origin[1] == name for field in supply.fields
            }
            events = [event for event in options.events(name) if event in arriving]
            for event in events:
                has = {event, *options._included()}
                is_passed_over = needs.fields and has.isdisjoint(needs.fields)
                if (
                    is_passed_over
                    or not has.issuperset(set(needed) & set(events))
                    or (needs.source and needs.stream != name)
                ):
                    cause = f"the event {quote(event)} would never be sent, since it lacks a field that is named here"
                    self._problems.warn(self._path, f"{cause}. Give it a sink of its own, or {_FALLBACK}")

    def _check_tags(self) -> None:
        sources = self._resolver.routes.sources.values()
        if self._is_all_known() and not any(supply.is_open or supply.is_foreign for supply in self._supplies.values()):
            known = {tag for source in sources for tag in source.tags}
            for use in self._templates.uses:
                for tag in sorted(set(use.placeholder.tags.values()) - known):
                    tell = self._problems.error if use.placeholder.fallback is None else self._problems.warn
                    tell((*self._path, *use.key), f"no source has the tag {quote(tag)}{suggest(tag, known)}")


def _label(origin: Origin) -> str:
    return origin[1] or origin[0]


def _reader(name: str, meaning: Input) -> Callable[[Record], Value | None]:
    """A gathered record has a value under its name as written. A backlog may hold those and plain records alike."""
    gathered = Input(name, "sum" if meaning.statistic == "count" else meaning.statistic)
    return partial(_read, name, gathered, meaning)


def _read(name: str, gathered: Input, meaning: Input, record: Record) -> Value | None:
    return (gathered if name in record.values else meaning).value_in(record)
