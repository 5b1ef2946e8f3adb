"""Named, typed ends of edges."""

from dataclasses import dataclass
from enum import StrEnum
from types import UnionType
from typing import Any, Union, get_args, get_origin


class PortDirection(StrEnum):
    INPUT = "INPUT"
    OUTPUT = "OUTPUT"


@dataclass(frozen=True, slots=True)
class PortSpec:
    """`schema` is the type of the port's DATA payloads: a class, a union, a tuple of classes, or None for any."""

    name: str
    schema: Any = None

    def validate(self, value: object) -> bool:
        return isinstance(value, _classes(self.schema))


@dataclass(frozen=True, slots=True)
class Port:
    name: str
    direction: PortDirection
    spec: PortSpec | None = None

    @property
    def classes(self) -> tuple[type, ...]:
        """What a DATA payload here may be an instance of."""
        return _classes(self.spec and self.spec.schema)


def describe(classes: tuple[type, ...]) -> str:
    return " or ".join(cls.__name__ for cls in classes)


def _classes(schema: Any) -> tuple[type, ...]:
    if schema is None or schema is Any:
        return (object,)
    if get_origin(schema) in (Union, UnionType):
        schema = get_args(schema)
    if isinstance(schema, tuple):
        return tuple(cls for member in schema for cls in _classes(member))
    return (float, int) if schema is float else (get_origin(schema) or schema,)
