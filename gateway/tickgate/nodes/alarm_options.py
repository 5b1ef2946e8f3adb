"""The graph file's `alarm`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tickgate.core import Node
from tickgate.kit import Duration, OptionError, option
from tickgate.nodes.alarm import Alarm, Judge, event_names
from tickgate.nodes.options import NodeContext, NodeOptions
from tickgate.readings import Field
from tickgate.readings.fields import MAX_NAME_CHARS

if TYPE_CHECKING:
    from tickgate.nodes._inputs import Names
    from tickgate.nodes._rule import Rule
    from tickgate.readings.expressions import Expression

_MAX_INCLUDED = 32


@dataclass
class AlarmOptions(NodeOptions):
    """Emits an event when a limit is crossed, a test is true or a field stays away, and another when it is back."""

    field: str = option("", help="The field to watch.")
    above: float | None = option(None, help="Raise it over this value.")
    below: float | None = option(None, help="Raise it under this value.")
    hysteresis: float = option(0.0, help="How far inside the limit a value must be to clear it.", min=0)
    hold: Duration = option(0.0, help="How long the limit must stay crossed.", min=0, max=366 * 86400)
    clear_hold: Duration = option(0.0, help="How long the value must stay back.", min=0, max=366 * 86400)
    event: str | None = option(None, help="The event's field; by default the node's name.")
    judge: Judge = option("readings", help='For a merged record: its "readings", or its "value", such as the mean.')
    equals: Any = option(None, help='Raise it while a flag or a state has this value, such as true or "open".')
    missing: Duration | None = option(
        None, help="Raise EVENT_missing when the field stays away so long.", min=0.01, max=366 * 86400
    )
    include: list[str] = option([], help="Fields whose values go in the event too.")
    repeat: Duration | None = option(None, help="Emit again this often while raised.", min=0.1, max=366 * 86400)
    when: str | None = option(None, help='In place of `field`: a test, as in when = "inside.humidity > 90".')
    max_age: Duration | None = option(None, help="How old an input of `when` may be.", min=0, max=366 * 86400)

    makes_stream = True

    def __post_init__(self) -> None:
        if not isinstance(self.equals, bool | int | float | str | None) or str(self.equals) in ("nan", "inf", "-inf"):
            raise OptionError("equals", 'expected one flag, number or text, such as true or "open"')
        if len(self.include) > _MAX_INCLUDED:
            raise OptionError("include", f"name at most {_MAX_INCLUDED} fields")
        self._rule: Rule | None = None
        if self.when is not None:
            from tickgate.nodes import _rule

            self._refuse_limits()
            self._rule = _rule.Rule(self.when, [name for name in self.include if name is not None])
        elif not self.field:
            raise OptionError("field", 'name the field to watch, or give a test, as in when = "temperature < 2"')
        elif self.max_age is not None:
            raise OptionError("max_age", "it goes with `when`; for a field that stays away, use `missing`")
        else:
            self.build(NodeContext("check"))
        if self.event is not None and not (self.event.isidentifier() and len(self.event) <= MAX_NAME_CHARS):
            raise OptionError("event", f"a field's name has up to {MAX_NAME_CHARS} letters, digits and _")

    def _refuse_limits(self) -> None:
        unset = {"field": "", "above": None, "below": None, "equals": None, "hysteresis": 0, "judge": "readings"}
        for key in (key for key, default in unset.items() if getattr(self, key) != default):
            raise OptionError(key, "it goes without `when`, which is the whole test; `clear_hold` can calm that")

    def fields_used(self) -> Mapping[tuple[str, ...], Collection[str]]:
        if self._rule:
            return self._rule.fields_used(self._names)
        return {("field",): [self.field], ("include",): [name for name in self.include if name is not None]}

    def _uses(self) -> Mapping[tuple[str, ...], tuple["Expression", Collection[str]]]:
        return self._rule.uses if self._rule else {}

    def _bind(self, node: str, names: "Names", keys: Collection[str]) -> None:
        self._names = names
        if self._rule and (home := self._rule.home(node, names)):
            self._homes = dict.fromkeys([*self.events(node), *self._rule.included], home)

    def expressions(self) -> Mapping[tuple[str, ...], "Expression"]:
        return {("when",): self._rule.when} if self._rule and not self._homes else {}

    def _included(self) -> Collection[str]:
        return self._rule.included if self._rule else [name for name in self.include if name is not None]

    def watches_absence(self, field: str) -> bool:
        if self._rule and not self._homes and self.missing is None:
            return field not in self._fields_of(self._rule.when.fields)
        return self.missing is not None or field != self.field

    def events(self, name: str) -> Collection[str]:
        has_condition = any(term is not None for term in (self.above, self.below, self.equals, self.when))
        return event_names(name, self.event, has_condition, self.missing is not None)

    def fields_out(self, fields: Mapping[str, Field]) -> Mapping[str, Field] | None:
        included = {name: fields.get(name, Field()) for name in self._included()}
        return included | dict.fromkeys(self.events(""), Field("event")) if self.event else None

    def build(self, context: NodeContext) -> Node:
        timing: dict[str, Any] = {"hold_s": self.hold, "clear_hold_s": self.clear_hold, "event": self.event}
        timing |= {"missing_s": self.missing, "repeat_s": self.repeat}
        if self._rule and self._names:
            return self._rule.build(context, self._names, **timing)
        return Alarm(
            context.name,
            self.field,
            above=self.above,
            below=self.below,
            hysteresis=self.hysteresis,
            judge=self.judge,
            equals=self.equals,
            include=self.include,
            **timing,
        )
