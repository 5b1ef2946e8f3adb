"""The contract of an uplink. It makes one attempt and says how that went; the sink owns order, retries and backoff."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from tickgate.kit.blocking import Worker
from tickgate.readings import Field, Record


@dataclass(frozen=True)
class Accepted:
    """The other end has the records."""


@dataclass(frozen=True)
class Rejected:
    """These records will never be accepted as they are. The sink halves the batch to find the culprit, so none of
    it may have been delivered unless a repeat is harmless."""

    reason: str


@dataclass(frozen=True)
class TryAgain:
    """The records are kept. `reason` gives the cause and the fix, and never a secret."""

    reason: str
    after_s: float = 0.0  # The wait that the server asked for.
    delivered: frozenset[str] = frozenset()  # The ids that did arrive, and need no repeat.


Outcome = Accepted | Rejected | TryAgain

Origin = tuple[str, str | None]
"""A record's source and stream."""


@dataclass(frozen=True)
class SourceView:
    """One of this gateway's sources, as an uplink may see it."""

    driver: str
    is_up: Callable[[], bool]
    every_s: float | None = None


@dataclass(frozen=True)
class UplinkContext:
    gateway: str
    sink: str
    worker: Worker
    """This uplink's own thread, for DNS, handshakes and other calls that block."""

    link_lost: Callable[[str], None]
    """Call this, with the reason, when a connection drops between sends. The sink disconnects and connects again."""

    finished: Callable[[], None] = lambda: None
    """Call this when nothing can ever be delivered again. A gateway stops once all its uplinks have."""

    fields: Mapping[Origin, Mapping[str, Field]] = field(default_factory=dict)
    """The declared fields of what reaches this sink. Records may have others, and may be another gateway's."""

    sources: Mapping[str, SourceView] = field(default_factory=dict)

    commit_every_s: float = 0.0
    """A record that is not accepted in about this time is written to the spool."""


class Uplink(ABC):
    """A dataclass whose fields are its options. Making one opens nothing and reads no secret.

    The sink calls `connect`, then `send` with one batch at a time, and `disconnect` after any TryAgain and at the end.
    Each call must end by itself within a stated time, and may be cancelled.
    """

    keeps_history: ClassVar[bool] = True
    """Whether a sink of this type has a spool by default."""

    can_spool: ClassVar[bool] = True
    """False where the other end would take a backlog for the present."""

    @property
    def max_batch_records(self) -> int:
        return 500

    @property
    def gather_s(self) -> float:
        """The least time from one send to the next, unless a whole batch is waiting."""
        return 0.0

    def warnings(self) -> dict[str, str]:
        """What `check` should say of options that work but are unwise, by key."""
        return {}

    @abstractmethod
    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        """It should reach the server: a record that is given to `send` can no longer be merged or corrected."""

    async def probe(self, context: UplinkContext) -> Outcome:
        """For `doctor`: see whether the other end accepts us, and leave no data there. `disconnect` follows."""
        return await self.connect(context)

    def notice_sources(self) -> None:  # noqa: B027 (few uplinks show it)
        """A source went up or down. This may come at any time, connected or not."""

    @abstractmethod
    async def send(self, records: Sequence[Record]) -> Outcome: ...

    async def disconnect(self) -> None:  # noqa: B027 (many uplinks hold nothing open)
        """Release the connection, if there is one."""
