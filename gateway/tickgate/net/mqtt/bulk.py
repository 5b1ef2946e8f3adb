"""A hub's usual packets, read and acknowledged by the thousand. paho takes as long for each as the graph does."""

import struct
from collections.abc import Iterable

from tickgate.net.mqtt.subscription import Delivery

_PUBLISH, _PUBACK = 0x30, 0x40
_TYPE_AND_QOS_2, _DUP, _QOS_1, _RETAIN = 0xF4, 0x08, 0x02, 0x01
_MORE = 0x80  # In a length's byte.
_ACK = struct.Struct("!BBH")


def take_publishes(incoming: bytearray, *, has_properties: bool) -> list[Delivery]:
    """From the front, up to the first packet that is left to paho: any that is not a whole, sound PUBLISH of under
    16 kB, at QoS 0 or 1 and with no properties."""
    data, at, taken = bytes(incoming), 0, []
    while at + 4 < len(data) and (flags := data[at]) & _TYPE_AND_QOS_2 == _PUBLISH:
        length, start = data[at + 1], at + 2
        if length & _MORE:
            if data[start] & _MORE:
                break
            length, start = length - _MORE + (data[start] << 7), start + 1
        topic_end = start + 2 + (data[start] << 8) + data[start + 1]
        body, end = topic_end + (2 if flags & _QOS_1 else 0) + has_properties, start + length
        if not start + 2 < topic_end <= body <= end <= len(data) or (has_properties and data[body - 1]):
            break
        try:
            topic = data[start + 2 : topic_end].decode()
        except UnicodeDecodeError:
            break
        packet_id = (data[topic_end] << 8) + data[topic_end + 1] if flags & _QOS_1 else 0
        taken.append(Delivery(topic, data[body:end], bool(flags & _RETAIN), packet_id, bool(flags & _DUP)))
        at = end
    del incoming[:at]
    return taken


def is_cut_short(incoming: bytearray) -> bool:
    """Whether it holds only the start of a PUBLISH of under 16 kB, which `take_publishes` may take once it is whole."""
    if len(incoming) < 3 or incoming[0] & _TYPE_AND_QOS_2 != _PUBLISH:
        return False
    if not incoming[1] & _MORE:
        return len(incoming) < 2 + incoming[1]
    return not incoming[2] & _MORE and len(incoming) < 3 + incoming[1] - _MORE + (incoming[2] << 7)


def acknowledgements(packet_ids: Iterable[int]) -> bytes:
    return b"".join([_ACK.pack(_PUBACK, 2, packet_id) for packet_id in packet_ids if packet_id])
