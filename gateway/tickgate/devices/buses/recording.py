"""The contract of a bus's `recording.py`, and what it may ask of a recording."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar, Protocol, TypeVar

from tickgate.devices.buses.addresses import Address, BusUser
from tickgate.devices.buses.lookup import find_part
from tickgate.devices.buses.registry import Substitutes
from tickgate.kit import SerialSettings

T = TypeVar("T")

Requests = Mapping[str, Callable[[Any], bool]]
"""The name in a recording of each thing that a driver can ask of its port, and a test of what it may get."""


def is_a(*types: type) -> Callable[[Any], bool]:
    return lambda got: isinstance(got, types)


NOTHING = is_a(type(None))


class Channel(Protocol):
    """A port passes each request through one. A Writer records them, and a Reader replays them."""

    is_live: bool

    async def request(self, op: str, ask: str, live: Callable[[], Awaitable[T]]) -> T:
        """The answer to a request. `live` gets it from the device."""


class Writer(Channel, Protocol):
    is_full: bool

    def note(self, op: str, ask: str = "", got: Any = None, error: Exception | None = None) -> None:
        """Record what cannot be awaited, or what the device did unasked."""


class Header(Protocol):
    """What a recording says of the line that it was made on."""

    @property
    def serial(self) -> SerialSettings | None: ...

    @property
    def pause_s(self) -> float | None: ...

    @property
    def tcp(self) -> str | None: ...


class Reader(Channel, Protocol):
    on_unasked: Callable[[str, Any], None]
    """The port sets this, to hear of each "rx" and "lost" with its data."""

    @property
    def header(self) -> Header: ...

    async def request(self, op: str, ask: str, live: Callable[[], Awaitable[T]] | None = None) -> T: ...

    def take(self, op: str, ask: str) -> object:
        """Replay a request that cannot be awaited."""


class Recordable:
    """Most buses give only `requests` and `ports`."""

    requests: ClassVar[Requests] = {}

    def ports(self, channel: Channel) -> Substitutes:
        """For each class of port that the bus's link makes, a subclass that asks the channel in place of the device."""
        return {}

    def recording_ports(self, writer: Writer) -> Substitutes:
        return self.ports(writer)

    def replay_ports(self, reader: Reader) -> Substitutes:
        return self.ports(reader)

    def header_keys(self, user: BusUser[Any, Any]) -> dict[str, Any]:
        """What a replay must know of the line, as keys of the recording's header."""
        return {}

    def as_recorded(self, address: Any, header: Header) -> Any:
        """The address to replay with."""
        return address


def recordable(address: Address) -> Recordable:
    """Raises UnknownBus."""
    found: Recordable = find_part(address.bus_name, "recording", Recordable)()
    return found


def requests_on(address: Address) -> Requests:
    """Raises UnknownBus."""
    return {op: fits for layer in address.layers() for op, fits in recordable(layer).requests.items()}
