"""SML's nested items, and the entries of a meter's list of values among them."""

from collections.abc import Iterator
from typing import NamedTuple

from tickgate.kit import BadFrame

_BYTES, _BOOLEAN, _SIGNED, _UNSIGNED, _LIST = 0, 4, 5, 6, 7
_VALUES = 0x0701
_MAX_DEPTH, _MAX_HEAD_BYTES, _MAX_INTEGER_BYTES = 12, 4, 8
_MALFORMED = "a frame has the right CRC, and is not SML as we know it. Please report it, with `tickgate record`"

Item = bytes | int | list["Item"] | None


class Entry(NamedTuple):
    meter_id: bytes
    code: bytes
    status: Item
    unit: Item
    scaler: Item
    value: Item


def entries(data: bytes, unsigned: bool = False) -> Iterator[Entry]:
    """With `unsigned`, a value of one or two bytes is never negative, whatever its type says."""
    at = 0
    while at < len(data):
        message, at = _item(data, at, unsigned, 0)
        match message:
            case [_, _, _, [int(tag), [_, meter_id, _, _, list(listed), *_]], *_] if tag == _VALUES:
                yield from (_entry(meter_id, each) for each in listed)


def _entry(meter_id: Item, item: Item) -> Entry:
    match item:
        case [bytes(code), status, _, unit, scaler, value, _]:
            if isinstance(scaler, int) and 0x80 <= scaler <= 0xFF:
                scaler -= 0x100
            return Entry(meter_id if isinstance(meter_id, bytes) else b"", code, status, unit, scaler, value)
    raise BadFrame(_MALFORMED)


def _item(data: bytes, start: int, unsigned: bool, depth: int) -> tuple[Item, int]:
    """The item, and where the next starts."""
    if start >= len(data) or depth > _MAX_DEPTH:
        raise BadFrame(_MALFORMED)
    kind, length, at = data[start] >> 4 & 7, data[start] & 15, start + 1
    if data[start] <= 1:  # The end of a message, padding, or "absent".
        return None, at
    while data[at - 1] & 0x80:
        if at >= min(len(data), start + _MAX_HEAD_BYTES):
            raise BadFrame(_MALFORMED)
        length, at = length << 4 | data[at] & 15, at + 1
    if kind == _LIST:
        items = []
        for _ in range(length):
            item, at = _item(data, at, unsigned, depth + 1)
            items.append(item)
        return items, at
    body, end = data[at : start + length], start + length
    if not at <= end <= len(data) or kind not in (_BYTES, _BOOLEAN, _SIGNED, _UNSIGNED):
        raise BadFrame(_MALFORMED)
    if kind == _BYTES or not 0 < len(body) <= _MAX_INTEGER_BYTES:
        return body, end
    return int.from_bytes(body, signed=kind == _SIGNED and not (unsigned and len(body) <= 2)), end
