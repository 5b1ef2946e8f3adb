"""An alarm whose condition is an expression."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from tickgate.core import Message, MessageType
from tickgate.nodes._across import as_record_of
from tickgate.nodes._failures import Failures, diagnosed
from tickgate.nodes._inputs import DEFAULT_MAX_AGE_S, Names
from tickgate.nodes._newest import Newest
from tickgate.nodes._reporting import Fault, Home, Origin, Sender, Sources, Supply
from tickgate.nodes._watches import Included, Watch
from tickgate.nodes.alarm import Alarm
from tickgate.nodes.options import NodeContext
from tickgate.readings import Field, Record, Value
from tickgate.readings.expressions import Expression, ExpressionError

_MINUTE_NS = 60 * 10**9
_PAST_S = 0.005  # So that a tick is surely in the new minute, or past the end of a hold.


class AlarmWhen(Alarm):
    """It watches the expression's result as a flag. With no `home`, it does so for each source."""

    _state_name = "Alarm"  # So that a change from `field` to `when`, or back, clears what was raised.

    def __init__(
        self,
        context: NodeContext,
        when: Expression,
        names: Names,
        home: Home | None,
        included: Mapping[str, str],
        **timing: Any,
    ) -> None:
        """`included` has the name of each input that goes in an event, by the field that it becomes."""
        super().__init__(context.name, f"when {when.text}", equals=True, **timing)
        self._when, self._names, self._home, self._included = when, names, home, included
        self._needs = {*when.fields, *when.hours}
        self._newest, self._failing = Newest(names, context.gateway, context.timezone), Failures()
        ages_s = [each.max_age_s for name, each in names.inputs.items() if name in when.fields]
        self._longest_gap_s = max(ages_s, default=float("inf")) + (DEFAULT_MAX_AGE_S if when.hours else 0.0)
        self._node_context, self._look_at = context, 0.0

    def on_start(self) -> None:
        self._newest.start(self.get_clock().monotonic())
        super().on_start()
        if self._when.hours:
            self.request_tick()

    def _expect(self, gateway: str, supplies: Mapping[Origin, Supply], sources: Sources) -> None:
        self._newest.sources, flag = sources, {self._field: Field("state")}
        if self._home is None:
            fields = self._names.fields_of(self._when.fields)
            supplies = {
                origin: each._replace(fields=flag if fields <= each.fields.keys() else {}, is_open=True)
                for origin, each in supplies.items()
                if all(map(each.may_have, fields))
            }
        else:
            inputs = [each for name, each in self._names.inputs.items() if name in self._when.fields]
            feeding = [supplies.get((each.declarer, each.stream)) for each in inputs]
            is_foreign = any(each.is_foreign and not each.is_split for each in feeding if each)
            supplies = {(self._home.source, None): Supply({} if is_foreign else flag, is_foreign, is_foreign)}
        super()._expect(gateway, supplies, sources)

    def _take(self, msg: Message) -> None:
        record: Record = msg.payload
        taken = self._newest.take(record, self.get_clock())
        if not taken.isdisjoint(self._needs) and not self._newest.awaits(self._needs, taken, record):
            home = self._home
            self._consider(msg, record if home is None else as_record_of(home.source, record, self._node_context))
        elif self._home is None:
            super()._take(msg)

    def _consider(self, msg: Message, record: Record) -> None:
        clock, sender = self.get_clock(), (record.gateway, record.source, record.stream)
        result, watch = self._result(record), self._watches.get(sender)
        if watch and (result is None or clock.monotonic() - watch.heard_at > self._longest_gap_s):
            watch.turning_since = None  # Nothing is known of the time between.
        values: dict[str, Value] = {} if result is None else {self._field: result}
        super()._take(msg.with_payload(replace(record, values=values, stats=None)))
        if self._when.hours and (watch := self._watches.get(sender)) and watch.turning_since:
            hold_s = self._clear_hold_s if self._event in watch.raised else self._hold_s
            self._look_by((watch.turning_since.monotonic_s or 0.0) + hold_s + _PAST_S)

    def _result(self, record: Record) -> bool | None:
        values = self._newest.read(self._needs, record, self.get_clock())
        if len(values) < len(self._needs):
            return None
        try:
            result = self._when(values)
        except ExpressionError as error:
            self._failing.note(record, "", error, values, self.get_clock().monotonic())
            with self.reporting_errors():
                raise diagnosed(str(error)) from None
            return None
        self._failing.end(record, "")
        return bool(result)

    def _handle_tick(self) -> None:
        """The time of day changes with no reading. A look each minute also follows a clock that is set or steps."""
        clock = self.get_clock()
        if self._when.hours and clock.monotonic() >= self._look_at - _PAST_S / 2:
            self._look_at = clock.monotonic() + (_MINUTE_NS - clock.time_ns() % _MINUTE_NS) / 1e9 + _PAST_S
            for sender, watch in list(self._watches.items()):
                record = replace(self._record_of_now(sender, watch), stream=sender[2])
                self._consider(Message(MessageType.DATA, record), record)
        if self._when.hours:
            self.request_tick(self._look_at)
        super()._handle_tick()

    def _look_by(self, at: float) -> None:
        if self.get_clock().monotonic() < at < self._look_at:
            self._look_at = at
            self.request_tick(at)

    def _fresh_included(self, sender: Sender, watch: Watch, cause: Record, now: float) -> dict[str, Included]:
        values = self._newest.read(self._included.values(), replace(cause, stream=sender[2]), self.get_clock())
        return {
            field: (values[name], self._names.inputs[name].kind_of(values[name]), now)
            for field, name in self._included.items()
            if name in values
        }

    def _forget_faults(self, is_gone: Callable[[Sender], bool]) -> None:
        self._failing.forget(is_gone)

    def _present_faults(self, now: float) -> Iterable[Fault]:
        yield from self._failing.faults(now)
        for lack in self._newest.lacks(now):
            if lack.name in self._needs:
                label = self._newest.label(lack, self._home.source if self._home else "")
                yield Fault(f"it is blind: {lack.text}", lack.since, label, silent=lack.silent)
