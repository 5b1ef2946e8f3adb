"""Which devices ThingsBoard should show as connected. Nothing here needs a connection."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tickgate.kit.gateway_view import GatewayView
from tickgate.kit.receivers import ReceiverView
from tickgate.kit.uplinks import UplinkContext
from tickgate.readings import Record
from tickgate.uplinks.thingsboard import telemetry
from tickgate.uplinks.thingsboard.telemetry import Message

_LINGER_S = 1.0  # A device that is down stays connected for so long after its last record, since more may follow.
_MAX_DEVICES = 10_000  # Past that, the oldest are forgotten, and connected again when they next have a record.


@dataclass(slots=True)
class _Device:
    gateway: str
    source: str
    example: tuple[str | None, str]  # A stream and a field that it has.
    is_in_graph: bool | None = None  # None until that is looked up.
    is_connected: bool = False
    is_refused: bool = False  # Only its records try again, since each try may take seconds.
    sent_at: float = -math.inf
    tags: Mapping[str, str] = field(default_factory=dict)


class Devices:
    """For one connection: ThingsBoard disconnects them all when that ends."""

    def __init__(self, context: UplinkContext, name_of: Callable[[str, str], str], profile: str) -> None:
        self._context, self._name_of, self._profile = context, name_of, profile
        self._devices: dict[str, _Device] = {}
        self._shape: object = None  # Of the graph that the devices were last matched with.

    def greetings(self, records_by_device: Mapping[str, Sequence[Record]], now: float) -> list[Message]:
        """What must go before these records."""
        messages = []
        for name, records in records_by_device.items():
            record = records[-1]
            example = record.stream, next(iter(record.values), "")
            device = self._devices.pop(name, None) or _Device(record.gateway, record.source, example)
            self._devices[name], device.sent_at = device, now
            if not device.is_connected:
                messages.append(telemetry.connect(name, self._profile))
            if record.tags and record.tags != device.tags:
                device.tags = record.tags
                messages.append(telemetry.attributes(name, record.tags))
        while len(self._devices) > _MAX_DEVICES:
            del self._devices[next(iter(self._devices))]
        return messages

    def review(self, now: float) -> Iterator[Message]:
        view = self._context.view()
        self._follow_graph(view)
        silent = view.silent_gateways()
        for name, device in self._devices.items():
            if device.is_refused:
                continue
            is_own = device.gateway == self._context.gateway  # Only a record brings another gateway's back.
            is_up = self._is_up(device, view) if is_own else device.is_connected and device.gateway not in silent
            if is_up and not device.is_connected:
                yield telemetry.connect(name, self._profile)
            elif device.is_connected and not is_up and now - device.sent_at >= _LINGER_S:
                yield telemetry.disconnect(name)

    def note(self, messages: Sequence[Message]) -> None:
        """The answers to them."""
        for message in messages:
            if (device := self._devices.get(message.device)) is None:
                continue
            if message.accepted:
                device.is_connected, device.is_refused = message.topic != telemetry.DISCONNECT, False
            else:
                device.is_refused |= message.refusal is not None
                device.tags = {}

    def _is_up(self, device: _Device, view: GatewayView) -> bool:
        if device.is_in_graph is None:
            device.is_in_graph = view.can_reach(self._context.sink, device.gateway, device.source, *device.example)
        source = self._context.sources.get(device.source)
        return device.is_in_graph and (source is None or source.is_up())

    def _follow_graph(self, view: GatewayView) -> None:
        shape = list(self._context.sources.values())  # Each reload makes new views.
        if shape == self._shape or not view.has_sink(self._context.sink):
            return
        self._shape = shape
        for device in self._devices.values():
            device.is_in_graph = None
        for (source, stream), fields in self._context.fields.items():
            if fields and not isinstance(self._context.sources.get(source), ReceiverView):
                example = stream, next(iter(fields))
                name = self._name_of(self._context.gateway, source)
                self._devices.setdefault(name, _Device(self._context.gateway, source, example)).example = example
