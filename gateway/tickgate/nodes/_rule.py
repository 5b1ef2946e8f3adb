"""An alarm's `when`, and the names in its `include`."""

import re
from collections.abc import Collection, Mapping

from tickgate.core import Node
from tickgate.kit import OptionError
from tickgate.nodes._inputs import Names, home_among
from tickgate.nodes._reporting import Home
from tickgate.nodes._when import AlarmWhen
from tickgate.nodes.options import NodeContext
from tickgate.readings.expressions import Expression, ExpressionError
from tickgate.readings.fields import MAX_NAME_CHARS


class Rule:
    def __init__(self, when: str, include: Collection[str]) -> None:
        self.when = _read("when", when)
        self.uses: dict[tuple[str, ...], tuple[Expression, Collection[str]]] = {
            ("when",): (self.when, self.when.fields)
        }
        self.included: dict[str, str] = {}  # The name of each input, by the field that it becomes.
        for text in include:
            expression, field = _read("include", text), re.sub(r"\W+", "_", text.strip().lstrip("'\""))
            if not expression.is_name or len(field) > MAX_NAME_CHARS:
                raise OptionError("include", f"each is FIELD or SOURCE.FIELD, of up to {MAX_NAME_CHARS} characters")
            self.uses["include", text] = expression, expression.fields
            (self.included[field],) = expression.fields

    def fields_used(self, names: Names | None) -> Mapping[tuple[str, ...], Collection[str]]:
        used = {("when",): self.when.fields, ("include",): self.included.values()}
        return {key: names.fields_of(each) for key, each in used.items()} if names else {}

    def home(self, node: str, names: Names) -> Home | None:
        """None if it is judged for each source."""
        is_of_each = self.when.fields and not names.names_sources
        return None if is_of_each else home_among(names.homes_of(self.when.fields), node)

    def build(self, context: NodeContext, names: Names, **timing: object) -> Node:
        return AlarmWhen(context, self.when, names, self.home(context.name, names), self.included, **timing)


def _read(key: str, text: str) -> Expression:
    try:
        return Expression(text)
    except ExpressionError as error:
        raise OptionError(key, str(error)) from None
