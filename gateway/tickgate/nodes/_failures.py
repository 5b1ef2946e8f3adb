"""Telling an expression that keeps failing from one that fails now and then."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from tickgate.nodes._reporting import Fault, Sender
from tickgate.nodes._series import SeriesTable
from tickgate.readings import Record, Value
from tickgate.readings.expressions import ExpressionError
from tickgate.readings.numbers import quote_value

_IN_A_ROW, _LASTING_S = 3, 60.0
_FORGOTTEN_S = 86400.0  # A gateway behind a hub may have left for good.


def diagnosed(text: str) -> ExpressionError:
    """An error that is counted and logged like any other, but the node says whether it is a problem."""
    error = ExpressionError(text)
    error._is_diagnosed = True
    return error


@dataclass(slots=True)
class _Run:
    sender: Sender
    since: float
    last_at: float = 0.0
    count: int = 0
    cause: str = ""


class Failures:
    """For each source and result, the failures since its last success."""

    def __init__(self) -> None:
        self._runs: SeriesTable[_Run] = SeriesTable()

    def note(self, record: Record, field: str, error: Exception, inputs: Mapping[str, Value], now: float) -> None:
        series = record.route_key(), field
        run = self._runs.get(series) or _Run((record.gateway, record.source, record.stream), now)
        given = ", ".join(f"{name} = {quote_value(value):.30}" for name, value in sorted(inputs.items())[:6])
        run.last_at, run.count, run.cause = now, run.count + 1, f"{error} ({given})" if given else str(error)
        self._runs.keep(series, run)

    def end(self, record: Record, field: str) -> None:
        if self._runs:
            self._runs.pop((record.route_key(), field), None)

    def forget(self, is_gone: Callable[[Sender], bool]) -> None:
        for series in [series for series, run in self._runs.items() if is_gone(run.sender)]:
            del self._runs[series]

    def faults(self, now: float) -> Iterable[Fault]:
        fix = "Mend the expression or its input; `A if TEST else B` can guard it"
        for (_, field), run in self._runs.items():
            if (run.count >= _IN_A_ROW or now >= run.since + _LASTING_S) and now < run.last_at + _FORGOTTEN_S:
                source = run.sender[1]
                subject = f'the expression for "{field}"' if field else "its expression"
                yield Fault(f'{subject} keeps failing for "{source}": {run.cause}. {fix}', run.since, source, field)
