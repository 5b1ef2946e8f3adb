"""The part of Sparkplug B's protobuf schema that an edge node needs.

It is written out because the protobuf library would add megabytes to a gateway, for four kinds of field.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tickgate.readings import Value

INT64, DOUBLE, BOOLEAN, STRING = "Int64", "Double", "Boolean", "String"
REBIRTH = "Node Control/Rebirth"

_DATATYPES = {INT64: 4, DOUBLE: 10, BOOLEAN: 11, STRING: 12}
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_MAX_VARINT_BYTES = 10

# Field numbers, by message.
_PAYLOAD_TIMESTAMP, _METRICS, _SEQ = 1, 2, 3
_NAME, _TIMESTAMP, _DATATYPE, _IS_HISTORICAL, _IS_NULL, _PROPERTIES = 1, 3, 4, 5, 7, 9
_METRIC_VALUES = {INT64: 11, DOUBLE: 13, BOOLEAN: 14, STRING: 15}
_KEYS, _VALUES = 1, 2
_PROPERTY_TYPE = 1
_PROPERTY_VALUES = {BOOLEAN: 7, STRING: 8}


class Metric(NamedTuple):
    name: str
    timestamp: int  # Milliseconds, UTC.
    datatype: str
    value: Value | None
    is_historical: bool = False
    properties: Sequence[tuple[str, str | bool]] = ()

    def encode(self) -> bytes:
        """As one of a payload's `metrics`."""
        body = _text(_NAME, self.name) + _number(_TIMESTAMP, self.timestamp)
        # The specification would rather that only births had it, but Eclipse Tahu's JavaScript reads no value without.
        body += _number(_DATATYPE, _DATATYPES[self.datatype])
        if self.is_historical:
            body += _number(_IS_HISTORICAL, True)
        if self.properties:
            keys = [_text(_KEYS, key) for key, _ in self.properties]
            values = [_bytes(_VALUES, _property(value)) for _, value in self.properties]
            body += _bytes(_PROPERTIES, b"".join(keys + values))
        if self.value is None:
            return _bytes(_METRICS, body + _number(_IS_NULL, True))
        return _bytes(_METRICS, body + _value(_METRIC_VALUES[self.datatype], self.datatype, self.value))

    def shown(self) -> dict[str, object]:
        """For `--wire`."""
        shown = self._asdict() | {"properties": dict(self.properties)}
        return {key: value for key, value in shown.items() if value or key in ("timestamp", "value")}


def datatype_of(value: Value) -> str:
    """Never an integer's: a metric's type is fixed at its birth, and 20 may be followed by 20.1."""
    return BOOLEAN if isinstance(value, bool) else STRING if isinstance(value, str) else DOUBLE


def encode(timestamp: int, encoded_metrics: Sequence[bytes], seq: int | None) -> bytes:
    ending = b"" if seq is None else _number(_SEQ, seq)
    return b"".join([_number(_PAYLOAD_TIMESTAMP, timestamp), *encoded_metrics, ending])


def read_command(payload: bytes) -> tuple[bool, bool]:
    """Whether it asks for a rebirth, and whether it writes anything else. Raises ValueError."""
    is_rebirth = is_write = False
    for number, body in _fields(payload):
        if number == _METRICS and isinstance(body, bytes):
            metric = dict(_fields(body))
            if metric.get(_NAME) == REBIRTH.encode():
                is_rebirth |= metric.get(_METRIC_VALUES[BOOLEAN]) == 1
            else:
                is_write = True
    return is_rebirth, is_write


def _property(value: str | bool) -> bytes:
    datatype = datatype_of(value)
    return _number(_PROPERTY_TYPE, _DATATYPES[datatype]) + _value(_PROPERTY_VALUES[datatype], datatype, value)


def _value(field: int, datatype: str, value: Value) -> bytes:
    if isinstance(value, str):
        return _text(field, value)
    if datatype == DOUBLE:
        return _varint(field << 3 | _FIXED64) + struct.pack("<d", value)
    return _number(field, int(value))


def _number(field: int, number: int) -> bytes:
    return _varint(field << 3 | _VARINT) + _varint(number)


def _text(field: int, text: str) -> bytes:
    return _bytes(field, text.encode(errors="replace"))


def _bytes(field: int, data: bytes) -> bytes:
    return _varint(field << 3 | _BYTES) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)
    return bytes(data)


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        key, at = _read_varint(data, at)
        field, kind = divmod(key, 8)
        if kind == _VARINT:
            number, at = _read_varint(data, at)
            yield field, number
            continue
        size, at = _read_varint(data, at) if kind == _BYTES else ({_FIXED64: 8, _FIXED32: 4}.get(kind, -1), at)
        if not 0 <= size <= len(data) - at:
            raise ValueError("it is not a protobuf message")
        yield field, data[at : at + size]
        at += size


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(data[at : at + _MAX_VARINT_BYTES]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise ValueError("it is not a protobuf message")
