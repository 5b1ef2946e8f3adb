"""The keys of a `filter` table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tickgate.core import Node
from tickgate.kit import Duration, OptionError, option
from tickgate.nodes.filter import Filter
from tickgate.nodes.options import NodeContext, NodeOptions
from tickgate.readings.expressions import Expression, ExpressionError


@dataclass
class FilterOptions(NodeOptions):
    """Passes the records for which an expression is true."""

    where: str = option(help='The test, as in where = "humidity < 100".')
    max_age: Duration = option(
        30.0, help="How old an input may be; longer for a slow named one.", min=0, max=366 * 86400
    )

    def __post_init__(self) -> None:
        try:
            self._test = Expression(self.where)
        except ExpressionError as error:
            raise OptionError("where", str(error)) from None

    def fields_used(self) -> Mapping[tuple[str, ...], Collection[str]]:
        return {("where",): self._fields_of(self._test.fields)}

    def expressions(self) -> Mapping[tuple[str, ...], Expression]:
        return {} if self._names_sources() else {("where",): self._test}

    def watches_absence(self, field: str) -> bool:
        return self._names_sources()

    def _longest_silence_s(self) -> float | None:
        return 0.0

    def _uses(self) -> Mapping[tuple[str, ...], tuple[Expression, Collection[str]]]:
        return {} if self._test.is_plain else {("where",): (self._test, self._test.fields)}

    def build(self, context: NodeContext) -> Node:
        if self._names is not None:
            from tickgate.nodes._across import FilterAcross

            return FilterAcross(context, self.where, self._names)
        return Filter(context.name, self.where, max_age_s=self.max_age)
