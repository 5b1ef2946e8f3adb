"""The few parts of protobuf's wire format that OTLP's metrics need. The library is compiled, and large."""

import struct

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


def integer(number: int, value: int) -> bytes:
    return _varint(number << 3 | _VARINT) + _varint(value)


def fixed64(number: int, value: int) -> bytes:
    return _varint(number << 3 | _FIXED64) + value.to_bytes(8, "little")


def double(number: int, value: float) -> bytes:
    return _varint(number << 3 | _FIXED64) + struct.pack("<d", float(value))


def nested(number: int, content: bytes | bytearray) -> bytes:
    return _varint(number << 3 | _SIZED) + _varint(len(content)) + content


def text(number: int, value: str) -> bytes:
    return nested(number, value.encode(errors="replace"))


def read(message: bytes) -> tuple[dict[int, int], dict[int, bytes]]:
    """A message's integers and its other fields, by number. Both are empty if it is not a message."""
    integers, others, at = {}, {}, 0
    try:
        while at < len(message):
            key, at = _read_varint(message, at)
            if key & 7 == _VARINT:
                integers[key >> 3], at = _read_varint(message, at)
                continue
            size, at = _read_varint(message, at) if key & 7 == _SIZED else ({_FIXED64: 8, _FIXED32: 4}[key & 7], at)
            others[key >> 3], at = message[at : at + size], at + size
    except LookupError:
        return {}, {}
    return (integers, others) if at == len(message) else ({}, {})


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _read_varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise IndexError
