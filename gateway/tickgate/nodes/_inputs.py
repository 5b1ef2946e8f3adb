"""What each name in a table's expressions stands for. `check` works it out, in `config/analysis/names.py`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tickgate.nodes._reporting import Home
from tickgate.readings import Field, Record, Value
from tickgate.readings.expressions import Hours
from tickgate.readings.local_time import Period

DEFAULT_MAX_AGE_S = 30.0


class Input(NamedTuple):
    field: str
    statistic: str = ""
    source: str | None = None  # None for a plain name, which is of the source at hand.
    stream: str | None = None
    declarer: str = ""  # The part that the graph file has for the source: itself, its receiver or a hub's feed.
    any_stream: bool = False  # It is made elsewhere, so its stream is not known.
    declared: Field | None = None
    max_age_s: float = DEFAULT_MAX_AGE_S
    window: object = None  # Equal for inputs from windows that close together.
    ends_with_source: bool = False  # Its `max_age_s` is a generous guess, so its source may know sooner.
    reset: Period | None = None  # Of the total that it comes from.

    def value_in(self, record: Record) -> Value | None:
        value = record.values.get(self.field)
        if self.source is not None and not (
            record.source == self.source and (self.any_stream or record.stream == self.stream)
        ):
            return None
        if value is None or not self.statistic:
            return value
        stats = record.stats.get(self.field) if record.stats else None
        if self.statistic == "count":
            return float(stats.count if stats else 1)
        if stats is None or stats.count == 1:
            return value
        return None if stats.sum is None else float(getattr(stats, self.statistic))

    def kind_of(self, value: Value) -> str:
        if isinstance(value, str | bool):
            return "state"
        kind = self.declared.kind if self.declared and not self.statistic else "gauge"
        return "state" if kind == "event" else kind


class Needs(NamedTuple):
    """A record meets them if it has one of the `fields` and is of the `source`. Either may be left open."""

    fields: frozenset[str]
    source: str | None = None
    stream: str | None = None
    any_stream: bool = False

    def are_met(self, record: Record) -> bool:
        if self.source and not (record.source == self.source and (self.any_stream or record.stream == self.stream)):
            return False
        return not self.fields or not self.fields.isdisjoint(record.values)


class Names(NamedTuple):
    inputs: Mapping[str, Input]
    hours: Mapping[str, Hours]

    @property
    def names_sources(self) -> bool:
        return any(each.source is not None for each in self.inputs.values())

    def most_of_one_series(self) -> int:
        """Each name is held apart, as `t.min` and `t.max` are."""
        return max(Counter((each.field, each.source) for each in self.inputs.values()).values(), default=1)

    def fields_of(self, names: Iterable[str]) -> set[str]:
        return {self.inputs[name].field for name in names if name in self.inputs}

    def fields_read(self, record: Record) -> Iterable[str]:
        return (each.field for each in self.inputs.values() if each.value_in(record) is not None)

    def homes_of(self, names: Iterable[str]) -> set[Home]:
        inputs = [self.inputs[name] for name in names if name in self.inputs]
        return {Home(each.source, each.declarer) for each in inputs if each.source is not None}


def home_among(homes: Iterable[Home], node: str) -> Home:
    """A result of one source stays that source's. Any other is the node's."""
    first, *others = {*homes} or {Home(node, node)}
    return Home(node, node) if others else first
