"""`derive` and `filter` for expressions that name a source or a statistic, or ask the time of day."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from tickgate.core import Message
from tickgate.nodes._inputs import Names
from tickgate.nodes._newest import Newest
from tickgate.nodes._reporting import Fault, Home, Sources
from tickgate.nodes._series import passes_by, with_values
from tickgate.nodes.derive import Derive, Formula
from tickgate.nodes.filter import Filter
from tickgate.nodes.options import NodeContext
from tickgate.readings import Record, Value
from tickgate.readings.expressions import ExpressionError
from tickgate.readings.numbers import rounded


def as_record_of(source: str, record: Record, context: NodeContext) -> Record:
    """An empty one of the same time. One source's tags say nothing of a result of several, but the gateway's do."""
    tags = record.tags if source == record.source else context.tags if record.gateway == context.gateway else None
    return replace(record, source=source, stream=None, values={}, kinds={}, stats=None, tags=tags)


class DeriveAcross(Derive):
    """`homes` is empty if no source is named. Each result is then of the source at hand."""

    _resolves_names = True

    def __init__(
        self, context: NodeContext, fields: Mapping[str, Formula], keep: bool, names: Names, homes: Mapping[str, Home]
    ) -> None:
        super().__init__(context.name, fields, keep=keep)
        self._homes, self._node_context = homes, context
        self._newest = Newest(names, context.gateway, context.timezone)
        self._own: dict[str, set[str]] = {}  # What each result reads from outside,
        self._needs: dict[str, set[str]] = {}  # and with what the results that it uses read.
        for name, formula in fields.items():
            earlier = formula.evaluate.fields & self._needs.keys()
            self._own[name] = {*formula.evaluate.fields - earlier, *formula.evaluate.hours}
            self._needs[name] = self._own[name].union(*(self._needs[each] for each in earlier))
        self._names = names

    def on_start(self) -> None:
        self._newest.start(self.get_clock().monotonic())

    def _consult(self, sources: Sources) -> None:
        self._newest.sources = sources

    def _handle_data(self, port: str, msg: Message) -> None:
        record: Record = msg.payload
        if is_passing := passes_by(record, self._fields_read(record)):
            self._newest.take(record, self.get_clock())
        if is_passing or not self._homes:
            super()._handle_data(port, msg)
            return
        made = self._work_out(record)
        own = {name for name, home in self._homes.items() if home.source == record.source}
        self._pass_on(msg, {name: value for name, value in made.items() if name in own}, own)
        if joint := {name: value for name, value in made.items() if name not in own}:
            blank = as_record_of(self.name, record, self._node_context)
            kinds = {name: kind for name in joint if (kind := self._kind(name, joint[name], blank)) != "gauge"}
            result = self._stream.stamp(blank, **with_values(blank, (), joint, kinds))
            self._report_rewritten(made=result)
            self._send(msg.with_payload(result))
            self.books.created += 1

    def _fields_read(self, record: Record) -> Iterable[str]:
        return self._names.fields_read(record)

    def _work_out(self, record: Record) -> dict[str, Value]:
        newest, clock = self._newest, self.get_clock()
        taken = newest.take(record, clock)
        due = [name for name, needs in self._needs.items() if self._is_due(needs, taken, record)]
        read = newest.read({each for name in due for each in self._needs[name]}, record, clock)
        results: dict[str, Value] = {}
        for name, formula in self._formulas.items():
            known = results | {each: read[each] for each in self._own[name] if each in read}
            if not all(each in known for each in (*formula.evaluate.fields, *formula.evaluate.hours)):
                self.incomplete[name] += name in due
            elif (value := self._attempt(name, known, record, name in due)) is not None:
                results[name] = value
        return {name: rounded(results[name], self._formulas[name].decimals) for name in due if name in results}

    def _is_due(self, needs: Collection[str], taken: set[str], record: Record) -> bool:
        if self._names.inputs.keys().isdisjoint(needs):
            return bool(taken) or not self._homes
        return not taken.isdisjoint(needs) and not self._newest.awaits(needs, taken, record)

    def _attempt(self, name: str, known: Mapping[str, Value], record: Record, is_due: bool) -> Value | None:
        formula = self._formulas[name]
        subject = as_record_of(self._homes[name].source, record, self._node_context) if self._homes else record
        try:
            value = self._evaluate(name, formula, known)
        except ExpressionError as error:
            if is_due:
                self._note_failure(subject, name, error, {each: known[each] for each in formula.evaluate.fields})
            return None
        self._failing.end(subject, name)
        return value

    def _present_faults(self, now: float) -> Iterable[Fault]:
        yield from super()._present_faults(now)
        for lack in self._newest.lacks(now):
            for name in (name for name, needs in self._needs.items() if lack.name in needs):
                label = self._newest.label(lack, self._homes[name].source if self._homes else "")
                yield Fault(lack.text, lack.since, label, name, lack.silent)


class FilterAcross(Filter):
    """It judges each record, of any source, by the newest values."""

    _resolves_names = True

    def __init__(self, context: NodeContext, where: str, names: Names) -> None:
        super().__init__(context.name, where)
        self._newest = Newest(names, context.gateway, context.timezone)
        self._names = names
        self._needs = {*self._expression.fields, *self._expression.hours}

    def on_start(self) -> None:
        self._newest.start(self.get_clock().monotonic())

    def _consult(self, sources: Sources) -> None:
        self._newest.sources = sources

    def _meets_expression(self, record: Record) -> object:
        self._newest.take(record, self.get_clock())
        if passes_by(record, self._names.fields_read(record)):
            return True
        values = self._newest.read(self._needs, record, self.get_clock())
        return len(values) == len(self._needs) and self._judge(record, values)

    def _present_faults(self, now: float) -> Iterable[Fault]:
        yield from super()._present_faults(now)
        yield from (Fault(lack.text, lack.since, silent=lack.silent) for lack in self._newest.lacks(now))
