"""What an edge does when it is full, and what a node does when its handler raises."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol, runtime_checkable


class PutResult(Enum):
    OK = auto()
    BLOCKED = auto()  # It waits in the node's outbox.
    DROPPED = auto()
    REPLACED = auto()
    COALESCED = auto()


@dataclass(frozen=True)
class Block:
    """What does not fit waits in the node's outbox, and the node is not run until that is empty."""


@dataclass(frozen=True)
class Drop:
    """What does not fit is dropped."""


@dataclass(frozen=True)
class Latest:
    """The oldest payload of the same key makes room. `carry(older, newer)` may keep parts of it in its successor."""

    carry: Callable[[Any, Any], Any] | None = None


@dataclass(frozen=True)
class Coalesce:
    """The newest payload of the same key becomes `fn(it, new)`. If `fn` raises, the new one waits, as with Block."""

    fn: Callable[[Any, Any], Any]


Policy = Block | Drop | Latest | Coalesce


def block() -> Block:
    return Block()


def drop() -> Drop:
    return Drop()


def latest(carry: Callable[[Any, Any], Any] | None = None) -> Latest:
    return Latest(carry)


def coalesce(fn: Callable[[Any, Any], Any]) -> Coalesce:
    return Coalesce(fn)


class BackpressureStrategy(Enum):
    """Stands for its policy in `Subgraph.connect`."""

    DROP = Drop()
    BLOCK = Block()


class RetryPolicy(Enum):
    """How many more times a message is handed to a node whose handler raised."""

    NONE = 0
    SIMPLE = 2


@runtime_checkable
class Routable(Protocol):
    def route_key(self) -> str: ...


@dataclass(frozen=True)
class RoutingPolicy:
    """A payload's key is its `route_key()`, or else `key`."""

    key: str = "default"

    def select(self, item: object) -> str:
        route_key = getattr(item, "route_key", None)
        return self.key if route_key is None else route_key()
