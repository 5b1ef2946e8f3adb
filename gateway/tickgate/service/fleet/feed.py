"""Where a fleet's messages come from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from tickgate.config.sections.mqtt_feed import MqttFeed
from tickgate.kit import DeviceError
from tickgate.kit.blocking import Worker
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.subscription import Delivery, Grant, Subscription
from tickgate.observability.logging import get_logger

if TYPE_CHECKING:
    from tickgate.net.mqtt.connection import Connection

_MAX_PACKET_BYTES = 8 * 2**20  # Above a message's limit, so that one somewhat too large is seen and counted.


class Feed(Protocol):
    async def open(
        self, on_message: Callable[[Delivery], None], on_lost: Callable[[str], None], former_filters: Sequence[str]
    ) -> Grant | None:
        """None if there is no broker. Raises DeviceError."""

    def acknowledge(self, packet_ids: Iterable[int]) -> None: ...

    def listen(self, wanted: bool) -> None:
        """While not wanted, messages wait with the broker."""

    async def close(self) -> None: ...


class BrokerFeed:
    def __init__(self, options: MqttFeed, gateway: str, source: str, worker: Worker) -> None:
        self._options, self._worker = replace(options, client_id=options.session_name(gateway, source)), worker
        self._connection: Connection | None = None
        self._source, self._awaits_statuses, self._has_warned = source, False, False

    async def open(
        self, on_message: Callable[[Delivery], None], on_lost: Callable[[str], None], former_filters: Sequence[str]
    ) -> Grant:
        from tickgate.net.mqtt.connection import Connection

        options = self._options
        subscription = Subscription(
            [options.topic_filter],
            on_message,
            manual_ack=True,
            session_expiry_s=round(options.session_expiry),
            receive_maximum=options.window,
            max_packet_bytes=_MAX_PACKET_BYTES,
            former_filters=former_filters,
        )
        self._connection = Connection(
            options, (), None, lambda reason: on_lost(options.about_broker(reason)), subscription=subscription
        )
        try:
            await self._connection.open(self._worker.call)
        except LinkError as error:
            raise DeviceError(options.about_broker(str(error))) from None
        if self._awaits_statuses:  # Some brokers refuse by hanging up, and the records matter more.
            self._on_statuses(False)
        elif options.status_filter:
            self._awaits_statuses = True
            self._connection.subscribe_aside(options.status_filter, self._on_statuses)
        return self._connection.grant

    def _on_statuses(self, are_granted: bool) -> None:
        self._awaits_statuses = False
        if not are_granted and not self._has_warned:
            self._has_warned = True
            text = (
                f'it did not grant the subscription to "{self._options.status_filter}", so a lost gateway is noticed '
                "only when its records are late. Allow that, or set status_topic = false."
            )
            get_logger().warning("fleet.no_statuses", self._options.about_broker(text), source=self._source)

    async def answers(self) -> bool:
        return self._connection is not None and await self._connection.answers()

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        if self._connection is not None:
            self._connection.acknowledge(packet_ids)

    def listen(self, wanted: bool) -> None:
        if self._connection is not None:
            self._connection.listen(wanted)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        self._worker.close()
        if connection is not None:
            await connection.close()
