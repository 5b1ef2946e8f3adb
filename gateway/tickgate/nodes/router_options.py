"""The graph file's `router`, and the keys that it can take from a record."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from tickgate.core import Node
from tickgate.kit import OptionError, option
from tickgate.nodes.options import NodeContext, NodeOptions
from tickgate.nodes.routers import Broadcast, ByKey, Failover, LeastLoaded, OutputRouter, RoundRobin, Router
from tickgate.readings import Record

MAX_OUTPUTS = 256

_OUTPUT_NAME = re.compile(r"\w(?:[\w -]{0,62}[\w-])?")
_RESERVED = ("out", "error", "ctl")
_KEY = re.compile(r"(source|stream)|(tag|field)s?\s*[.: ]\s*(\S.*)", re.IGNORECASE)
_PLAIN: dict[str, Callable[[], OutputRouter]] = {
    "broadcast": Broadcast,
    "round_robin": RoundRobin,
    "least_loaded": LeastLoaded,
    "failover": Failover,
}


def record_key(text: str) -> Callable[[Record], str | None]:
    """The key function for "source", "stream", "tag.NAME" or "field.NAME". It gives None if a record lacks it."""
    kind, name = _parse_key(text)
    functions: dict[str, Callable[[Record], str | None]] = {
        "source": lambda record: record.source,
        "stream": lambda record: record.stream or record.source,
        "tag": lambda record: record.tags.get(name) if record.tags else None,
        "field": lambda record: _as_written(record.values.get(name)),
    }
    return functions[kind]


def _parse_key(text: str) -> tuple[str, str]:
    if not (found := _KEY.fullmatch(text.strip())):
        raise OptionError("key", 'a key is "source", "stream", "tag.NAME" or "field.NAME"')
    return (found[1] or found[2]).lower(), found[3] or ""


def _as_written(value: object) -> str | None:
    """As a key of a TOML table would have it: true, 3, open."""
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return None if value is None else str(value)


@dataclass
class RouterOptions(NodeOptions):
    """Sends each record to some of its named outputs."""

    strategy: Literal["broadcast", "round_robin", "by_key", "least_loaded", "failover"] = option(
        help='"broadcast", "round_robin", "by_key", "least_loaded" or "failover".'
    )
    outputs_: list[str] = option(help='Their names, each taken as from = "node.name".')
    key: str | None = option(None, help='For by_key: "source" (the default), "stream", "tag.NAME" or "field.NAME".')
    routes: dict[str, str] | None = option(None, help="For by_key: the output for each key, in place of a hash.")
    default: str | None = option(None, help="The output for a key that `routes` lacks; without it, that is dropped.")

    def __post_init__(self) -> None:
        self._check_outputs()
        for name, value in (("key", self.key), ("routes", self.routes), ("default", self.default)):
            if value is not None and self.strategy != "by_key":
                raise OptionError(name, 'it applies only with strategy = "by_key"')
        self._key = "source" if self.key is None else self.key
        _parse_key(self._key)
        if self.routes == {}:
            raise OptionError("routes", "names nothing; leave the key out to spread keys by a hash")
        if self.default is not None and self.routes is None:
            raise OptionError("default", "it is for the keys that `routes` lacks; set `routes` too")
        for name, port in [*(("routes", port) for port in (self.routes or {}).values()), ("default", self.default)]:
            if port is not None and port not in self.outputs_:
                raise OptionError(name, f'"{port:.80}" is not one of its outputs: {", ".join(self.outputs_)}')

    def _check_outputs(self) -> None:
        if not 1 <= len(self.outputs_) <= MAX_OUTPUTS:
            raise OptionError("outputs", f'a router has 1 to {MAX_OUTPUTS} outputs, as in outputs = ["main", "spare"]')
        for port, count in Counter(self.outputs_).items():
            if not _OUTPUT_NAME.fullmatch(port):
                raise OptionError("outputs", f'"{port:.80}": a name has 1 to 64 letters, digits, spaces, _ and -')
            if port in _RESERVED:
                raise OptionError("outputs", f'"{port}" is reserved; choose another name')
            if count > 1:
                raise OptionError("outputs", f'"{port}" is listed twice')

    def outputs(self) -> list[str]:
        return self.outputs_

    def fields_used(self) -> Mapping[tuple[str, ...], Collection[str]]:
        kind, name = _parse_key(self._key)
        return {("key",): [name]} if kind == "field" else {}

    def build(self, context: NodeContext) -> Node:
        if self.strategy == "by_key":
            return Router(context.name, self.outputs_, ByKey(record_key(self._key), self.routes, self.default))
        return Router(context.name, self.outputs_, _PLAIN[self.strategy]())
