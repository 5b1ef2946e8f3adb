"""The `mqtt` sink type."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tickgate.kit.options import Duration, OptionError, option
from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.net.mqtt import reasons
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.messages import (
    MAX_PACKET_BYTES,
    Encode,
    Publish,
    TooLarge,
    pack_arrays,
    pack_fields,
    pack_singly,
)
from tickgate.net.mqtt.options import PublisherOptions
from tickgate.net.mqtt.topics import RECORD_NAMES, Template
from tickgate.readings import Record
from tickgate.readings.timekeeper import can_be_ordered
from tickgate.uplinks.mqtt.health_notes import HealthNotes
from tickgate.uplinks.mqtt.probe import probe_broker

if TYPE_CHECKING:
    from tickgate.net.mqtt.connection import Connection
    from tickgate.uplinks.mqtt.pacing import Pacer

_MAX_ARRAY_BYTES = 32_768  # At 30 kbit/s, one still arrives before the link counts as silent.
_MAX_RETAINED_TOPICS = 4096
_ACCEPTED = Accepted()


@dataclass
class Mqtt(PublisherOptions, Uplink):
    """Publishes records to an MQTT broker at QoS 1."""

    topic: str = option("tickgate/{gateway}/{source}/{stream}", help="with {field}, each value is a message")
    status_topic: str | bool = option("tickgate/{gateway}", help='where "online" and "offline" go; false for nowhere')
    retain: bool = option(False, help="have the broker keep each topic's newest message for new subscribers")
    batch: bool = option(False, help="make each message a JSON array of one topic's records")
    max_rate: float | None = option(None, help="the most messages a second, for a broker with a limit", min=0.1)
    payload: str | None = option(None, help="a template for each record's message, as text")
    json: Any = option(None, help="a template for each record's message, as a table that becomes JSON")
    max_age: Duration | None = option(None, help="how old a value may be, where templates name several sources", min=0)

    _template_keys = ("payload", "json")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.topics = Template("topic", self.topic, RECORD_NAMES)
        self._per_field = "field" in self.topics.names
        if self._per_field and self.batch:
            raise OptionError("batch", "an array holds whole records; take out batch, or {field} from topic")
        if self.status_topic is True:
            raise OptionError("status_topic", "must be a topic, or false; leave the key out for the usual topic")
        self._status = None if self.status_topic is False else Template("status_topic", self.status_topic, ["gateway"])
        if self._status and self._status.text == self.topics.text.removesuffix("/{stream}"):
            raise OptionError("topic", "is the status topic too; add a level such as {source}, or set status_topic")
        self._encode: Encode = Record.to_json
        if self.payload is not None or self.json is not None:
            self._read_template()
        elif self.max_age is not None:
            raise OptionError("max_age", "is only for a payload or json that names several sources")
        self._retained_times_ns: dict[str, int] = {}
        self._connection: Connection | None = None
        self._max_array_bytes = _MAX_ARRAY_BYTES
        self._oversize_topics_by_id: dict[str, str] = {}
        self._sink = ""
        self._pacer: Pacer | None = None
        if self.max_rate:
            self._paced()

    @property
    def max_batch_records(self) -> int:
        most = 2000 if self.batch else 500
        return self._pacer.batch_records(most) if self._pacer else most

    @property
    def flush_interval_s(self) -> float:
        return 0.1 if self.batch else 0.0

    def retain_advice(self) -> str:
        keys = [key for key, is_on in (("status_topic", self._status), ("retain", self.retain)) if is_on]
        return f"Allow them on the broker, or set {' and '.join(f'{key} = false' for key in keys)}."

    def messages(self, records: Sequence[Record], max_packet_bytes: int | None = None) -> list[Publish]:
        """What `send` publishes for these records. It needs no connection, and changes nothing. Raises TooLarge."""
        limit = max_packet_bytes or self.max_packet or MAX_PACKET_BYTES
        if self.batch:
            return pack_arrays(records, self.topics, limit, self._max_array_bytes, self._encode)
        if self._per_field:
            return pack_fields(records, self.topics, limit)
        return pack_singly(records, self.topics, limit, self._encode)

    def wire_bytes(self, records: Sequence[Record], context: UplinkContext, idle_s: float) -> int:
        from tickgate.net.traffic import mqtt_bytes

        return mqtt_bytes(self, self.messages(records), idle_s)

    def wire(self, records: Sequence[Record], context: UplinkContext) -> list[dict[str, object]]:
        messages = [replace(message, retain=self.retain) for message in self.messages(records)]
        if self.payload is not None or self.json is not None:
            from tickgate.uplinks.formats.secrets import hide, secrets_in_body

            secrets = secrets_in_body(self.payload, self.json)
            messages = [replace(each, payload=hide(each.payload.decode(), secrets).encode()) for each in messages]
        return [message.shown() for message in messages]

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        from tickgate.net.mqtt.connection import Connection  # paho is slow to import, and `check` needs none of it.

        await self.disconnect()
        connection = Connection(
            self,
            (context.gateway, context.sink),
            self._status_topic_for(context),
            lambda reason: context.connection_lost(self.about_broker(reason)),
            max_packet_bytes=self.max_packet,
            retains=self.retain,
            health=HealthNotes(context),
        )
        try:
            await connection.open(context.run_blocking)
        except LinkError as error:
            return TryAgain(self.about_broker(str(error)))
        self._connection, self._sink = connection, context.sink
        return _ACCEPTED

    async def probe(self, context: UplinkContext) -> Outcome:
        return await probe_broker(self, context, self._status_topic_for(context), retains=self.retain)

    async def send(self, records: Sequence[Record]) -> Outcome:
        connection = self._connection
        if connection is None:
            return TryAgain(self.about_broker(reasons.CLOSED))
        if self._oversize_topics_by_id:
            for record in records:
                if topic := self._oversize_topics_by_id.get(record.id):
                    return Rejected(self.about_broker(reasons.record_too_large(topic)))
        try:
            messages = self.messages(records, connection.max_packet_bytes)
        except TooLarge as error:
            return Rejected(self.about_broker(str(error)))
        except ValueError as error:
            return Rejected(str(error))
        if self.retain:
            self._retain_newest(messages, records)
        await (self._pacer.publish(connection, messages, len(records)) if self._pacer else connection.publish(messages))
        if all(message.accepted for message in messages):
            return _ACCEPTED
        return await self._after_refusal(connection, messages)

    async def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.close()

    def _read_template(self) -> None:
        from tickgate.uplinks.formats.templates import Templates

        if self._per_field:
            raise OptionError("topic", "with payload or json, a message is a whole record; take out {field}")
        if self.batch and self.payload is not None:
            raise OptionError("batch", "an array is made of JSON; take out batch, or write the payload as json")
        self._templates = Templates()
        if body := self._templates.body(self.payload, self.json):
            self._encode = body.fill

    async def _after_refusal(self, connection: "Connection", messages: Sequence[Publish]) -> Outcome:
        from tickgate.uplinks.mqtt.outcome import outcome_of

        if reasons.is_over_rate(messages, connection.failure):
            await self._paced().recover(connection, messages, self._sink)
            if all(message.accepted for message in messages):
                return _ACCEPTED
        self._learn_size_limit([message for message in messages if message.refusal == reasons.TOO_LARGE])
        return outcome_of(messages, connection.failure, self)

    def _paced(self) -> "Pacer":
        from tickgate.uplinks.mqtt.pacing import Pacer

        self._pacer = self._pacer or Pacer(self.max_rate, self.max_batch_records if self.batch else 1)
        return self._pacer

    def _status_topic_for(self, context: UplinkContext) -> str | None:
        return self._status.for_gateway(context.gateway) if self._status else None

    def _retain_newest(self, messages: Sequence[Publish], records: Sequence[Record]) -> None:
        """Under `live_first` the past follows the present, and must not replace it on the broker."""
        by_id = {record.id: record for record in records}
        times_ns = self._retained_times_ns
        for message in messages:
            record = by_id[message.record_ids[-1]]
            newest_ns = times_ns.pop(message.topic, 0)
            if not can_be_ordered(record, time.time_ns()):
                message.retain = True
                continue
            message.retain = record.time_ns >= newest_ns
            times_ns[message.topic] = max(newest_ns, record.time_ns)
            if len(times_ns) > _MAX_RETAINED_TOPICS:
                del times_ns[next(iter(times_ns))]

    def _learn_size_limit(self, oversize: Sequence[Publish]) -> None:
        """For a limit that the broker did not announce: next time, halve its arrays and reject its lone records."""
        self._oversize_topics_by_id = {}
        for message in oversize:
            if len(message.record_ids) == 1:
                self._oversize_topics_by_id[message.record_ids[0]] = message.topic
            else:
                self._max_array_bytes = min(self._max_array_bytes, len(message.payload) // 2)
