"""From a message's bytes, which anyone on the broker may have written, to records that every node can take.

No error quotes the payload.
"""

import json
from typing import Any, get_args

from tickgate.kit import BadFrame
from tickgate.readings import Record
from tickgate.readings.fields import MAX_MAGNITUDE, MAX_RECORD_FIELDS, MAX_TEXT_CHARS, Kind
from tickgate.readings.record import parse_time
from tickgate.readings.stats import Stats

MAX_MESSAGE_BYTES = 2**20
MAX_ENTRIES = MAX_RECORD_FIELDS
MAX_TIME_NS = 2**63 - 1
KINDS = tuple(kind for kind in get_args(Kind) if kind != "gauge")

_MAX_COUNT = 10**18
_MAX_SUM = MAX_MAGNITUDE * _MAX_COUNT
_NUMBERS = (float, int)
_STATUSES = (b"online", b"offline", b"")  # An empty message clears a retained one.


class Forwarded(Record):
    """One that goes only to sinks. Each may store it and then send it, so its JSON is made once."""

    __slots__ = ("text",)
    text: str

    def to_json(self) -> str:
        if not hasattr(self, "text"):
            self.text = super().to_json()
        return self.text


def shapes_in(payload: bytes) -> list[Any]:
    """What should each be a record; none in a gateway's status. Raises BadFrame."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BadFrame("it is over 1 MiB")
    if payload.strip() in _STATUSES:
        return []
    try:
        parsed = json.loads(payload)
    except (ValueError, RecursionError):
        raise BadFrame("it is not JSON") from None
    return parsed if isinstance(parsed, list) else [parsed]


def read_record(shape: Any, make: type[Record] = Record) -> Record:
    """Raises BadFrame."""
    if not isinstance(shape, dict):
        raise BadFrame("it is not a JSON object")
    if shape.get("v", 1) != 1:
        raise BadFrame('its "v" names a shape that this release does not know. Upgrade the hub')
    values, tags, stats = _table(shape, "values"), _table(shape, "tags"), _table(shape, "stats")
    if not values or not all(map(_is_value, values.values())):
        raise BadFrame(f'its "values" are not finite numbers, flags and texts of up to {MAX_TEXT_CHARS} characters')
    if tags and not all(map(_is_text, tags.values())):
        raise BadFrame(f'its "tags" are not texts of up to {MAX_TEXT_CHARS} characters')
    return make(
        _name(shape, "gateway"),
        _name(shape, "source"),
        _name(shape, "id"),
        _time(shape, "time"),
        values,
        {name: kind for name, kind in _table(shape, "kinds").items() if kind in KINDS} if "kinds" in shape else {},
        tags or None,
        shape.get("simulated") is True,
        shape.get("time_uncertain") is True,
        None if shape.get("stream") is None else _name(shape, "stream"),
        None if shape.get("start") is None else _time(shape, "start"),
        (stats and {name: _stats(terms) for name, terms in stats.items() if name in values}) or None,
    )


def _name(shape: dict[str, Any], key: str) -> str:
    name = shape.get(key)
    if not (isinstance(name, str) and 0 < len(name) <= MAX_TEXT_CHARS and name.isprintable()):
        raise BadFrame(f'its "{key}" is not 1 to {MAX_TEXT_CHARS} printable characters')
    return name


def _time(shape: dict[str, Any], key: str) -> int:
    try:
        time_ns = parse_time(shape[key])
    except (KeyError, TypeError, ValueError, OverflowError):
        time_ns = -1
    if not 0 <= time_ns <= MAX_TIME_NS:
        raise BadFrame(f'its "{key}" is not like "2026-12-25T19:59:00Z", with a zone, from 1970 to 2262')
    return time_ns


def _table(shape: dict[str, Any], key: str) -> dict[str, Any]:
    table = shape.get(key)
    if table is None:
        return {}
    if not isinstance(table, dict) or len(table) > MAX_ENTRIES or not all(map(_is_text, table)) or "" in table:
        raise BadFrame(f'its "{key}" is not an object with up to {MAX_ENTRIES} names of {MAX_TEXT_CHARS} characters')
    return table


def _stats(terms: Any) -> Stats:
    unfit = BadFrame('its "stats" lack a term, or have one that is out of range')
    if not isinstance(terms, dict) or type(terms.get("count")) is not int or not _is_value(terms.get("last")):
        raise unfit
    limits = {"count": (1.0, float(_MAX_COUNT))}
    if "sum" in terms:
        limits |= {"sum": (-_MAX_SUM, _MAX_SUM)} | dict.fromkeys(("min", "max"), (-MAX_MAGNITUDE, MAX_MAGNITUDE))
        limits |= {name: (-_MAX_COUNT, _MAX_COUNT) for name in ("sin_sum", "cos_sum") if name in terms}
        limits |= {"sum_squares": (0.0, _MAX_SUM * MAX_MAGNITUDE)} if "sum_squares" in terms else {}
    if not all(type(terms.get(n)) in (int, float) and low <= terms[n] <= high for n, (low, high) in limits.items()):
        raise unfit
    return Stats.from_dict({name: terms[name] for name in (*limits, "last", "stddev", "rms") if name in terms})


def _is_text(text: Any) -> bool:
    if not isinstance(text, str) or len(text) > MAX_TEXT_CHARS:
        return False
    return text.isascii() or not any("\ud800" <= char <= "\udfff" for char in text)  # No uplink can encode those.


def _is_value(value: Any) -> bool:
    return abs(value) <= MAX_MAGNITUDE if isinstance(value, _NUMBERS) else _is_text(value)
