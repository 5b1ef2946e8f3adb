"""What a node can tell the status of itself, and what a gateway tells it of its inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from tickgate.readings import Field, Record

Origin = tuple[str, str | None]  # A source, and the stream if a node made the record.
Sender = tuple[str, str, str | None]  # A record's gateway, source and stream.


class Supply(NamedTuple):
    """What one origin sends, as far as the graph file tells."""

    fields: Mapping[str, Field]
    is_open: bool  # It may send other fields too.
    is_foreign: bool = False  # It may bring records of other origins, as a hub's source or a user's node may.
    is_steady: bool = True  # While its source works, its records keep coming.
    delay_s: float = 0.0  # How long the nodes on the way may hold a reading.
    is_split: bool = False  # It is a receiver: no record has its own name.

    def may_have(self, name: str) -> bool:
        return self.is_open or name in self.fields


class Home(NamedTuple):
    """The `source` of a result, and the part that the graph file has for it."""

    source: str
    declarer: str


class Fault(NamedTuple):
    text: str
    since: float  # Monotonic.
    source: str = ""
    field: str = ""  # The result that is missing for it, if any.
    silent: str = ""  # The source whose silence is the cause, if any.


class Diagnosing(ABC):
    @abstractmethod
    def _present_faults(self, now: float) -> Iterable[Fault]: ...

    def _forget_faults(self, is_gone: Callable[[Sender], bool]) -> None:  # noqa: B027
        """At a reload. `is_gone` tells whether a sender can no longer reach it."""

    def _consult(self, sources: "Sources") -> None:  # noqa: B027
        """Before the start and at each reload."""


class AlarmState(NamedTuple):
    gateway: str
    source: str
    event: str
    since_ns: int | None  # None unless it is raised.


class Sources(NamedTuple):
    """What a node can ask of the gateway's sources, each by its name."""

    new_record: Callable[[str], Record]  # An empty one, of the present time.
    stale_fields: Callable[[str], Collection[str]]


class Alarming(ABC):
    @abstractmethod
    def _alarm_states(self) -> list[AlarmState]:
        """Each event field of each source that it watches or expects to, raised or not."""

    @abstractmethod
    def _expect(self, gateway: str, supplies: Mapping[Origin, Supply], sources: Sources) -> None:
        """Before the start and at each reload."""

    @abstractmethod
    def _retire(self) -> None:
        """A reload is about to remove it."""
