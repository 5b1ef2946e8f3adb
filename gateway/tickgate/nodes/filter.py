"""Passing only the records that meet a test."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tickgate.core import Message
from tickgate.nodes._failures import Failures, diagnosed
from tickgate.nodes._reporting import Diagnosing, Fault, Sender
from tickgate.nodes._series import RecentValues, passes_by
from tickgate.nodes.flow import FlowNode
from tickgate.nodes.ports import ANY_IN, ANY_OUT, RECORDS_IN, RECORDS_OUT
from tickgate.readings import Record, Value
from tickgate.readings.expressions import Expression, ExpressionError, refuse_unless_plain


class Filter(FlowNode, Diagnosing):
    """`where` is an expression over a record's fields, which events skip; or a function, which judges every payload."""

    _resolves_names = False

    def __init__(self, name: str, where: str | Callable[[Any], object], *, max_age_s: float = 30.0) -> None:
        if isinstance(where, str):
            super().__init__(name, [RECORDS_IN], [RECORDS_OUT])
            self._expression = Expression(where)
            refuse_unless_plain(() if self._resolves_names else [self._expression])
            self._recent = RecentValues(self._expression.fields, max_age_s)
        else:
            super().__init__(name, [ANY_IN], [ANY_OUT])
        self._failing = Failures()
        self._passes: Callable[[Any], object] = self._meets_expression if isinstance(where, str) else where

    def _handle_data(self, port: str, msg: Message) -> None:
        if self._passes(msg.payload):
            self._send(msg)
        else:
            self._filter_out(msg)

    def _forget_faults(self, is_gone: Callable[[Sender], bool]) -> None:
        self._failing.forget(is_gone)

    def _present_faults(self, now: float) -> Iterable[Fault]:
        return self._failing.faults(now)

    def _meets_expression(self, record: Record) -> object:
        if passes_by(record, self._expression.fields):
            return True
        values = self._recent.complete(record, self.get_clock())
        return len(values) == len(self._expression.fields) and self._judge(record, values)

    def _judge(self, record: Record, values: Mapping[str, Value]) -> object:
        try:
            result = self._expression(values)
        except ExpressionError as error:
            self._failing.note(record, "", error, values, self.get_clock().monotonic())
            raise diagnosed(str(error)) from None
        self._failing.end(record, "")
        return result
