"""`{EXPRESSION:FORMAT|FALLBACK}`: reading placeholders, and what each gives for a record. Nothing here escapes."""

import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tickgate.readings import Record, Value
from tickgate.readings.expressions import Expression, ExpressionError
from tickgate.readings.local_time import LocalTime
from tickgate.readings.record import format_time

MAX_CHARACTERS = 16_000

_TOKEN = re.compile(
    r"""\{\{|\}\}|\{((?:'[^']*'|"[^"]*"|[^{}'":|])*)(?::([^{}|]*))?(?:\|([^{}]*))?\}|[{}]""",
)
_FORMAT = re.compile(r"(?:.?[<>=^])?[-+ ]?z?#?0?[0-9]{0,2}[,_]?(?:\.[0-9]{1,2})?([sbdxXeEfgG%]?)")
_NUMBER_FORMAT = re.compile(r"z?(?:\.[0-9]+[eEfgG]?|[deEfgG])")  # What it makes of a number is a number in JSON.
_TIME_FORMAT = re.compile(r"(?:[^%]|%[aAbBdHIjmMpSwyYzZFT%])+")
_TAG = re.compile(r"tags\.([\w-]+)")
_BRACES = "Write {{ and }} for braces that are to be sent"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ABOUT: dict[str, Callable[[Record], Value]] = {
    "gateway": lambda record: record.gateway,
    "source": lambda record: record.source,
    "stream": lambda record: record.stream or "",
    "id": lambda record: record.id,
    "time": lambda record: format_time(record.time_ns),
    "time_ms": lambda record: record.time_ns // 1_000_000,
}
RESERVED = (*_ABOUT, "local_time", "values")


class Unfilled(ValueError):
    """A placeholder has no value for this record."""


class Lacking(Unfilled):
    """That is because the record lacks a field or a tag."""


@dataclass
class Scope:
    """What `check` has worked out. Without it, a name is the record's field of that name."""

    readers: Mapping[str, Callable[[Record], Value | None]] = field(default_factory=dict)
    local: LocalTime = field(default_factory=LocalTime)


class Placeholder:
    """`fields` and `tags` are the names that it reads. Making one raises ValueError."""

    def __init__(self, scope: Scope, text: str, form: str, fallback: str | None) -> None:
        self.text, self.fallback = text.strip(), fallback
        self._scope, self._form = scope, form
        self.expression: Expression | None = None
        self.tags: dict[str, str] = {}
        self.fields: frozenset[str] = frozenset()
        if tag := _TAG.fullmatch(self.text):
            self.tags = {self.text: tag[1]}
        elif self.text not in RESERVED:
            self._read_expression()
        self._check_format()

    def __str__(self) -> str:
        return f"{{{self.text[:60]}}}"

    def as_text(self, record: Record) -> str:
        try:
            return self._formatted(self._value(record))
        except Unfilled:
            if self.fallback is None:
                raise
            return self.fallback

    def as_json(self, record: Record) -> object:
        try:
            value = self._value(record)
            if not self._form:
                return None if self.text == "stream" and not value else value
            text = self._formatted(value)
            return json.loads(text) if _NUMBER_FORMAT.fullmatch(self._form) and not isinstance(value, str) else text
        except Unfilled:
            if self.fallback is None:
                raise
        with suppress(ValueError):
            if re.fullmatch(r"null|true|false|-?[0-9.]{1,30}", self.fallback.strip()):
                return json.loads(self.fallback)
        return self.fallback

    def _read_expression(self) -> None:
        if not self.text or (self.text[0] == self.text[-1] == '"' and self.text.count('"') == 2):
            raise ValueError(f"{self} names nothing. {_BRACES}")
        try:
            self.expression = expression = Expression(self.text)
        except ExpressionError as error:
            raise ValueError(f"{self}: {error}") from None
        if expression.hours:
            raise ValueError(f"{self}: between is not for a template; work it out in a derive node")
        if misused := expression.fields & {"values", "local_time"}:
            raise ValueError(f"{self}: {min(misused)} can only stand alone in its braces")
        for name, (words, is_quoted) in expression.dotted.items():
            if words[0] == "tags" and len(words) == 2 and not is_quoted:
                self.tags[name] = words[1]
        self.fields = expression.fields - _ABOUT.keys() - self.tags.keys()

    def _check_format(self) -> None:
        if not self._form:
            return
        if self.text in ("time", "local_time"):
            if not _TIME_FORMAT.fullmatch(self._form) or "%" not in self._form:
                raise ValueError(f"{self}: a time's format is made of codes such as %Y-%m-%d %H:%M:%S")
            return
        if self.text == "values":
            raise ValueError(f"{self} takes no format; name each field to format it")
        is_text = self.text in self.tags or (self.text in _ABOUT and self.text != "time_ms")
        try:
            if not _FORMAT.fullmatch(self._form):
                raise ValueError
            self._formatted("" if is_text else 1.0)
        except ValueError:
            if is_text:
                raise ValueError(f'{self} is text, so its format cannot be "{self._form[:20]}"') from None
            hint = "write one such as .1f for one decimal, d for a whole number, or s for text"
            raise ValueError(f'{self} has the unknown format "{self._form[:20]}"; {hint}') from None

    def _value(self, record: Record) -> object:
        if self.text == "values":
            return record.values
        if self.text == "local_time":
            local = self._scope.local.at(record.time_ns)
            return local if self._form else local.isoformat()
        if self.text == "time" and self._form:
            return _EPOCH + timedelta(seconds=record.time_ns // 10**9)
        if (expression := self.expression) is None:
            return self._named(self.text, record)
        values = {name: self._named(name, record) for name in sorted(expression.fields)}
        if expression.is_name:
            return values.popitem()[1]
        try:
            result = expression(values)
        except ExpressionError as error:
            raise Unfilled(f"{self} has no result: {error}") from None
        # Without the float noise: 21.5 * 1.8 + 32 is 70.7.
        return float(f"{result:.14g}") if isinstance(result, float) else result

    def _named(self, name: str, record: Record) -> Value:
        value: Value | None
        if name in _ABOUT:
            return _ABOUT[name](record)
        if name in self.tags:
            value = (record.tags or {}).get(self.tags[name])
        else:
            value = reader(record) if (reader := self._scope.readers.get(name)) else record.values.get(name)
        if value is None:
            raise Lacking(f'the record has no "{name}"')
        return value

    def _formatted(self, value: object) -> str:
        form, kind = self._form, self._form[-1:]
        if isinstance(value, datetime):
            return value.strftime(form)
        if not form or kind == "s":
            value = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        elif isinstance(value, int | float):
            value = round(value) if kind in "bdxX" and math.isfinite(value) else float(value)
        try:
            return format(value, form)
        except ValueError:
            raise Unfilled(f'{self} is text here, and "{form}" is a format for numbers') from None


Pieces = list[str | Placeholder]


def parse(text: str, scope: Scope) -> Pieces:
    """Raises ValueError, whose text quotes nothing outside a placeholder: a secret may be there."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"a template has at most {MAX_CHARACTERS:,} characters")
    pieces: Pieces = []
    literal, at = "", 0
    for token in _TOKEN.finditer(text):
        literal, at = literal + text[at : token.start()], token.end()
        if token[0] in ("{{", "}}"):
            literal += token[0][0]
        elif token[1] is None:
            raise ValueError(f"the {token[0]} at character {at} belongs to no placeholder. {_BRACES}")
        elif literal.endswith("$") and re.fullmatch(r"[A-Z][A-Z0-9_]+", token[1]):
            raise ValueError("a graph file does not expand environment variables, such as ${NAME}")
        else:
            pieces += [literal, Placeholder(scope, token[1], token[2] or "", token[3])]
            literal = ""
    return [piece for piece in (*pieces, literal + text[at:]) if piece != ""]
