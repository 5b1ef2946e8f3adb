"""What each name in an expression stands for, in any table that has a `from`."""

import keyword
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from tickgate.config.analysis.field_flow import upstream_first
from tickgate.config.analysis.routes import Routes
from tickgate.config.plan import EdgePlan, NodePlan, SourcePlan
from tickgate.config.toml.locate import KeyPath
from tickgate.config.toml.problems import Problems, quote, suggest
from tickgate.kit.drivers import possible_fields_of
from tickgate.nodes._inputs import DEFAULT_MAX_AGE_S, Input, Names
from tickgate.nodes._reporting import Origin
from tickgate.readings.expressions import STATISTICS, Dotted, Expression
from tickgate.readings.fields import Rare

Uses = Mapping[tuple[str, ...], tuple[Expression, Collection[str]]]
"""By each key's path in its table: an expression, and those of its names that must come from outside."""


class _Refused(Exception):
    pass


class Resolver:
    def __init__(self, problems: Problems, sources: Mapping[str, SourcePlan | None], nodes: Collection[str]) -> None:
        """A source is None if it is disabled or has errors."""
        self.problems, self.parts = problems, {*sources, *nodes}
        self.off = {name for name, source in sources.items() if source is None}
        self.routes = Routes(source for source in sources.values() if source)

    def resolve_nodes(self, nodes: Sequence[NodePlan], tables: Mapping[str, Collection[str]]) -> list[NodePlan]:
        """Call it before `resolve` for any other table. A node is built anew if its names change their meaning."""
        resolved = {}
        for node in upstream_first(nodes):
            if uses := node.options._uses():
                max_age_s = vars(node.options)["max_age"] if "max_age" in tables[node.name] else None
                names = self.resolve(("node", node.name), node.edges, uses, max_age_s)
                node.options._bind(node.name, names, tables[node.name])
                resolved[node.name] = replace(node, fingerprint=(node.fingerprint, names))
            self.routes.add(node)
        return [resolved.get(node.name, node) for node in nodes]

    def resolve(
        self,
        path: KeyPath,
        edges: Sequence[EdgePlan],
        uses: Uses,
        max_age_s: float | None,
        *,
        as_one: bool = False,
        age_key: str = "max_age",
        reads_levels: bool = False,
    ) -> Names:
        """A plain name is of the source at hand, unless the table names a source or is `as_one`: then just one source
        may have it. With no `max_age_s`, each input gets one that suits its pace. A table that `reads_levels`
        hears how an alarm stands after each reading, and not only its events."""
        table = _Table(self, edges, reads_levels)
        words: dict[str, tuple[KeyPath, tuple[str | None, str, str]]] = {}
        for key, (expression, names) in uses.items():
            for name in sorted(set(names) - words.keys()):
                try:
                    dotted = expression.dotted.get(name)
                    words[name] = (*path, *key), table.split(dotted) if dotted else (None, name, "")
                except _Refused as refusal:
                    self.problems.error((*path, *key), str(refusal))
        as_one |= any(part is not None for _, (part, _, _) in words.values())
        inputs = {}
        for name, (at, (part, field, statistic)) in words.items():
            try:
                found = table.find(at, part, field) if as_one else table.of_each(field)
                inputs[name] = table.timed(at, name, found, max_age_s, age_key)._replace(statistic=statistic)
            except _Refused as refusal:
                self.problems.error(at, str(refusal))
        for key, (expression, names) in uses.items():
            for alike in expression.alike:
                self._compare_units(
                    (*path, *key), {name: inputs[name] for name in alike if name in inputs and name in names}
                )
        return Names(inputs, {name: hours for each, _ in uses.values() for name, hours in each.hours.items()})

    def origins_of(self, edges: Sequence[EdgePlan], field: str) -> list[Origin]:
        """Those that may bring the field by these edges."""
        table = _Table(self, edges, reads_levels=False)
        return [origin for origin in table._supplies if table._evidence([origin], field)]

    def _compare_units(self, at: KeyPath, inputs: Mapping[str, Input]) -> None:
        units = {
            each.declared.unit: name for name, each in inputs.items() if each.declared and each.statistic != "count"
        }
        for one, other in pairwise(filter(None, units)):
            from tickgate.readings.units import UnitError, conversion

            with suppress(UnitError):
                if conversion(one, other).scale != 1:  # A difference in K may be added to °C.
                    cause = f"{quote(units[one])} is in {one} and {quote(units[other])} is in {other}"
                    self.problems.warn(at, f"{cause}, and an expression converts nothing. Give both one unit")


class _Table:
    """What reaches one table."""

    def __init__(self, resolver: Resolver, edges: Sequence[EdgePlan], reads_levels: bool) -> None:
        self._resolver, self._sources = resolver, resolver.routes.sources
        alarms = resolver.routes.alarms if reads_levels else {}
        self._alarms = {edge.node: alarms[edge.node].options for edge in edges if edge.node in alarms}
        self._supplies, self._routes = resolver.routes.supplies.arriving(edges), resolver.routes.arriving(edges)

    def split(self, dotted: Dotted) -> tuple[str | None, str, str]:
        """Into the source or node, the field and the statistic."""
        first, second, *rest = dotted.words
        if rest or dotted.is_quoted or second not in STATISTICS:
            return first, second, "".join(rest)
        as_part = self._evidence(self._named(first), second)
        as_field = self._evidence(self._supplies, first)
        if as_part and as_part == as_field:
            meanings = f"the field {quote(second)} of {quote(first)}, or the {second} of a field {quote(first)}"
            ways = f"Write '{first}'.{second} for the first, or SOURCE.{first}.{second} for the second"
            raise _Refused(f'"{first}.{second}" could mean {meanings}. {ways}')
        is_part = as_part > as_field or (not as_field and first in self._resolver.parts)
        return (first, second, "") if is_part else (None, first, second)

    def of_each(self, field: str) -> Input:
        declared = [supply.fields[field] for supply in self._supplies.values() if field in supply.fields]
        return Input(field, declared=declared[0] if declared else None)

    def find(self, at: KeyPath, part: str | None, field: str) -> Input:
        origins = list(self._supplies) if part is None else self._named(part) or self._elsewhere(part)
        if not origins:
            return self._absent(at, part, field)
        having = [origin for origin in origins if self._evidence([origin], field)]
        if not having and part and (source := self._sources.get(part)) and isinstance(source.fields.get(field), Rare):
            cause = f"few such devices give {quote(field)}, and another source here may"
            raise _Refused(f"{cause}. If {quote(part)} does, add fields.{field} = {{}} to its table")
        if not having and self._resolver.off and part not in self._sources:
            return self._disabled(at, part, field)
        if not having:
            known = {name for origin in origins for name in self._supplies[origin].fields}
            of_part = f" of {quote(part)}" if part else ""
            raise _Refused(f"unknown field {quote(field)}{of_part}{self._hint(field, known)}")
        if (part, None) in having:  # A source's name means its own readings, where those come.
            having = [(part or "", None)]
        if field in self._alarms and self._evidence([each for each in having if each[1] != field], field) == 1:
            having = [each for each in having if each[1] == field] or having  # Not a source that may send anything.
        if len(having) > 1:
            raise _Refused(self._ambiguity(part, field, having))
        return self._input(part, field, having[0])

    def timed(self, at: KeyPath, name: str, found: Input, max_age_s: float | None, age_key: str) -> Input:
        if found.source is None:
            routes = [route for origin, route in self._routes.items() if self._evidence([origin], found.field)]
            usual_s = max((route.max_age_s for route in routes), default=DEFAULT_MAX_AGE_S)
            return found._replace(max_age_s=usual_s if max_age_s is None else max_age_s)
        if (route := self._routes.get((found.declarer, found.stream))) is None:
            return found
        if found.stream and (alarm := self._alarms.get(found.stream)) and found.field in alarm.events(found.stream):
            if (missing_s := vars(alarm)["missing"]) and found.field == list(alarm.events(found.stream))[-1]:
                return found._replace(max_age_s=missing_s + DEFAULT_MAX_AGE_S)  # Silence is what it tells of.
            route = self._resolver.routes.judged[found.declarer, found.stream]._replace(window=None, reset=None)
        found, warn = found._replace(window=route.window, reset=route.reset), self._resolver.problems.warn
        if max_age_s is None:
            if route.unsure_of:
                cause = f"the graph does not tell how often {quote(route.unsure_of)} sends"
                stale = f"{quote(name)} is stale after {route.max_age_s:g} s"
                warn(at, f"{cause}, so {stale}. Set `{age_key}` to a few times its interval")
            return found._replace(max_age_s=route.max_age_s, ends_with_source=True)
        if max_age_s < route.gap_s:
            cause = f"{quote(name)} may come only every {route.gap_s:g} s, and is stale in between"
            warn(at, f'{cause}. Set {age_key} = "{math.ceil(route.max_age_s)}s", or leave that key out')
        return found._replace(max_age_s=max_age_s)

    def _named(self, part: str) -> list[Origin]:
        return [
            origin
            for origin, route in self._routes.items()
            if part in origin or part in route.ever or (self._supplies[origin].is_split and self._makes(origin, part))
        ]

    def _makes(self, origin: Origin, source: str) -> bool:
        return origin[0] in self._sources and self._sources[origin[0]].makes(source)

    def _elsewhere(self, part: str) -> list[Origin]:
        """A hub cannot know the names of its gateways' sources."""
        feeds = [origin for origin in self._supplies if self._is_feed(origin)]
        return feeds[:1] if len({stream for _, stream in feeds}) == 1 else feeds

    def _is_feed(self, origin: Origin) -> bool:
        return origin[0] in self._sources and self._sources[origin[0]].is_feed

    def _evidence(self, origins: Collection[Origin], field: str) -> int:
        """2 if one of them declares the field, 1 if one may send it, and else 0."""
        if any(field in self._supplies[origin].fields for origin in origins):
            return 2
        return int(any(self._may_send(origin, field) for origin in origins))

    def _may_send(self, origin: Origin, field: str) -> bool:
        source = self._sources.get(origin[0]) if origin[1] is None else None
        possible = possible_fields_of(source.driver) if source and not self._routes[origin].ever else None
        return self._supplies[origin].is_open and (possible is None or field in possible)

    def _input(self, part: str | None, field: str, origin: Origin) -> Input:
        (declarer, stream), supply, route = origin, self._supplies[origin], self._routes[origin]
        if part in route.ever and part not in route.always:
            cause = f"readings of {quote(declarer)} come both through {quote(part)} and around it, and look the same"
            raise _Refused(f"{cause}. Take one of the two ways out of `from`")
        source = declarer
        if part is not None and part not in origin and part not in route.ever:
            source = part
        elif supply.is_split or (self._is_feed(origin) and part != declarer):
            example = f"'{declarer}-ID'" if supply.is_split else "SOURCE"
            raise _Refused(f"{quote(declarer)} brings many sources with {quote(field)}. Name one: {example}.{field}")
        any_stream = stream is None and supply.is_foreign and not supply.is_split
        return Input(field, "", source, stream, declarer, any_stream, supply.fields.get(field))

    def _absent(self, at: KeyPath, part: str | None, field: str) -> Input:
        resolver = self._resolver
        is_fed_by_none = part is None or resolver.routes.supplies.sent.get(part) == {}
        is_unknown = part in resolver.parts and part not in resolver.routes.supplies.sent  # It has errors, or is later.
        if part in resolver.off or (resolver.off and is_fed_by_none) or (is_unknown and resolver.problems.count):
            return self._disabled(at, part, field)
        if part is None:
            if resolver.problems.count:
                return self._disabled(at, part, field)
            raise _Refused(f"unknown field {quote(field)}: no readings come here")
        if part in resolver.parts:
            raise _Refused(f"the records of {quote(part)} do not come here. Add it to `from`")
        known = {name for origin, route in self._routes.items() for name in (*origin, *route.ever) if name}
        if part and self._evidence(self._supplies, part) == 2:
            raise _Refused(f"unknown statistic {quote(field)}{suggest(field, STATISTICS)}")
        raise _Refused(f"unknown source or node {quote(part)}{self._hint(part or '', known)}")

    def _disabled(self, at: KeyPath, part: str | None, field: str) -> Input:
        name = field if part is None else f"{_spell(part)}.{field}"
        self._resolver.problems.warn(at, f"{quote(name)} comes from no enabled source, so there is no result")
        return Input(field, source=part or field, declarer=part or field)

    def _hint(self, name: str, known: Collection[str]) -> str:
        for part in sorted(self._resolver.parts):
            if "-" in part and (name in part.split("-") or name == part.replace("-", "_")):
                return f"; a name with a hyphen goes in quotes, as in '{part}'.FIELD"
        return suggest(name, known)

    def _ambiguity(self, part: str | None, field: str, having: list[Origin]) -> str:
        sources = [source for source, _ in having]
        labels = [source if sources.count(source) == 1 else stream or source for source, stream in having]
        choices = " or ".join(f"{_spell(label)}.{field}" for label in list(dict.fromkeys(labels))[:4])
        written = field if part is None else f"{_spell(part)}.{field}"
        return f"{quote(written)} could mean more than one thing here. Write {choices}"


def _spell(part: str) -> str:
    return part if part.isidentifier() and not keyword.iskeyword(part) else f"'{part}'"
