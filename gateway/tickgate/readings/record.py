"""The record, and its one JSON shape."""

import itertools
import json
import os
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from json.encoder import encode_basestring_ascii as _encode_text
from math import isfinite
from typing import Any, Self

from tickgate.readings.fields import Value
from tickgate.readings.stats import Stats

MICROSECOND_NS = 1000  # The resolution of a record's time.
TIE_NS = 1_000_000  # A window's time is less than this after its end, where it must differ from another's.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_id_prefix = os.urandom(6).hex()
_id_numbers = itertools.count(1)


def new_id() -> str:
    return f"{_id_prefix}-{next(_id_numbers)}"


def id_prefix() -> str:
    """What the ids of this run start with, up to their last hyphen."""
    return _id_prefix


def restart_ids(prefix: str) -> None:
    """Make ids repeatable, for a run that delivers to no real server."""
    global _id_prefix, _id_numbers
    _id_prefix, _id_numbers = prefix, itertools.count(1)


@dataclass(slots=True)
class Record:
    """One reading of a source, or a summary of many. Edges share records, so never change one: make another."""

    gateway: str
    source: str
    id: str
    time_ns: int
    values: dict[str, Value]
    kinds: Mapping[str, str] = field(default_factory=dict)  # Non-gauges. It may name fields that `values` lacks.
    tags: Mapping[str, str] | None = None
    simulated: bool = False
    time_uncertain: bool = False
    stream: str | None = None
    start_ns: int | None = None
    stats: dict[str, Stats] | None = None
    boot: str | None = None  # While its time awaits correction: see the timekeeper. No uplink sees one.

    def route_key(self) -> str:
        return f"{self.gateway}/{self.source}/{self.stream or ''}"

    @property
    def is_event(self) -> bool:
        kinds = self.kinds
        return "event" in kinds.values() and any(kinds.get(name) == "event" for name in self.values)

    def select(self, names: Container[str]) -> Self | None:
        """This record with only the named fields, or None if it has none of them."""
        values = {name: value for name, value in self.values.items() if name in names}
        if len(values) == len(self.values):
            return self
        stats = self.stats and {name: terms for name, terms in self.stats.items() if name in names}
        return replace(self, values=values, stats=stats) if values else None

    def to_json(self) -> str:
        text = (
            f'{_json_head(self.gateway, self.source, self.stream)}"id":{_encode_text(self.id)},'
            f'"time":"{format_time(self.time_ns)}","values":{_encode_values(self.values)}'
        )
        if self.kinds and (kinds := {name: self.kinds[name] for name in self.values if name in self.kinds}):
            text += f',"kinds":{_encode(kinds)}'
        if self.start_ns is not None:
            text += f',"start":"{format_time(self.start_ns)}"'
        if self.stats:
            text += f',"stats":{_encode({name: stats.to_dict() for name, stats in self.stats.items()})}'
        if self.tags:
            text += f',"tags":{_encode(self.tags)}'
        if self.time_uncertain:
            text += ',"time_uncertain":true'
        if self.simulated:
            text += ',"simulated":true'
        if self.boot is not None:
            text += f',"boot":{_encode(self.boot)}'
        return text + "}"

    @classmethod
    def from_dict(cls, shape: Mapping[str, Any]) -> Self:
        """The inverse of `json.loads(record.to_json())`."""
        stats = shape.get("stats")
        return cls(
            shape["gateway"],
            shape["source"],
            shape["id"],
            parse_time(shape["time"]),
            shape["values"],
            shape.get("kinds", {}),
            shape.get("tags"),
            shape.get("simulated", False),
            shape.get("time_uncertain", False),
            shape.get("stream"),
            parse_time(shape["start"]) if "start" in shape else None,
            stats and {name: Stats.from_dict(terms) for name, terms in stats.items()},
            shape.get("boot"),
        )


def placed_at(record: Record) -> int:
    """The time that decides its window. A merged record's time is its end, which belongs to the span before it."""
    return record.time_ns if record.start_ns is None else max(record.start_ns, record.time_ns - TIE_NS)


def _encode_values(values: Mapping[str, Value]) -> str:
    """As `_encode` would, whose setting up costs more than a few numbers do."""
    pairs = []
    for name, value in values.items():
        is_plain = isfinite(value) if type(value) is float else type(value) is int
        pairs.append(f"{_encode_text(name)}:{repr(value) if is_plain else _encode(value)}")
    return f"{{{','.join(pairs)}}}"


def format_time(time_ns: int) -> str:
    seconds, nanoseconds = divmod(time_ns, 1_000_000_000)
    return f"{_format_second(seconds)}.{str(nanoseconds // MICROSECOND_NS).zfill(6)}Z"


def parse_time(text: str) -> int:
    since = datetime.fromisoformat(text) - _EPOCH
    return (since.days * 86400 + since.seconds) * 1_000_000_000 + since.microseconds * MICROSECOND_NS


@lru_cache(maxsize=8)
def _format_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


@lru_cache(maxsize=4096)
def _json_head(gateway: str, source: str, stream: str | None) -> str:
    head = f'{{"gateway":{_encode(gateway)},"source":{_encode(source)},'
    return head if stream is None else f'{head}"stream":{_encode(stream)},'
