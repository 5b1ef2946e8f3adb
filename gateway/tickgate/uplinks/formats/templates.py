"""One sink's templates. Each is checked as it is added, and escapes its values for the place where they land.

Invariant: a record's text never changes the shape of what is sent. It stays within its own JSON string, parameter,
header or step of a path.
"""

import html
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar
from urllib.parse import quote

from tickgate.kit.options import OptionError
from tickgate.readings import Record
from tickgate.uplinks.formats.placeholders import Lacking, Pieces, Placeholder, Scope, Unfilled, parse

MAX_PLACEHOLDERS = 500
MAX_DEPTH = 16

_JSON_TOKEN = re.compile(r'\\.|"', re.DOTALL)
_HEADER_SAFE = " !#$&'()*+/:<=>?@[]^`{|}"  # Not what quotes, or separates the parts of a header.
_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode

T = TypeVar("T")
KeyPath = tuple[str | int, ...]
Fill = Callable[[Record], str]


class Use(NamedTuple):
    key: KeyPath
    placeholder: Placeholder
    is_needed: bool  # A record that lacks its names cannot be sent.


class Body(NamedTuple):
    content_type: str
    fill: Fill


def in_url(text: str) -> str:
    return quote(text, safe="", errors="replace")


def in_header(text: str) -> str:
    return quote(text, safe=_HEADER_SAFE, errors="replace")


class Templates:
    """Its methods raise OptionError. The functions that they return raise Unfilled, with the cause and the fix."""

    def __init__(self) -> None:
        self.scope = Scope()
        self.uses: list[Use] = []

    def body(self, payload: str | None, shape: object, content_type: str = "") -> Body | None:
        """Of the keys `payload` and `json`."""
        if payload is not None and shape is not None:
            raise OptionError("json", "set payload or json, not both")
        if shape is not None:
            make = self._shape(("json",), shape, is_needed=True)
            return Body(content_type or "application/json", _explained(("json",), lambda r: _to_json(make(r))))
        if payload is None:
            return None
        kind, pieces = content_type.partition(";")[0].strip().lower(), self.pieces(("payload",), payload)
        if fill := _json_filler(pieces, is_sure=kind.endswith("json")):
            return Body(content_type or "application/json", _explained(("payload",), fill))
        if kind.endswith("json"):
            raise OptionError("payload", "its content type is JSON, but it would not be valid JSON. Use the key json")
        escape = in_url if kind.endswith("urlencoded") else html.escape if kind.endswith(("xml", "html")) else str
        return Body(content_type or "text/plain; charset=utf-8", filler(("payload",), pieces, escape))

    def query(self, table: Mapping[str, object]) -> Fill:
        """A parameter whose field the record lacks is left out."""
        fills = {}
        for name, value in table.items():
            if not isinstance(value, str | int | float):
                raise _error(("query", name), "a parameter is text, a number, true or false")
            text = value if isinstance(value, str) else json.dumps(value)
            fills[name] = _joiner(self.pieces(("query", name), text, is_needed=False), str)

        def fill(record: Record) -> str:
            return "&".join(f"{in_url(name)}={in_url(text)}" for name, text in _those_filled(fills, record).items())

        return _explained(("query",), fill)

    def pieces(self, key: KeyPath, text: str, *, is_needed: bool = True) -> Pieces:
        with _at(key):
            pieces = parse(text, self.scope)
            self.uses += [
                Use(key, each, is_needed and each.fallback is None) for each in pieces if isinstance(each, Placeholder)
            ]
            if len(self.uses) > MAX_PLACEHOLDERS:
                raise ValueError(f"a sink has at most {MAX_PLACEHOLDERS} placeholders")
        return pieces

    def _shape(self, key: KeyPath, shape: object, *, is_needed: bool) -> Callable[[Record], object]:
        """A table leaves out a key whose field the record lacks. An array keeps its places, so it has null there."""
        if len(key) > MAX_DEPTH:
            raise _error(key[:1], f"has at most {MAX_DEPTH} levels")
        if isinstance(shape, dict):
            table = {name: self._shape((*key, name), each, is_needed=False) for name, each in shape.items()}
            return lambda record: _those_filled(table, record)
        if isinstance(shape, list):
            items = {str(at): self._shape((*key, at), each, is_needed=False) for at, each in enumerate(shape)}
            return lambda record: [*map(_those_filled(items, record).get, items)]
        if isinstance(shape, str):
            match pieces := self.pieces(key, shape, is_needed=is_needed):
                case [Placeholder() as lone]:
                    return lone.as_json
            return _joiner(pieces, str)
        if not (isinstance(shape, int) or (isinstance(shape, float) and math.isfinite(shape))):
            raise _error(key, "JSON has no such value; put it in quotes")
        return lambda record: shape


def filler(key: KeyPath, pieces: Pieces, escape: Callable[[str], str]) -> Fill:
    return _explained(key, _joiner(pieces, escape))


def _joiner(pieces: Pieces, escape: Callable[[str], str]) -> Fill:
    return lambda record: "".join([each if isinstance(each, str) else escape(each.as_text(record)) for each in pieces])


def _json_filler(pieces: Pieces, is_sure: bool) -> Fill | None:
    """If the text is JSON whatever its values. Unless `is_sure`, it must also be an object or an array."""
    in_string: dict[Placeholder, bool] = {}
    sample, is_open = "", False
    for piece in pieces:
        if isinstance(piece, str):
            is_open ^= _JSON_TOKEN.findall(piece).count('"') % 2 == 1
            sample += piece
        else:
            in_string[piece] = is_open
            sample += "x" if is_open else " null "  # Neither can complete an escape or a number.
    try:
        if not (isinstance(json.loads(sample), dict | list) or is_sure):
            return None
    except (ValueError, RecursionError):
        return None

    def fill(each: Placeholder, record: Record) -> str:
        return _to_json(each.as_text(record))[1:-1] if in_string[each] else _to_json(each.as_json(record))

    return lambda record: "".join([each if isinstance(each, str) else fill(each, record) for each in pieces])


def _those_filled(fills: Mapping[str, Callable[[Record], T]], record: Record) -> dict[str, T]:
    filled = {}
    for name, fill in fills.items():
        with suppress(Lacking):
            filled[name] = fill(record)
    return filled


def _explained(key: KeyPath, fill: Fill) -> Fill:
    def explained(record: Record) -> str:
        try:
            return fill(record)
        except (ValueError, OverflowError) as error:
            place = f'its `{key[0]}` cannot be filled in for source "{record.source}"'
            raise Unfilled(f"{place}: {error}. Mend the template, or add a fallback, as in {{name|none}}") from None

    return explained


def _error(key: KeyPath, message: str) -> OptionError:
    error = OptionError(str(key[0]), message)
    error._within = key[1:]
    return error


@contextmanager
def _at(key: KeyPath) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _error(key, str(error)) from None
