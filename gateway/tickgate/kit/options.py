"""Declaring options. The fields of a driver's, node's or uplink's dataclass are its keys in the graph file.

A field's type may be bool, int, float, str, Path, Duration, Size, a Literal, a list or a dict (with text keys) of
these, another dataclass, or a union.
"""

import dataclasses
from typing import Annotated, Any

Duration = Annotated[float, "duration"]  # Written "10s" or "1h30m", held in seconds.
Size = Annotated[int, "size"]  # Written "256MB", held in bytes.


class OptionError(ValueError):
    """Raised from `__post_init__`; `tickgate check` reports it at the line of `key`."""

    _within: tuple[str | int, ...] = ()  # The place in the key's own table.

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def option(
    default: Any = dataclasses.MISSING,
    *,
    help: str,
    min: float | None = None,
    max: float | None = None,
    secret: bool = False,
) -> Any:
    """A dataclass field with a help line and limits. A `secret` value is never printed, in errors either."""
    metadata = {"help": help, "min": min, "max": max, "secret": secret}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata, repr=not secret)
    return dataclasses.field(default=default, metadata=metadata, repr=not secret)
