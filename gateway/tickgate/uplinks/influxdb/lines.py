"""Records as InfluxDB's line protocol, in the part of it that versions 1, 2 and 3 all read alike."""

import re
from collections.abc import Container

from tickgate.readings import Record, Value

_RESERVED = frozenset({"time", "gateway", "source", "stream", "start_ns", "time_uncertain", "simulated", "field"})

# No escape for a line end, or for a backslash in a name, works in every version. A "%" is encoded only where it
# would read as the start of a code.
_UNSENDABLE = r"[\x00-\x1f\x7f\ud800-\udfff]|%(?=[0-9A-Fa-f]{2})"
_UNSENDABLE_IN_TEXT = re.compile(_UNSENDABLE)
_UNSENDABLE_IN_NAME = re.compile(rf'{_UNSENDABLE}|[\\"]')
_MEASUREMENT_ESCAPES = str.maketrans({",": r"\,", " ": r"\ "})
_KEY_ESCAPES = _MEASUREMENT_ESCAPES | str.maketrans({"=": r"\="})
_TEXT_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\"})


def to_line(record: Record, measurement: str | None = None, default_stream: str = "") -> str:
    table = measurement or record.source
    if table[:1] in ("", "#", "_"):  # A line that starts with "#" is a comment, and is dropped with a 204.
        table = f"source_{table}"
    tags = _tags(record, default_stream)
    series = "".join(f",{_name(key)}={_name(text)}" for key, text in sorted(tags.items()) if text)
    fields = [f"{_name(key)}={_value(value)}" for key, value in _fields(record, tags).items()]
    if record.start_ns is not None:
        fields.append(f"start_ns={record.start_ns}i")
    return f"{_name(table, _MEASUREMENT_ESCAPES)}{series} {','.join(fields)} {record.time_ns}\n"


def _tags(record: Record, default_stream: str) -> dict[str, str]:
    tags = {"gateway": record.gateway, "source": record.source, "stream": record.stream or default_stream}
    given = record.tags or {}
    for key, text in given.items():
        tags[key if _is_allowed(key) else _renamed("tag_", key, given, tags)] = text
    return tags


def _fields(record: Record, tags: Container[str]) -> dict[str, Value]:
    values = record.values
    fields: dict[str, Value] = {}
    for name, value in values.items():
        key = name if _is_allowed(name) and name not in tags else _renamed("field_", name, values, tags, fields)
        fields[key] = value
        if stats := record.stats and record.stats.get(name):
            for term, amount in stats.to_dict().items():
                wanted = f"{key}_{term}"
                is_free = wanted not in values and wanted not in tags and wanted not in fields
                fields[wanted if is_free else _renamed("stats_", wanted, values, tags, fields)] = amount
    # Fields, not tags: a flag must not start another series.
    return fields | {flag: True for flag in ("time_uncertain", "simulated") if getattr(record, flag)}


def _is_allowed(key: str) -> bool:
    return key[:1] not in ("", "_") and key not in _RESERVED


def _renamed(prefix: str, key: str, *taken: Container[str]) -> str:
    key = prefix + key
    return _renamed(prefix, key, *taken) if any(key in keys for keys in taken) else key


def _name(text: str, escapes: dict[int, str] = _KEY_ESCAPES) -> str:
    return text if text.isidentifier() else _UNSENDABLE_IN_NAME.sub(_percent_encode, text).translate(escapes)


def _value(value: Value) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return f'"{_UNSENDABLE_IN_TEXT.sub(_percent_encode, value).translate(_TEXT_ESCAPES)}"'
    return repr(float(value)).removesuffix(".0")  # Never an integer: the first write fixes a field's type.


def _percent_encode(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))
