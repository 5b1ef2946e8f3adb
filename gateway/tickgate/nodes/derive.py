"""New fields from expressions."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from tickgate.core import Message
from tickgate.kit import OptionError, option
from tickgate.nodes._failures import Failures, diagnosed
from tickgate.nodes._reporting import Diagnosing, Fault, Sender
from tickgate.nodes._results import check_result_names
from tickgate.nodes._series import RecentValues, as_number, passes_by, with_values
from tickgate.nodes.flow import FlowNode
from tickgate.nodes.ports import RECORDS_IN, RECORDS_OUT
from tickgate.nodes.stream import Stream
from tickgate.readings import Record, Value
from tickgate.readings.expressions import Expression, ExpressionError, refuse_unless_plain
from tickgate.readings.fields import MAX_DECIMALS
from tickgate.readings.numbers import rounded


@dataclass
class Formula:
    expression: str = option(help='How to work it out, as in expression = "temperature - 0.4".')
    unit: str | None = option(None, help="Its unit; by default that of the field it replaces.")
    kind: Literal["gauge", "counter", "angle", "state"] | None = option(None, help="How its readings merge.")
    label: str | None = option(None, help="What a person sees in place of its name.")
    decimals: int | None = option(None, help="How many decimals a person sees.", min=0, max=MAX_DECIMALS)

    def __post_init__(self) -> None:
        try:
            self.evaluate = Expression(self.expression)
        except ExpressionError as error:
            raise OptionError("expression", str(error)) from None


class Derive(FlowNode, Diagnosing):
    """Works out `fields` in order, so that one may use those before it. Events pass straight through.

    `failed` counts, by field, the results left out; `incomplete` those that lacked a recent input.
    """

    _resolves_names = False

    def __init__(
        self, name: str, fields: Mapping[str, str | Formula], *, keep: bool = True, max_age_s: float = 30.0
    ) -> None:
        super().__init__(name, [RECORDS_IN], [RECORDS_OUT])
        check_result_names(fields)
        self.failed: Counter[str] = Counter()
        self.incomplete: Counter[str] = Counter()
        self._formulas = {field: Formula(each) if isinstance(each, str) else each for field, each in fields.items()}
        refuse_unless_plain(() if self._resolves_names else (each.evaluate for each in self._formulas.values()))
        self._keep = keep
        self._failing = Failures()
        self._read = {name for each in self._formulas.values() for name in each.evaluate.fields}
        self._recent = RecentValues(self._read, max_age_s)
        self._types: dict[str, type] = {}
        self._stream = Stream(name)

    def _handle_data(self, port: str, msg: Message) -> None:
        record: Record = msg.payload
        if passes_by(record, self._fields_read(record)):
            self._send(msg)
            return
        self._pass_on(msg, self._work_out(record), self._formulas.keys())

    def _fields_read(self, record: Record) -> Iterable[str]:
        return self._read

    def _pass_on(self, msg: Message, made: dict[str, Value], replaced: Iterable[str]) -> None:
        record: Record = msg.payload
        # A field whose calibration failed must not go on uncalibrated.
        kept = record.values.keys() - replaced if self._keep else set()
        if made or kept:
            kinds = {name: kind for name in made if (kind := self._kind(name, made[name], record)) != "gauge"}
            result = self._stream.stamp(record, **with_values(record, kept, made, kinds))
            self._report_rewritten(record, result, kept)
            self._send(msg.with_payload(result))
        else:
            self._report_rewritten(used=record)
            self.books.filtered += 1

    def _work_out(self, record: Record) -> dict[str, Value]:
        known = self._recent.complete(record, self.get_clock())
        fresh = set(record.values)
        made = {}
        for name, formula in self._formulas.items():
            inputs = formula.evaluate.fields
            is_due = not inputs or not inputs.isdisjoint(fresh)
            if is_due:
                fresh.add(name)
            if not inputs <= known.keys():
                known.pop(name, None)
                self.incomplete[name] += is_due
                continue
            try:
                known[name] = self._evaluate(name, formula, known)
            except ExpressionError as error:
                given = {each: known[each] for each in inputs}
                known.pop(name, None)
                if is_due:
                    self._note_failure(record, name, error, given)
            if is_due and name in known:
                made[name] = rounded(known[name], formula.decimals)
                self._failing.end(record, name)
        return made

    def _note_failure(self, record: Record, name: str, error: ExpressionError, given: Mapping[str, Value]) -> None:
        self.failed[name] += 1
        self._failing.note(record, name, error, given, self.get_clock().monotonic())
        with self.reporting_errors():
            raise diagnosed(f'"{name}" is left out: {error}') from None

    def _forget_faults(self, is_gone: Callable[[Sender], bool]) -> None:
        self._failing.forget(is_gone)

    def _present_faults(self, now: float) -> Iterable[Fault]:
        return self._failing.faults(now)

    def _evaluate(self, name: str, formula: Formula, known: Mapping[str, Value]) -> Value:
        value = formula.evaluate(known)
        if formula.kind not in (None, "state"):
            if isinstance(value, str):
                raise ExpressionError(f"a {formula.kind} is a number, not text")
            return float(value)
        if self._types.setdefault(name, type(value)) is not type(value):
            raise ExpressionError("its type is not that of its first value")
        return value

    def _kind(self, name: str, value: Value, record: Record) -> str:
        return self._formulas[name].kind or ("state" if as_number(value) is None else record.kinds.get(name, "gauge"))
