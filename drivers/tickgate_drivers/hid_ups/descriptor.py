"""A HID report descriptor, which says where in a device's reports each value is. See HID 1.11, section 6.2.2."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

INPUT, FEATURE = 0x0100, 0x0300  # As GET_REPORT numbers the two kinds, to which it adds a report's id.

_INPUT, _COLLECTION, _FEATURE, _END_COLLECTION = 0x80, 0xA0, 0xB0, 0xC0
_PAGE, _LOGICAL_MIN, _LOGICAL_MAX, _PHYSICAL_MIN, _PHYSICAL_MAX = 0x04, 0x14, 0x24, 0x34, 0x44
_EXPONENT, _UNIT, _SIZE, _REPORT_ID, _COUNT, _PUSH, _POP = 0x54, 0x64, 0x74, 0x84, 0x94, 0xA4, 0xB4
_USAGE, _USAGE_MIN, _USAGE_MAX = 0x08, 0x18, 0x28
_LONG_ITEM, _TYPE_BITS, _GLOBAL = 0xFE, 0x0C, 0x04
_VOLTS, _WATTS = 0x00F0D121, 0x0000D121  # Built from grams and centimetres, so each is 10⁷ times too small.
_MAX_USAGES, _MAX_ITEMS, _MAX_DEPTH, _MAX_VALUE_BITS, _MAX_REPORT_BYTES = 256, 4096, 32, 32, 1024


@dataclass(frozen=True, slots=True)
class Item:
    """One value in a report."""

    usage: int
    offset: int  # In bits, after the report's id.
    size: int
    logical: tuple[int, int] = (0, 0)
    physical: tuple[int, int] = (0, 0)
    exponent: int = 0
    report: int = FEATURE  # Its kind and id.
    collections: tuple[int, ...] = ()  # The usages of those around it, outermost first.

    def raw(self, data: bytes, least_bits: int) -> int | None:
        """None if the report ends before it, or marks it as unknown.

        Bits above its range may be rubbish. But a range is often left over from another item, so `least_bits` stay.
        """
        if self.offset + self.size > 8 * len(data):
            return None
        low, high = self.logical
        ones = (1 << self.size) - 1
        raw = int.from_bytes(data, "little") >> self.offset & ones
        if low < 0:
            return raw - (raw >> self.size - 1 << self.size)
        if raw == ones > high > 1:
            return None
        return raw & (1 << max(high.bit_length() or self.size, least_bits)) - 1

    def scaled(self, raw: int) -> float:
        (low, high), (bottom, top) = self.logical, self.physical
        value = bottom + (raw - low) * (top - bottom) / (high - low) if top > bottom and high > low else raw
        return value * 10.0**self.exponent


@dataclass
class Descriptor:
    items: list[Item] = field(default_factory=list)
    bits: Counter[int] = field(default_factory=Counter)  # Of each report.

    def report_bytes(self, report: int) -> int:
        """With its id."""
        return min((self.bits[report] + 7) // 8 + bool(report & 0xFF), _MAX_REPORT_BYTES)


def parse(data: bytes) -> Descriptor:
    """Real descriptors have mistakes, and a long one comes cut short, so it takes what it can and refuses nothing."""
    found, usages, collections = Descriptor(), list[int](), list[int]()
    states: list[dict[int, bytes]] = [{}]  # The global items, which carry over. PUSH saves a copy.
    for tag, body in _items(data):
        state = states[-1]
        if tag == _PUSH:
            states = [*states[-_MAX_DEPTH:], dict(state)]
        elif tag == _POP:
            states = states[:-1] or states
        elif tag & _TYPE_BITS == _GLOBAL:
            state[tag] = body
        elif tag in (_USAGE, _USAGE_MIN, _USAGE_MAX):
            usage = _unsigned(body) | (0 if len(body) == 4 else _unsigned(state.get(_PAGE, b"")) << 16)
            first = usages[-1] + 1 if tag == _USAGE_MAX and usages else usage
            usages += range(first, usage + 1)[: _MAX_USAGES - len(usages)]
        elif tag in (_INPUT, _FEATURE):
            _add(found, INPUT if tag == _INPUT else FEATURE, state, usages, tuple(collections[-_MAX_DEPTH:]))
        elif tag == _COLLECTION:
            collections.append(usages[0] if usages else 0)
        elif tag == _END_COLLECTION:
            del collections[-1:]
        if not tag & _TYPE_BITS:  # A main item uses up the usages before it.
            usages = []
    return found


def _items(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        prefix = data[at]
        size = 2 + _unsigned(data[at + 1 : at + 2]) if prefix == _LONG_ITEM else (0, 1, 2, 4)[prefix & 3]
        body, at = data[at + 1 : at + 1 + size], at + 1 + size
        if len(body) == size:
            yield prefix & 0xFC, body


def _add(found: Descriptor, kind: int, state: dict[int, bytes], usages: list[int], around: tuple[int, ...]) -> None:
    """Items flagged Constant are kept, since CyberPower flags live values so. Padding has no usage."""
    size, count, report_id, unit, exponent = (
        _unsigned(state.get(tag, b"")) for tag in (_SIZE, _COUNT, _REPORT_ID, _UNIT, _EXPONENT)
    )
    report = kind | report_id & 0xFF
    exponent = (exponent & 7) - (exponent & 8) - 7 * (unit in (_VOLTS, _WATTS))
    ranges = _range(state, _LOGICAL_MIN, _LOGICAL_MAX), _range(state, _PHYSICAL_MIN, _PHYSICAL_MAX)
    if 0 < size <= _MAX_VALUE_BITS:
        for at, usage in enumerate(usages[: min(count, _MAX_ITEMS - len(found.items))]):
            found.items.append(Item(usage, found.bits[report] + at * size, size, *ranges, exponent, report, around))
    found.bits[report] += size * count


def _range(state: dict[int, bytes], low_tag: int, high_tag: int) -> tuple[int, int]:
    """Makers write 255 as the one byte FF, so the top is signed only if the bottom is negative."""
    low = int.from_bytes(state.get(low_tag, b""), "little", signed=True)
    return low, int.from_bytes(state.get(high_tag, b""), "little", signed=low < 0)


def _unsigned(body: bytes) -> int:
    return int.from_bytes(body, "little")
