"""One edge node's messages: their topics, their numbers and their sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tickgate import __version__
from tickgate.net.mqtt.messages import Publish
from tickgate.uplinks.sparkplug import payload
from tickgate.uplinks.sparkplug.device import Device, Now
from tickgate.uplinks.sparkplug.payload import BOOLEAN, INT64, REBIRTH, STRING, Metric

NAMESPACE = "spBv1.0"
SEQUENCE_LENGTH = 256
ROUND_BYTES = 16_384  # So much is sent before the broker must answer. At 30 kbit/s, it does so in time.

_ENVELOPE_BYTES = 24  # MQTT's header, and the payload's timestamp and seq.


@dataclass(slots=True)
class Message(Publish):
    metrics: Sequence[Metric] = ()
    seq: int | None = None

    def shown(self) -> dict[str, object]:
        return {**Publish.shown(self), "seq": self.seq, "metrics": [metric.shown() for metric in self.metrics]}


class Messages:
    def __init__(self, group: str, node: str) -> None:
        self.group, self.node = group, node
        self.bd_seq = 0
        self.max_packet_bytes = ROUND_BYTES
        self._seq = 0

    def topic(self, kind: str, device_id: str | None = None) -> str:
        return "/".join([NAMESPACE, self.group, kind, self.node, *([device_id] if device_id else [])])

    def filters(self) -> list[str]:
        """For all that is published at QoS 0."""
        return [self.topic("NBIRTH"), *(self.topic(kind, "+") for kind in ("DBIRTH", "DDATA", "DDEATH"))]

    def node_birth(self, now_ms: int) -> Publish:
        self._seq = 0
        metrics = [
            self._bd_seq(now_ms),
            Metric(REBIRTH, now_ms, BOOLEAN, False),
            Metric("Properties/Software", now_ms, STRING, f"tickgate {__version__}"),
        ]
        return self._message(self.topic("NBIRTH"), metrics, now_ms)

    def node_death(self, now_ms: int) -> Publish:
        return Publish(self.topic("NDEATH"), payload.encode(now_ms, [self._bd_seq(now_ms).encode()], None))

    def birth(self, device: Device, now: Now) -> Publish:
        return self._message(self.topic("DBIRTH", device.id), device.birth(now), now.ms)

    def death(self, device: Device, now_ms: int) -> Publish:
        return self._message(self.topic("DDEATH", device.id), [], now_ms)

    def data(self, device: Device, metrics: Sequence[tuple[Metric, str | None]], now_ms: int) -> Iterator[Publish]:
        """Each metric comes with the id of its record, if it has one."""
        topic = self.topic("DDATA", device.id)
        room_bytes = min(ROUND_BYTES, self.max_packet_bytes) - len(topic.encode()) - _ENVELOPE_BYTES
        encoded = [metric.encode() for metric, _ in metrics]
        for part in rounds([len(each) for each in encoded], room_bytes):
            message = self._message(topic, [metric for metric, _ in metrics[part]], now_ms, encoded[part])
            message.record_ids = [record_id for _, record_id in metrics[part] if record_id]
            yield message

    def _bd_seq(self, now_ms: int) -> Metric:
        return Metric("bdSeq", now_ms, INT64, self.bd_seq)

    def _message(self, topic: str, metrics: list[Metric], now_ms: int, encoded: Sequence[bytes] = ()) -> Message:
        seq, self._seq = self._seq, (self._seq + 1) % SEQUENCE_LENGTH
        body = payload.encode(now_ms, encoded or [metric.encode() for metric in metrics], seq)
        return Message(topic, body, metrics=metrics, seq=seq)


def rounds(sizes: Sequence[int], room: int) -> Iterator[slice]:
    """Runs of neighbours that fit the room together. One that is too large is a run by itself."""
    start = total = 0
    for at, size in enumerate(sizes):
        if total + size > room and at > start:
            yield slice(start, at)
            start, total = at, 0
        total += size
    if sizes:
        yield slice(start, len(sizes))
