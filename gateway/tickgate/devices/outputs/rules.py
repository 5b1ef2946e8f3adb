"""Working out an output's expressions from the newest readings, as of now."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from tickgate.core import Clock
from tickgate.devices.outputs.decision import Verdict, Wish
from tickgate.devices.outputs.settings import Limits, Rules
from tickgate.kit import Setting, Value
from tickgate.kit.quantities import format_duration
from tickgate.nodes._inputs import DEFAULT_MAX_AGE_S
from tickgate.nodes._newest import Newest
from tickgate.nodes._reporting import Sources
from tickgate.readings import Record
from tickgate.readings.expressions import ExpressionError

_HERE = ""  # The gateway of every record that is held, so that a new name for ours changes nothing.
_MINUTE_NS = 60 * 10**9


class _NoResult(Exception):
    pass


class RuleReader:
    def __init__(
        self, rules: Rules, limits: Limits, nearest: Callable[[float], float], clock: Clock, timezone: str
    ) -> None:
        self.has_rule = not rules.expressions.keys().isdisjoint(("on_when", "value"))
        self.due_at = math.inf  # When the verdict can change with no new reading.
        self._expressions, self._inputs, self._hours = rules.expressions, rules.names.inputs, rules.names.hours
        self._limits, self._nearest, self._clock = limits, nearest, clock
        self._newest = Newest(rules.names, _HERE, timezone)
        self._started_at = clock.monotonic()
        self._feeds: Collection[str] = ()
        self._gateways: dict[str, tuple[str, float]] = {}  # Who last sent each input of a feed, and when.
        self._contested_until: dict[str, float] = {}
        self._unknown: set[str] = set()  # Outputs whose state is.
        self._faults: dict[str, float] = {}  # Since when each is a problem.

    def consult(self, sources: Sources, feeds: Collection[str]) -> None:
        self._sources, self._feeds = sources, feeds
        self._newest.sources = sources

    def take(self, record: Record, is_foreign: bool) -> bool:
        """Whether there is something new to decide on."""
        names = [
            name
            for name, each in self._inputs.items()
            if each.value_in(record) is not None and (not is_foreign or each.declarer in self._feeds)
        ]
        if not names:
            return False
        for name in names if is_foreign else ():
            self._note_gateway(name, record.gateway)
        self._unknown.discard(record.source)
        values = {(field := self._inputs[name].field): record.values[field] for name in names}
        record = replace(record, gateway=_HERE, values=values)
        taken = self._newest.take(record, self._clock)
        return not self._newest.awaits(self._inputs, taken, record)

    def doubt(self, output: str) -> None:
        """Its state is unknown until its next record."""
        self._unknown.add(output)

    def verdict(self) -> Verdict:
        now, limits = self._clock.monotonic(), self._limits
        faults: dict[str, float] = {}
        values, lacks = self._read(now, faults)

        def result(key: str) -> float:
            expression = self._expressions[key]
            for name in sorted(lacks.keys() & {*expression.fields, *expression.hours}):
                raise _NoResult(lacks[name])
            try:
                if isinstance(value := expression(values), str):
                    raise ExpressionError("it gives text. Compare that with something, as in mode == 'auto'")
                return self._nearest(min(limits.high, max(limits.low, float(value)))) if key == "value" else value
            except Exception as error:  # A driver's `nearest` can fail in any way.
                faults[text := f"its `{key}` fails: {error}"] = now
                raise _NoResult(text) from None

        demand, blind, veto = None, "", None
        try:
            demand = self._demand(result)
        except _NoResult as error:
            blind = str(error)
        try:
            if "never_when" in self._expressions and result("never_when"):
                veto = Wish(limits.off, "limit", "`never_when` is true")
        except _NoResult as error:
            veto = Wish(limits.off, "safe", f"`never_when` counts as true, because {error}")
        self._faults = {text: self._faults.get(text, since) for text, since in faults.items()}
        return Verdict(demand, blind, veto)

    def faults(self, now: float) -> Iterator[tuple[str, float]]:
        """As of the last verdict: each text, and since when."""
        return ((text, since) for text, since in self._faults.items() if since <= now)

    def _demand(self, result: Callable[[str], float]) -> Setting | None:
        if not self.has_rule:
            return None
        if "value" in self._expressions:
            return float(result("value"))
        is_on = bool(result("on_when"))
        if "off_when" not in self._expressions:
            return is_on
        return False if result("off_when") else True if is_on else None

    def _read(self, now: float, faults: dict[str, float]) -> tuple[dict[str, Value], dict[str, str]]:
        """The values, and why each other name has none."""
        self.due_at = math.inf
        if not self._inputs and not self._hours:
            return {}, {}
        present = replace(self._sources.new_record(""), gateway=_HERE)
        values, lacks = self._newest.read([*self._inputs, *self._hours], present, self._clock), {}
        for name, each in self._inputs.items():
            until = self._newest.fresh_until(name, present)
            since, fix = now, f'Check "{each.source}", or raise `stale_after`'
            if now < self._contested_until.get(name, -math.inf):
                state, fix = "comes from more than one gateway", "Have the feed take only one's topics"
            elif each.source in self._unknown:
                state, fix = "is unknown", f'Check "{each.source}"'
            elif until is None:
                state, since = "has not come", self._started_at + each.max_age_s
            elif now >= until:
                state = f"is older than {format_duration(each.max_age_s)}"
            elif name not in values:
                state = "is stale"
            else:
                self.due_at = min(self.due_at, until)
                continue
            lacks[name] = f'its input "{name}" {state}'
            faults[f"{lacks[name]}. {fix}"] = since
        for name in self._hours:
            self.due_at = min(self.due_at, now + (_MINUTE_NS - present.time_ns % _MINUTE_NS) / 1e9)
            if name not in values:
                lacks[name] = f"{name} has no result while the clock may be wrong"
                fix = "Let it sync, or set `trust_clock` if it is right without a time service"
                faults[f"{lacks[name]}. {fix}"] = now + DEFAULT_MAX_AGE_S
        return values, lacks

    def _note_gateway(self, name: str, gateway: str) -> None:
        """Two gateways may each have a source of this name, and the output must not follow them in turn."""
        now, (other, at) = self._clock.monotonic(), self._gateways.get(name, (gateway, 0.0))
        if other != gateway:
            self._contested_until[name] = at + self._inputs[name].max_age_s
        self._gateways[name] = gateway, now
