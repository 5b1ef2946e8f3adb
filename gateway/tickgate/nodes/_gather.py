"""The node that stands before a sink whose templates name several sources. It makes one record of their values.

So the spool holds whole records, and one that is sent after an outage or a restart needs no other.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from tickgate.core import Message, Node
from tickgate.nodes._inputs import Names
from tickgate.nodes._newest import Newest
from tickgate.nodes._reporting import Diagnosing, Fault, Home, Sources
from tickgate.nodes.flow import MAX_KEYS, FlowNode
from tickgate.nodes.options import NodeContext, NodeOptions
from tickgate.nodes.ports import RECORDS_IN, RECORDS_OUT
from tickgate.nodes.stream import Stream
from tickgate.readings import Field, Record, Summary, replace_record

_SETTLE_S = 0.25  # Sources that are read together, and windows that close together, come within this.
_EARLY_S = 1e-5  # A tick may come this much before its time.


@dataclass
class GatherOptions(NodeOptions):
    node: str
    names: Names
    needed: Collection[str]  # Without one of these, there is no record.
    every: float | None
    merges: bool  # Else a source's newest reading stands for its turn.

    makes_stream = True

    def __post_init__(self) -> None:
        self._names = self.names
        self._homes = dict.fromkeys(self.names.inputs, Home(self.node, self.node))

    def fields_out(self, fields: Mapping[str, Field]) -> Mapping[str, Field]:
        return {name: Field() for name in self.names.inputs}

    def build(self, context: NodeContext) -> Node:
        return Gather(context, self)


class Gather(FlowNode, Diagnosing):
    """Each value goes under the name that the template has for it, such as "air.temperature"."""

    def __init__(self, context: NodeContext, options: GatherOptions) -> None:
        super().__init__(context.name, [RECORDS_IN], [RECORDS_OUT])
        self._options, self._inputs = options, options.names.inputs
        self._newest = Newest(options.names, context.gateway, context.timezone)  # As of the last turn,
        self._heard = Newest(options.names, context.gateway, context.timezone)  # and as of now, for the status.
        self._stream = Stream(context.name)
        self._turn: dict[str, Summary] = {}  # What has come since the last records, by route key.
        self._last: dict[str, Record] = {}  # Of that, by gateway.
        self._cause: Record | None = None  # For a drill: the record whose time the one being sent has.
        self._due_at = math.inf

    def on_start(self) -> None:
        now = self.get_clock().monotonic()
        self._heard.start(now)
        if self._options.every:
            self._due_at = now + self._options.every + _SETTLE_S * any(each.window for each in self._inputs.values())
            self.request_tick(self._due_at)

    def on_stop(self) -> None:
        self._end_turn()

    def _consult(self, sources: Sources) -> None:
        self._newest.sources = self._heard.sources = sources

    def _present_faults(self, now: float) -> Iterable[Fault]:
        for lack in self._heard.lacks(now):
            text = (
                lack.text
                if lack.name in self._options.needed
                else lack.text.replace("there is no result", "it is left out")
            )
            yield Fault(text, lack.since, self._newest.label(lack, self.name), lack.name)

    def _handle_data(self, port: str, msg: Message) -> None:
        if record := msg.payload.select(set(self._options.names.fields_read(msg.payload))):
            self._take(record)
        self._report_rewritten(used=msg.payload)
        self.books.filtered += 1

    def _take(self, record: Record) -> None:
        if len(self._turn) >= MAX_KEYS:
            self._end_turn()
        if (summary := self._turn.get(key := record.route_key())) is None:
            self._turn[key] = Summary(record)
        elif self._options.merges:
            summary.add(record)
        else:
            self._turn[key] = Summary(replace_record(summary.to_record(), record))
        self._last[record.gateway] = record
        self._heard.take(record, self.get_clock())
        if self._due_at == math.inf:
            self._due_at = self.get_clock().monotonic() + _SETTLE_S
            self.request_tick(self._due_at)

    def _handle_tick(self) -> None:
        late_s, every_s = self.get_clock().monotonic() - self._due_at, self._options.every
        if late_s >= -_EARLY_S:
            self._due_at += every_s * (1 + max(0, late_s // every_s)) if every_s else math.inf
            self._end_turn()
        self.request_tick(self._due_at)

    def _end_turn(self) -> None:
        by_gateway: dict[str, list[Record]] = {}
        for summary in self._turn.values():
            record = summary.to_record()
            by_gateway.setdefault(record.gateway, []).append(record)
        last, self._turn, self._last = self._last, {}, {}
        for gateway, records in by_gateway.items():
            with self.reporting_errors():
                self._join(records, last[gateway])

    def _join(self, records: list[Record], newest: Record) -> None:
        clock, self._cause = self.get_clock(), newest
        for record in records:
            self._newest.take(record, clock)
        values = self._newest.read(self._inputs, newest, clock)
        if not values or not all(name in values for name in self._options.needed):
            return
        kinds = {name: kind for name in values if (kind := self._inputs[name].kind_of(values[name])) != "gauge"}
        tags = {
            name: value
            for name, value in (newest.tags or {}).items()
            if all((record.tags or {}).get(name) == value for record in records)
        }
        blank = replace(newest, source=self.name, stats=None, tags=tags or None)
        joined = self._stream.stamp(blank, values=values, kinds=kinds)
        self._report_rewritten(made=joined)
        self._create(joined)
