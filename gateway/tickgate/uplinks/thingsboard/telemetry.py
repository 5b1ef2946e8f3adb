"""Records as messages of ThingsBoard's gateway API. Nothing here needs a connection."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tickgate.net.mqtt.messages import Publish, TooLarge
from tickgate.readings import Record, Value
from tickgate.uplinks.flat_values import flat_values

CONNECT, DISCONNECT, TELEMETRY = "v1/gateway/connect", "v1/gateway/disconnect", "v1/gateway/telemetry"

_MAX_DECIMALS = 16
_EXPONENT_FROM = 1e16
_MAX_SHIFT_MS = 1000
_MAX_SERIES = 10_000


@dataclass(slots=True)
class Message(Publish):
    device: str = ""
    points: int = 0  # Values, which ThingsBoard counts against a limit.


def connect(device: str, profile: str) -> Message:
    return Message(CONNECT, _json({"device": device, "type": profile}).encode(), device=device)


def disconnect(device: str) -> Message:
    return Message(DISCONNECT, _json({"device": device}).encode(), device=device)


def attributes(device: str, tags: Mapping[str, str]) -> Message:
    return Message("v1/gateway/attributes", _json({device: tags}).encode(), device=device, points=len(tags))


class Times:
    """ThingsBoard keeps one value for each key and millisecond, so a reading that shares one is moved to the next."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, int]] = {}  # By series: a true time, and the millisecond that it got.
        self._given: dict[str, int] = {}  # By record id, since a resend must land on the same millisecond.

    def assign(self, records: Sequence[Record]) -> tuple[Mapping[str, int], bool]:
        """Each record's millisecond, and whether one had to share it after all."""
        is_crowded = False
        if not any(record.id in self._given for record in records) or len(self._given) > _MAX_SERIES:
            self._given = {}
        for record in records:
            if record.id in self._given:
                continue
            time_ms, series = record.time_ns // 10**6, record.route_key()
            last_ns, last_ms = self._last.pop(series, (record.time_ns, time_ms))
            if last_ns < record.time_ns and time_ms <= last_ms:
                has_room = last_ms - time_ms < _MAX_SHIFT_MS
                time_ms, is_crowded = last_ms + has_room, is_crowded or not has_room
            self._given[record.id], self._last[series] = time_ms, (record.time_ns, time_ms)
            if len(self._last) > _MAX_SERIES:
                del self._last[next(iter(self._last))]
        return self._given, is_crowded


@dataclass(frozen=True)
class Packer:
    """Each message is one device's: some versions acknowledge a message as soon as its first device is done."""

    terms: Collection[str]
    max_bytes: int
    max_points: float

    def pack(self, device: str, records: Sequence[Record], times_ms: Mapping[str, int]) -> Iterator[Message]:
        """A record that does not fit is split by its values. Raises TooLarge."""
        head = f"{{{_json(device)}:["
        entries: list[tuple[Record, list[str]]] = []
        size_bytes, points = len(head) + len("]}"), 0
        for record in records:
            entry_bytes = len(_entry(times_ms[record.id], [])) + 1
            for pair in self._pairs(record):  # ASCII, so its length is its size.
                if len(head) + len("]}") + entry_bytes + len(pair) + 1 > self.max_bytes:
                    raise TooLarge(f"one value does not fit a message of {self.max_bytes} bytes. Raise the limit.")
                is_begun = bool(entries) and entries[-1][0] is record
                more_bytes = len(pair) + 1 + (0 if is_begun else entry_bytes)
                if entries and (size_bytes + more_bytes > self.max_bytes or points + 1 > self.max_points):
                    yield _telemetry(device, head, entries, times_ms)
                    entries, size_bytes, points, is_begun = [], len(head) + len("]}"), 0, False
                if not is_begun:
                    entries.append((record, []))
                    size_bytes += entry_bytes
                entries[-1][1].append(pair)
                size_bytes, points = size_bytes + len(pair) + 1, points + 1
        if entries:
            yield _telemetry(device, head, entries, times_ms)

    def _pairs(self, record: Record) -> Iterator[str]:
        values = {name: value for name, value, _, _ in flat_values(record, self.terms)}
        marks = {mark: True for mark in ("time_uncertain", "simulated") if getattr(record, mark)}
        for name, value in (marks | values).items():
            yield f"{_json(f'{record.stream}_{name}' if record.stream else name)}:{_value(value)}"


def _telemetry(
    device: str, head: str, entries: Sequence[tuple[Record, list[str]]], times_ms: Mapping[str, int]
) -> Message:
    text = head + ",".join(_entry(times_ms[record.id], pairs) for record, pairs in entries) + "]}"
    ids, points = [record.id for record, _ in entries], sum(len(pairs) for _, pairs in entries)
    return Message(TELEMETRY, text.encode(), ids, device=device, points=points)


def _entry(time_ms: int, pairs: Sequence[str]) -> str:
    return f'{{"ts":{time_ms},"values":{{{",".join(pairs)}}}}}'


def _value(value: Value) -> str:
    """ThingsBoard stores a number as text if it has over 16 decimals, or is large and written with an exponent."""
    if isinstance(value, bool | str):
        return _json(value)
    return f"{value:.1f}" if abs(value) >= _EXPONENT_FROM else repr(round(float(value), _MAX_DECIMALS))


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
