"""Renaming a part in a graph's text. Only the words that name it change, so comments and layout stay as they are."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tomlkit

from tickgate.config.edit.edits import Draft
from tickgate.config.edit.keys import PARTS
from tickgate.config.toml.locate import KeyPath, fold
from tickgate.readings.renames import Rename

_TOKEN = re.compile(
    r"""\"\"\"(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\w-]+|\S|\n""", re.DOTALL
)
_PLACEHOLDER = re.compile(r"""\{\{|\}\}|\{(?P<expression>(?:'[^']*'|"[^"]*"|[^{}'":|])*)""")
_NAME = re.compile(r"[^.\s](?:[^.]*[^.\s])?")
_LISTS_OF_NAMES = {"node": ("from", "to"), "sink": ("from",), "output": ("from", "never_with", "remote")}
_EXPRESSIONS = {"node": ("where", "when", "include"), "output": ("on_when", "off_when", "never_when", "value")}
_TEMPLATES = ("payload", "json", "query", "url", "headers")


class _Word(NamedTuple):
    """A key, or a value that is text or a whole number."""

    path: KeyPath  # That of a key ends with the key itself.
    is_key: bool
    text: str
    token: re.Match[str]


def rename_in(draft: Draft, rename: Rename, fields: Mapping[str, str]) -> None:
    """`fields` are those whose names change with it."""
    data, pieces, end = draft.data(), [], 0
    for word in _Scan(draft.text).words():
        section, is_in_part = fold(str(word.path[0])), len(word.path) > 2
        if section not in PARTS or len(word.path) < 2:
            continue
        table = data[str(word.path[0])][word.path[1]] if is_in_part else {}
        table = {fold(key): value for key, value in table.items()}
        new = _as_key(word, rename, table) if word.is_key else _as_value(word, rename, table, fields)
        if new != word.text:
            pieces += [draft.text[end : word.token.start()], _spell(word, new)]
            end = word.token.end()
    draft.text = "".join([*pieces, draft.text[end:]])


def mentions(draft: Draft, name: str) -> list[int]:
    """The lines on which the name is still a word of some text, such as a topic or a tag."""
    pattern = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])")
    words = (word for word in _Scan(draft.text).words() if not word.is_key and pattern.search(word.text))
    free = (word for word in words if fold(str(word.path[-1])) not in ("driver", "type", "event", "field"))
    return sorted({draft.text.count("\n", 0, word.token.start()) + 1 for word in free})


def _as_key(word: _Word, rename: Rename, table: Mapping[str, Any]) -> str:
    if len(word.path) == 2:
        return rename.new if word.text == rename.old else word.text
    is_route = len(word.path) == 4 and fold(str(word.path[2])) == "routes" and rename.section != "sink"
    is_by_name = fold(str(table.get("key", "source")).strip()) in ("source", "stream")
    return rename.apply(word.text) if is_route and is_by_name else word.text


def _as_value(word: _Word, rename: Rename, table: Mapping[str, Any], fields: Mapping[str, str]) -> str:
    section, _, *keys = [fold(step) if at != 1 else step for at, step in enumerate(word.path) if isinstance(step, str)]
    key, text = keys[0] if keys else "", word.text
    if key in _LISTS_OF_NAMES.get(section, ()) and keys[1:] in ([], ["node"]):
        return _NAME.sub(lambda name: rename.apply(name[0]), text, count=1)
    if key in _EXPRESSIONS.get(section, ()) or (section == "node" and keys[::2] == ["fields", "expression"]):
        return _with_fields(rename.in_expression(text), fields)
    if section == "sink" and key in _TEMPLATES:
        return _PLACEHOLDER.sub(lambda found: _in_placeholder(found, rename, fields), text)
    if section == "sink" and key == "columns" and "." in text:
        *parts, last = text.split(".")
        depth = 2 if rename.section == "node" else 1  # SOURCE.NODE.FIELD
        return ".".join([*map(rename.apply, parts[:depth]), *parts[depth:], fields.get(last, last)])
    return fields.get(text, text) if keys[-1:] in (["fields"], ["field"], ["columns"]) else text


def _in_placeholder(found: re.Match[str], rename: Rename, fields: Mapping[str, str]) -> str:
    expression = found["expression"]
    if expression is None or re.match(r"\s*(?i:vars|tags)\.[\w.-]+\s*$", expression):
        return found[0]
    return "{" + _with_fields(rename.in_expression(expression), fields)


def _with_fields(expression: str, fields: Mapping[str, str]) -> str:
    return re.sub(r"\w+", lambda word: fields.get(word[0], word[0]), expression)


def _spell(word: _Word, new: str) -> str:
    """In the quotes that it had, if those can hold it."""
    kept = word.token[0].replace(word.text, new, 1)
    try:
        if tomllib.loads(f"{kept} = 0" if word.is_key else f"0 = {kept}") == ({new: 0} if word.is_key else {"0": new}):
            return kept
    except tomllib.TOMLDecodeError:
        pass
    return tomlkit.string(new).as_string()


class _Scan:
    """Of valid TOML."""

    def __init__(self, text: str) -> None:
        self._tokens = (token for token in _TOKEN.finditer(text + "\n") if token[0][0] != "#")
        self._token = next(self._tokens)
        self._found: list[_Word] = []

    def words(self) -> Iterator[_Word]:
        table: KeyPath = ()
        while self._token.end() < len(self._token.string):
            if self._token[0] in ("\n", "]"):
                self._advance()
            elif self._token[0] == "[":
                table = self._key((), "]")
            else:
                self._value(self._key(table, "="))
        return iter(self._found)

    def _advance(self) -> None:
        self._token = next(self._tokens)

    def _key(self, path: KeyPath, end: str) -> KeyPath:
        while self._token[0] != end:
            if self._token[0] not in ("[", "."):
                (key,) = tomllib.loads(f"{self._token[0]} = 0")
                self._found.append(_Word(path := (*path, key), True, key, self._token))
            self._advance()
        self._advance()
        return path

    def _value(self, path: KeyPath) -> None:
        first, count, index = self._token, 0, 0
        if first[0] in ("[", "{"):
            self._advance()
            while self._token[0] not in ("]", "}"):
                if self._token[0] in (",", "\n"):
                    self._advance()
                else:
                    self._value((*path, index := index + 1) if first[0] == "[" else self._key(path, "="))
            self._advance()
            return
        while self._token[0] not in ("]", "}", ",", "\n"):
            self._advance()
            count += 1
        if count == 1 and (first[0][0] in "\"'" or first[0].isdecimal()):
            self._found.append(_Word(path, False, str(tomllib.loads(f"0 = {first[0]}")["0"]), first))
