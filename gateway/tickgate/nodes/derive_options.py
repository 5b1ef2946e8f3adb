"""The keys of a `derive` table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tickgate.core import Node
from tickgate.kit import Duration, option
from tickgate.nodes._reporting import Home
from tickgate.nodes._results import check_result_names
from tickgate.nodes.derive import Derive, Formula
from tickgate.nodes.options import NodeContext, NodeOptions
from tickgate.readings import Field
from tickgate.readings.expressions import Expression

if TYPE_CHECKING:
    from tickgate.nodes._inputs import Names


@dataclass
class DeriveOptions(NodeOptions):
    """Adds or replaces fields, by expressions."""

    fields: dict[str, Formula] = option(help='The results, as in fields.watts = { expression = "volts * amps" }.')
    keep: bool = option(True, help="Whether the other fields go on too, each under its own source.")
    max_age: Duration = option(
        30.0, help="How old an input may be; longer for a slow named one.", min=0, max=366 * 86400
    )

    makes_stream = makes_values = True

    def __post_init__(self) -> None:
        check_result_names(self.fields)

    def fields_used(self) -> Mapping[tuple[str, ...], Collection[str]]:
        return {key: self._fields_of(names) for key, (_, names) in self._reads().items()}

    def _uses(self) -> Mapping[tuple[str, ...], tuple[Expression, Collection[str]]]:
        return {} if all(each.evaluate.is_plain for each in self.fields.values() if each) else self._reads()

    def _bind(self, node: str, names: "Names", keys: Collection[str]) -> None:
        from tickgate.nodes._inputs import home_among

        self._names = names
        homes: dict[str, set[Home]] = {}
        for (_, name, _), (expression, outer) in self._reads().items():
            earlier = (homes.get(each, ()) for each in expression.fields.difference(outer))
            homes[name] = names.homes_of(outer).union(*earlier)
        self._homes = {name: home_among(each, node) for name, each in homes.items()} if names.names_sources else {}
        if "keep" not in keys and self._homes:
            self.keep = any(home.source != node for home in self._homes.values())

    def _keeps(self) -> bool:
        return self.keep

    def watches_absence(self, field: str) -> bool:
        return self._names_sources()

    def _reads(self) -> Mapping[tuple[str, ...], tuple[Expression, Collection[str]]]:
        names = list(self.fields)
        return {
            ("fields", name, "expression"): (formula.evaluate, formula.evaluate.fields.difference(names[:at]))
            for at, (name, formula) in enumerate(self.fields.items())
            if formula  # One with an error of its own is None.
        }

    def fields_out(self, fields: Mapping[str, Field]) -> Mapping[str, Field] | None:
        if not all(self.fields.values()):
            return None
        out = dict(fields) if self.keep else {}
        for name, formula in self.fields.items():
            old = fields.get(name, Field("state" if formula.evaluate.gives_state else "gauge"))
            unit = old.unit if formula.unit is None else formula.unit
            decimals = old.decimals if formula.decimals is None and unit == old.unit else formula.decimals
            out[name] = Field(formula.kind or old.kind, unit, label=formula.label or old.label, decimals=decimals)
        return out

    def expressions(self) -> Mapping[tuple[str, ...], Expression]:
        return {} if self._homes else {key: expression for key, (expression, _) in self._reads().items()}

    def results(self) -> Collection[str] | None:
        return list(self.fields)

    def inputs_of(self, field: str) -> Collection[str] | None:
        if field not in self.fields:
            return None
        names = self.fields[field].evaluate.fields  # Where it names sources, the node itself tells which are stale.
        return () if self._homes else {*self._fields_of(names), *names.intersection(self.fields)}

    def longest_delay_s(self) -> float | None:
        return 0.0

    def build(self, context: NodeContext) -> Node:
        if self._names is not None:
            from tickgate.nodes._across import DeriveAcross

            return DeriveAcross(context, self.fields, self.keep, self._names, self._homes)
        return Derive(context.name, self.fields, keep=self.keep, max_age_s=self.max_age)
