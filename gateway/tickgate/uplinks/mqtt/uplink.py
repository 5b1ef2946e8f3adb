"""The `mqtt` sink type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tickgate.kit.options import option
from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.readings import Record
from tickgate.uplinks.mqtt import reasons
from tickgate.uplinks.mqtt.dial import LinkError
from tickgate.uplinks.mqtt.messages import Message, TooLarge, pack_arrays, pack_singly, status_topic
from tickgate.uplinks.mqtt.options import PublisherOptions

if TYPE_CHECKING:
    from tickgate.uplinks.mqtt.connection import Connection

_MAX_ARRAY_BYTES = 32_768  # At 30 kbit/s, one still arrives before the link counts as silent.
_ACCEPTED = Accepted()


@dataclass
class Mqtt(PublisherOptions, Uplink):
    """Publishes records to an MQTT broker at QoS 1."""

    batch: bool = option(False, help="make each message a JSON array of one topic's records")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._connection: Connection | None = None
        self._max_array_bytes = _MAX_ARRAY_BYTES
        self._oversize_topics_by_id: dict[str, str] = {}

    @property
    def max_batch_records(self) -> int:
        return 2000 if self.batch else 500

    @property
    def gather_s(self) -> float:
        return 0.1 if self.batch else 0.0

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        from tickgate.uplinks.mqtt.connection import Connection  # paho is slow to import, and `check` needs none of it.

        await self.disconnect()
        connection = Connection(
            self,
            (context.gateway, context.sink),
            status_topic(context.gateway),
            lambda reason: context.link_lost(self._about_broker(reason)),
            max_packet_bytes=self.max_packet,
        )
        try:
            await connection.open(context.worker)
        except LinkError as error:
            return TryAgain(self._about_broker(str(error)))
        self._connection = connection
        return _ACCEPTED

    async def send(self, records: Sequence[Record]) -> Outcome:
        connection = self._connection
        if connection is None:
            return TryAgain(self._about_broker(reasons.CLOSED))
        if self._oversize_topics_by_id:
            for record in records:
                if topic := self._oversize_topics_by_id.get(record.id):
                    return Rejected(self._about_broker(reasons.record_too_large(topic)))
        try:
            if self.batch:
                messages = pack_arrays(records, connection.max_packet_bytes, self._max_array_bytes)
            else:
                messages = pack_singly(records, connection.max_packet_bytes)
        except TooLarge as error:
            return Rejected(self._about_broker(str(error)))
        await connection.publish(messages)
        if all(message.accepted for message in messages):
            return _ACCEPTED
        self._learn_size_limit([message for message in messages if message.refusal == reasons.TOO_LARGE])
        refusals = [(message.topic, message.refusal) for message in messages if message.refusal]
        reason = reasons.publish_refused(*min(refusals)) if refusals else connection.failure or reasons.CLOSED
        return TryAgain(self._about_broker(reason), delivered=_delivered_in_order(messages))

    async def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.close()

    def _learn_size_limit(self, oversize: Sequence[Message]) -> None:
        """For a limit that the broker did not announce: next time, halve its arrays and reject its lone records."""
        self._oversize_topics_by_id = {}
        for message in oversize:
            if len(message.record_ids) == 1:
                self._oversize_topics_by_id[message.record_ids[0]] = message.topic
            else:
                self._max_array_bytes = min(self._max_array_bytes, len(message.payload) // 2)

    def _about_broker(self, reason: str) -> str:
        return f"broker {self.address}: {reason}"


def _delivered_in_order(messages: Sequence[Message]) -> frozenset[str]:
    """The ids up to each topic's first gap. What arrived past a gap is sent again, behind what fills it."""
    delivered: set[str] = set()
    topics_with_gaps = set()
    for message in messages:
        if not message.accepted:
            topics_with_gaps.add(message.topic)
        elif message.topic not in topics_with_gaps:
            delivered.update(message.record_ids)
    return frozenset(delivered)
