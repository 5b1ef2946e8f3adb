"""The contract of an uplink, the part of a sink that talks to the other end.

An uplink makes one attempt and says how that went. The sink owns order, retries, backoff and the spool.
Other packages build on this contract, so it only grows: a new field is keyword-only, and a new method has a default.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeVar

from tickgate.kit.gateway_view import GatewayView
from tickgate.readings import Field, Record

if TYPE_CHECKING:
    from tickgate.readings.renames import Renames

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Accepted:
    """The other end has the records."""


@dataclass(frozen=True)
class Rejected:
    """These records will never be accepted as they are. The sink halves the batch to find the culprit, so none of
    it may have been delivered unless a repeat is harmless. It sets the culprit aside once others are seen to pass."""

    reason: str


@dataclass(frozen=True)
class TryAgain:
    """The records are kept. `reason` gives the cause and the fix, and never a secret."""

    reason: str
    _: KW_ONLY
    after_s: float = 0.0  # The wait that the server asked for.
    delivered: frozenset[str] = frozenset()  # The ids that did arrive, and need no repeat.
    denied: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)
    """The ids whose topic, table or the like is closed to us, while the link works. They wait aside, and the sink
    stays connected. Where fields travel apart, each id has the names of its denied ones, and the rest have arrived."""

    suspect: bool = False
    """The server failed in a way that one record can cause. If that lasts, the sink looks for such a record."""


Outcome = Accepted | Rejected | TryAgain

Origin = tuple[str, str | None]
"""A record's source and stream."""


class RunBlocking(Protocol):
    async def __call__(self, function: Callable[[], T], timeout_s: float) -> T:
        """Return or raise what `function` does. Raises TimeoutError if it, or an earlier call, is past its time."""


@dataclass(frozen=True, kw_only=True)
class SourceView:
    """One of this gateway's sources, as an uplink may see it."""

    driver: str
    is_up: Callable[[], bool]
    every_s: float | None = None
    _tags: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, kw_only=True)
class UplinkContext:
    """What the gateway gives an uplink. It is the same object at each `connect`."""

    gateway: str
    sink: str
    run_blocking: RunBlocking
    """Runs a function on this uplink's own thread, one at a time: for DNS, files and other calls that block."""

    connection_lost: Callable[[str], None] = lambda reason: None
    """Call this on the loop, with the reason, when a connection drops between sends. The sink then connects anew."""

    give_up: Callable[[], None] = lambda: None
    """Call this when nothing can ever be delivered again. A gateway stops once all its uplinks have."""

    report_loss: Callable[[str], None] = lambda reason: None
    """Call this on the loop when the server accepts a batch but throws some of it away. The status shows the reason."""

    fields: Mapping[Origin, Mapping[str, Field]] = field(default_factory=dict)
    """The declared fields of what reaches this sink. Records may have others, and may be another gateway's."""

    sources: Mapping[str, SourceView] = field(default_factory=dict)

    commit_every_s: float = 0.0
    """A record that is not accepted in about this time is written to the spool."""

    timezone: str = ""
    """The gateway's, such as "Europe/Berlin"; empty for the machine's."""

    state_folder: Path | None = None
    """Where the gateway keeps what outlasts a restart. None if this run keeps nothing. It may not exist yet."""

    view: Callable[[], GatewayView] = GatewayView
    """Gives the gateway as it is now. Do not keep the result past an `await`."""

    _renames: "Renames | None" = None


class Uplink(ABC):
    """A dataclass whose fields are its options. Making one opens nothing and reads no secret.

    The sink calls `connect`, then `send` with one batch at a time, and `disconnect` when the link fails and at the end.
    Each call must end by itself within a stated time, and may be cancelled.
    """

    spools_by_default: ClassVar[bool] = True
    """Whether a sink of this type has a spool when its table does not say."""

    can_spool: ClassVar[bool] = True
    """False where the other end would take a backlog for the present."""

    uses_network: ClassVar[bool] = True
    """False where it sends nothing over a network, so that `estimate` has no traffic to give."""

    @property
    def max_batch_records(self) -> int:
        return 500

    @property
    def flush_interval_s(self) -> float:
        """The least time from one send to the next, unless a whole batch is waiting."""
        return 0.0

    def warnings(self) -> dict[str, str]:
        """What `check` should say of options that work but are unwise, by key."""
        return {}

    def wire_bytes(self, records: Sequence[Record], context: UplinkContext, idle_s: float) -> int | None:
        """For `estimate`: the bytes on the network, both ways, to stay connected for `idle_s` and then send `records`,
        which may be none. It is called without `connect`, and opens nothing. None means that it is not known."""
        return None

    def wire(self, records: Sequence[Record], context: UplinkContext) -> Sequence[Mapping[str, object]] | None:
        """For `--wire`: each request or message that `send` would make of `records`, as JSON values and bytes, with no
        secret. It is called without `connect`, and opens nothing. A ValueError rejects the records, and None prints
        them as they are."""
        return None

    @abstractmethod
    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        """It should reach the server: a record that is given to `send` can no longer be merged or corrected."""

    async def probe(self, context: UplinkContext) -> Outcome:
        """For `doctor`: see whether the other end accepts us, and leave no data there. `disconnect` follows."""
        return await self.connect(context)

    def on_sources_changed(self) -> None:  # noqa: B027 (few uplinks show it)
        """Something in `context.sources` has changed. This may come at any time, connected or not."""

    async def retire(self, context: UplinkContext, remaining: Sequence["Uplink"]) -> None:  # noqa: B027 (few need it)
        """A reload has removed or replaced this sink, and `disconnect` is done: take away what would be left to look
        current. `remaining` are the new graph's uplinks, of which the new ones have not yet connected."""

    @abstractmethod
    async def send(self, records: Sequence[Record]) -> Outcome: ...

    async def disconnect(self) -> None:  # noqa: B027 (many uplinks hold nothing open)
        """Release the connection, if there is one."""


class UplinkWrapper(Uplink):
    """Ours alone: it stands before the uplink that does the work, as in a drill."""

    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink


def unwrapped(uplink: Uplink) -> Uplink:
    return unwrapped(uplink._uplink) if isinstance(uplink, UplinkWrapper) else uplink
