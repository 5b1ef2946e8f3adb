"""How many bytes an exchange puts on the network, both ways, down to the IP headers. It serves `estimate`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tickgate.net.mqtt.messages import Publish
    from tickgate.net.mqtt.options import BrokerOptions

_HEADER_BYTES, _SEGMENT_BYTES = 52, 1448  # IPv4, and TCP with timestamps.
_TLS_RECORD_BYTES, _TLS_HANDSHAKE_BYTES = 22, 6000
_CONNECTION_SEGMENTS = 7  # To open it, and to close it.
_PUBLISH_BYTES, _PUBACK_BYTES, _PING_BYTES = 8, 4, 2
_WEBSOCKET_FRAME_BYTES = 8, 2  # Ours, and the broker's.
_HTTP_REQUEST_BYTES, _HTTP_REPLY_BYTES = 260, 200
_PROXY_REQUEST_BYTES, _TUNNEL_REPLY_BYTES = 120, 60


def mqtt_bytes(options: "BrokerOptions", messages: Sequence["Publish"], idle_s: float) -> int:
    """The pings of `idle_s` seconds, and then the messages."""
    uses_tls = options.address.uses_tls
    out, back = _WEBSOCKET_FRAME_BYTES if options.address.is_websocket else (0, 0)
    pings = int(idle_s // options.keepalive) * _exchange(out + _PING_BYTES, [back + _PING_BYTES], uses_tls)
    sent = out + sum(_PUBLISH_BYTES + len(message.topic.encode()) + len(message.payload) for message in messages)
    return pings + _exchange(sent, [back + _PUBACK_BYTES] * len(messages), uses_tls) if messages else pings


def unacknowledged_bytes(options: "BrokerOptions", messages: Sequence["Publish"], *, is_echoed: bool) -> int:
    """The messages at QoS 0 with a ping behind them, and the same back again if the sender subscribes to them."""
    out, back = _WEBSOCKET_FRAME_BYTES if options.address.is_websocket else (0, 0)
    sent = sum(_PUBLISH_BYTES - 2 + len(message.topic.encode()) + len(message.payload) for message in messages)
    replies = [back + sent, back + _PING_BYTES] if is_echoed else [back + _PING_BYTES]
    return _exchange(out + sent + _PING_BYTES, replies, options.address.uses_tls) if messages else 0


def post_bytes(body_bytes: int, *, uses_tls: bool, connects: bool, has_proxy: bool = False) -> int:
    opening = _CONNECTION_SEGMENTS * _HEADER_BYTES + uses_tls * _TLS_HANDSHAKE_BYTES if connects else 0
    if has_proxy and not uses_tls:
        body_bytes += _PROXY_REQUEST_BYTES
    elif has_proxy and connects:
        opening += _exchange(_PROXY_REQUEST_BYTES, [_TUNNEL_REPLY_BYTES], uses_tls=False)
    head = 2 * _HEADER_BYTES  # It goes in a segment of its own.
    return opening + head + _exchange(_HTTP_REQUEST_BYTES + body_bytes, [_HTTP_REPLY_BYTES], uses_tls)


def postgres_bytes(statement_bytes: int, batch_bytes: int, *, uses_tls: bool, connects: bool) -> int:
    """One transaction: begin, parse, describe and bind, execute, commit."""
    trips = [(106, 35), (statement_bytes + 20, 11), (17, 22), (batch_bytes + 33, 27), (12, 18)]
    opening = 0
    if connects:
        trips += [(80, 24), (55, 93), (109, 460)]  # A login by SCRAM.
        opening = _CONNECTION_SEGMENTS * _HEADER_BYTES + uses_tls * _TLS_HANDSHAKE_BYTES
    return opening + sum(_exchange(sent, [reply], uses_tls) for sent, reply in trips)


def _exchange(sent: int, replies: Sequence[int], uses_tls: bool) -> int:
    """Every second segment is acknowledged, and so is the last reply."""
    out = math.ceil(sent / _SEGMENT_BYTES)
    segments = out + out // 2 + len(replies) + math.ceil(len(replies) / 2)
    wrapping = uses_tls * _TLS_RECORD_BYTES * (1 + len(replies))
    return sent + sum(replies) + wrapping + segments * _HEADER_BYTES
