"""The table, which has a row for each field of each record, and the SQL that makes and fills it.

A batch is one JSON parameter that the server unpacks, so no name or text of a device is ever part of a statement.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from tickgate.kit.options import OptionError
from tickgate.readings import Record, Value
from tickgate.readings.record import format_time

T = TypeVar("T")

KEY = ("source", "field", "time", "gateway", "stream", "id")  # In the order that serves a chart's query.

_OF_RECORD = {
    "time": "timestamptz",
    "gateway": "text",
    "source": "text",
    "stream": "text",
    "id": "text",
    "start": "timestamptz",
    "tags": "jsonb",
    "time_uncertain": "boolean",
    "simulated": "boolean",
}
_OF_FIELD = {
    "field": "text",
    "value": "float8",
    "flag": "boolean",
    "text": "text",
    "kind": "text",
    "count": "bigint",
    "sum": "float8",
    "min": "float8",
    "max": "float8",
    "stats": "jsonb",
}
COLUMNS = _OF_RECORD | _OF_FIELD
_DEFAULTS = {"stream": "''", "tags": "'{}'", "time_uncertain": "false", "simulated": "false", "kind": "'gauge'"}
_NAME = r"[a-z_][a-z0-9_]{0,62}"  # The server would cut a longer one short.
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


class Table:
    def __init__(self, name: str) -> None:
        self.name = name.strip().lower()  # As SQL reads a name that is not in quotes.
        if not re.fullmatch(rf"({_NAME}\.)?{_NAME}", self.name):
            raise OptionError("table", 'must be like "readings" or "schema.readings": up to 63 letters, digits and _')
        self.quoted = ".".join(f'"{part}"' for part in self.name.split("."))

    def create_sql(self) -> str:
        columns = [f"{name} {kind}{' NOT NULL' * (name in KEY)}" for name, kind in COLUMNS.items()]
        return f"CREATE TABLE {self.quoted} ({', '.join(columns)}, PRIMARY KEY ({', '.join(KEY)}))"

    def insert_sql(self) -> str:
        """ON CONFLICT names no columns, since that would need the right to read them."""
        values = (f"coalesce({name},{_DEFAULTS[name]})" if name in _DEFAULTS else name for name in COLUMNS)
        return (
            f"INSERT INTO {self.quoted} ({','.join(COLUMNS)}) SELECT {','.join(values)} "
            f"FROM json_to_recordset($1) r({_typed(_OF_RECORD)},fields json), "
            f"json_to_recordset(fields) f({_typed(_OF_FIELD)}) ON CONFLICT DO NOTHING"
        )


def encode(records: Sequence[Record]) -> str:
    """The parameter of `insert_sql`. Raises ValueError."""
    return json.dumps([*map(_record, records)], ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _typed(columns: Mapping[str, str]) -> str:
    return ",".join(f"{name} {kind}" for name, kind in columns.items())


def _record(record: Record) -> dict[str, Any]:
    fields = _by_storable_name({name: _field(record, name) for name in record.values})
    optional = {
        "stream": _storable(record.stream),
        "start": record.start_ns is not None and format_time(record.start_ns),
        "tags": {name: _storable(text) for name, text in _by_storable_name(record.tags or {}).items()},
        "time_uncertain": record.time_uncertain,
        "simulated": record.simulated,
    }
    return {
        "time": format_time(record.time_ns),
        "gateway": _storable(record.gateway),
        "source": _storable(record.source),
        "id": _storable(record.id),
        **{name: value for name, value in optional.items() if value},
        "fields": [{"field": name, **columns} for name, columns in fields.items()],
    }


def _field(record: Record, name: str) -> dict[str, Any]:
    columns = _value(record.values[name])
    if kind := record.kinds.get(name):
        columns["kind"] = _storable(kind)
    if stats := record.stats and record.stats.get(name):
        terms = {term: _storable(amount) for term, amount in stats.to_dict().items()}
        columns |= {term: terms.pop(term) for term in ("count", "sum", "min", "max") if term in terms}
        columns["stats"] = terms
    return columns


def _value(value: Value) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"value": int(value), "flag": value}
    if isinstance(value, str):
        return {"text": _storable(value)}
    return {"value": value} if float(value) == value else {"value": value, "text": str(value)}


def _by_storable_name(items: Mapping[str, T]) -> dict[str, T]:
    renamed = {_storable(name): item for name, item in items.items()}
    if len(renamed) < len(items):
        raise ValueError("two of its names differ only in characters that PostgreSQL cannot store")
    return renamed


def _storable(value: Any) -> Any:
    """PostgreSQL's text holds neither NUL nor half of a surrogate pair."""
    if not isinstance(value, str):
        return value
    return _UNSTORABLE.sub(lambda found: "\N{SYMBOL FOR NULL}" if found[0] == "\0" else "\ufffd", value)
