"""Records as MQTT messages: their topics, and packing them within a size limit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote

from tickgate.readings import Record

MAX_PACKET_BYTES = 268_435_455  # The protocol's own limit.
_MAX_TOPIC_BYTES = 65_535
_HEADER_BYTES = 10  # At most: type 1, length 4, topic length 2, packet id 2, properties 1.

# The escape itself, topic syntax, and the code points over which a broker may drop the connection.
_PLANE_ENDS = "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_UNSAFE = re.compile(f"[%/+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_PLANE_ENDS}]")


class TooLarge(Exception):
    """One record does not fit in a packet."""


@dataclass(slots=True)
class Message:
    topic: str
    payload: bytes
    record_ids: Sequence[str] = ()
    retain: bool = False
    accepted: bool = False
    refusal: str | None = None  # The name of the broker's reason code.


def escape(name: str) -> str:
    """The name as one level of a topic. URL decoding reverses it."""
    return _UNSAFE.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), name)


def status_topic(gateway: str) -> str:
    """One level shorter than any record's topic, so no source's name can collide with it."""
    return f"tickgate/{escape(gateway)}"


@lru_cache(maxsize=4096)
def record_topic(gateway: str, source: str, stream: str | None) -> str:
    topic = f"{status_topic(gateway)}/{escape(source)}"
    return topic if stream is None else f"{topic}/{escape(stream)}"


def pack_singly(records: Sequence[Record], max_packet_bytes: int) -> list[Message]:
    messages = []
    for record in records:
        topic = record_topic(record.gateway, record.source, record.stream)
        payload = record.to_json().encode()
        if len(payload) > _room_bytes(topic, max_packet_bytes):
            raise _too_large(topic, max_packet_bytes)
        messages.append(Message(topic, payload, (record.id,)))
    return messages


def pack_arrays(records: Sequence[Record], max_packet_bytes: int, max_array_bytes: int) -> list[Message]:
    """Each topic's records, in order, as JSON arrays. A record over `max_array_bytes` gets an array to itself."""
    by_topic: dict[str, list[Record]] = {}
    for record in records:
        by_topic.setdefault(record_topic(record.gateway, record.source, record.stream), []).append(record)
    messages = []
    for topic, group in by_topic.items():
        room_bytes = _room_bytes(topic, max_packet_bytes)
        full_bytes = min(room_bytes, max_array_bytes)
        texts: list[str] = []
        ids: list[str] = []
        size_bytes = 1
        for record in group:
            text = record.to_json()  # ASCII, so its length is its size.
            if len(text) + 2 > room_bytes:
                raise _too_large(topic, max_packet_bytes)
            if texts and size_bytes + len(text) + 1 > full_bytes:
                messages.append(_array(topic, texts, ids))
                texts, ids, size_bytes = [], [], 1
            texts.append(text)
            ids.append(record.id)
            size_bytes += len(text) + 1
        messages.append(_array(topic, texts, ids))
    return messages


def _array(topic: str, texts: list[str], ids: list[str]) -> Message:
    return Message(topic, f"[{','.join(texts)}]".encode(), ids)


def _room_bytes(topic: str, max_packet_bytes: int) -> int:
    topic_bytes = len(topic.encode())
    if topic_bytes > _MAX_TOPIC_BYTES:
        raise TooLarge(f"the topic {topic[:60]}… is over {_MAX_TOPIC_BYTES} bytes. Shorten the names in it.")
    return max_packet_bytes - _HEADER_BYTES - topic_bytes


def _too_large(topic: str, max_packet_bytes: int) -> TooLarge:
    return TooLarge(
        f"a record for {topic} does not fit the broker's packet limit of {max_packet_bytes} bytes. "
        "Raise the limit, or send fewer fields."
    )
