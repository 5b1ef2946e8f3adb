"""Changing a graph file's text, and leaving the rest of it as its author wrote it."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from tickgate.config.edit.keys import PARTS, declared_keys, typed_value
from tickgate.config.toml.documents import parse_toml
from tickgate.config.toml.locate import fold
from tickgate.config.toml.problems import quote, with_article

_MAX_DEPTH = 8


class BadEdit(Exception):
    """Its text is for the user."""


class Draft:
    """Whether the result is a valid graph is for `parse_graph` to say."""

    def __init__(self, text: str, path: Path) -> None:
        self.text, self.path = text.replace("\r\n", "\n").replace("\r", "\n"), path
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        parse_toml(self.text, path)

    def encode(self) -> bytes:
        return self.text.replace("\n", self._line_end).encode()

    def data(self) -> dict[str, Any]:
        return tomllib.loads(self.text)

    def parts(self) -> dict[str, str]:
        """The section of each source, node, sink and output, as the file spells it."""
        sections = {key: tables for key, tables in self.data().items() if fold(key) in PARTS}
        return {name: key for key, tables in sections.items() if isinstance(tables, dict) for name in tables}

    @staticmethod
    def steps_of(dotted: str) -> list[str]:
        """Of "air.every", "source.air.every" or "gateway.name"."""
        steps = [step.strip().strip("\"'") for step in dotted.split(".")]
        if len(steps) > _MAX_DEPTH or not all(steps):
            raise BadEdit(f"{quote(dotted)} is not a key such as air.every or gateway.name")
        return steps

    def has(self, path: Sequence[str]) -> bool:
        """In any letter case."""
        table: Any = self.data()
        for step in path:
            if not isinstance(table, dict) or (table := table.get(_spelling(table, step))) is None:
                return False
        return True

    def spelling(self, path: Sequence[str], key: str) -> str:
        return _spelling(self.table(path), key)

    def table(self, path: Sequence[str]) -> dict[str, Any]:
        table = self.data()
        for step in path:
            table = table.get(step, {})
        if not isinstance(table, dict):
            raise BadEdit(f"{self.path}: {'.'.join(path)} is not a table. `tickgate check` says more")
        return table

    def add(self, section: str, name: str, keys: Mapping[str, Any], typed: Iterable[tuple[str, str]] = ()) -> None:
        if name in self.parts():
            fix = f"Change it with `tickgate set {name}.KEY=VALUE`, or give another name"
            raise BadEdit(f"{quote(name)} is already {with_article(fold(self.parts()[name]))}. {fix}")
        path = [_spelling(self.data(), section), name]
        self._append(path, tomlkit.dumps(dict(keys)))
        for key, value in typed:
            self.set(path, [step.strip() for step in key.split(".")], value)

    def set(self, path: list[str], key: list[str], typed: str) -> None:
        if not key or not all(key):
            raise BadEdit(f"name a key of {quote(path[-1])}, as in {path[-1]}.every=10s")
        if path[0] not in self.data():
            self._append(path, "")
        table = self.table(path)
        value = typed_value(typed, key, declared_keys(fold(path[0]), table, self.path.parent))
        self._put([*path, _spelling(table, key[0]), *key[1:]], value)

    def set_var(self, path: list[str], key: list[str], typed: str) -> None:
        """`path` is empty in a vars.toml with no heading."""
        if not key:
            raise BadEdit("name a var, as in vars.site=north")
        if path and path[0] not in self.data():
            self._append(path, "")
        is_text = isinstance(self.table([*path, *key[:-1]]).get(key[-1]), str) and typed[:1] not in "\"'[{"
        self._put([*path, *key], typed.strip() if is_text else typed_value(typed, key, {}))

    def forget(self, gone: str) -> None:
        """Take a part's name out of each `from`, `never_with` and `remote`."""
        for reader, section in self.parts().items():
            self._unwire([section, reader], gone)
            if fold(section) == "output":
                self._unlist([section, reader], "never_with", gone)
                self._unlist([section, reader], "remote", gone)

    def remove(self, path: list[str], key: list[str]) -> None:
        if not path and not key:
            raise BadEdit("name a var, as in vars.site")
        if key and key[0] not in self.table(path):
            key = [_spelling(self.table(path), key[0]), *key[1:]]
        *around, last = [*path, *key]
        if last not in self.table(around):
            raise BadEdit(f"{'.'.join([*path, *key])} is not set" + ("" if path[1:] else f" in {self.path}"))
        with self._changing() as documents:
            for document in documents:
                del _descend(document, around)[0][last]

    def _unwire(self, path: list[str], name: str) -> None:
        key = _spelling(self.table(path), "from")
        given = self.table(path).get(key, [])
        entries = given if isinstance(given, list) else [given]
        places = [at for at, entry in enumerate(entries) if _node_of(entry) == name]
        if places and len(places) == len(entries):
            fix = f"Remove that first, or give it another: tickgate set {path[1]}.from=NAME"
            raise BadEdit(f"{quote(name)} is the only input of {quote(path[1])}. {fix}")
        for at in reversed(places):
            with self._changing() as documents:
                for document in documents:
                    del _descend(document, path)[0][key][at]

    def _unlist(self, path: list[str], key: str, name: str) -> None:
        key = _spelling(self.table(path), key)
        given = self.table(path).get(key, [])
        others = given if isinstance(given, list) else [given]
        if (left := [other for other in others if str(other).strip() != name]) != others:
            if left:
                self._put([*path, key], left)
            else:
                self.remove(path, [key])

    def _put(self, path: list[str], value: Any) -> None:
        with self._changing() as (document, plain):
            for target, leaf, new_table in (document, value, tomlkit.inline_table), (plain, _plain(value), dict):
                table, missing = _descend(target, path[:-1])
                *steps, last = *missing, path[-1]
                for step in reversed(steps):
                    inner: Any = new_table()
                    inner[last] = leaf
                    last, leaf = step, inner
                table[last] = leaf

    def _append(self, path: Sequence[str], body: str) -> None:
        before = self.text.rstrip("\n") + "\n\n" if self.text.strip() else ""
        self.text = f"{before}[{tomlkit.key(path).as_string()}]\n{body}"
        parse_toml(self.text, self.path)

    @contextmanager
    def _changing(self) -> Iterator[tuple[Any, Any]]:
        """The same change is made to the document and to plain data, and the two must agree."""
        try:
            document, plain = tomlkit.parse(self.text), self.data()
            yield document, plain
            text = _with_comments_in_place(self.text, tomlkit.dumps(document))
            if _without_empty_tables(tomllib.loads(text)) != _without_empty_tables(plain):
                raise ValueError
        except (TOMLKitError, ValueError):
            raise BadEdit(f"{self.path} is laid out in a way that this change would damage. Use an editor") from None
        self.text = text


def _spelling(table: Mapping[str, Any], key: str) -> str:
    return next((each for each in table if fold(each) == fold(key)), fold(key))


def _descend(table: Any, path: Sequence[str]) -> tuple[Any, Sequence[str]]:
    """The deepest table on the path, and the steps that are left."""
    while path and isinstance(table.get(path[0]), MutableMapping):
        table, path = table[path[0]], path[1:]
    return table, path


def _plain(value: Any) -> Any:
    return tomlkit.item(value).unwrap()


def _node_of(entry: object) -> str:
    name = entry.get(_spelling(entry, "node")) if isinstance(entry, dict) else entry
    return str(name).strip().partition(".")[0]


def _without_empty_tables(data: Any) -> Any:
    if not isinstance(data, dict):
        return repr(data)  # Unlike the value, it is equal to itself for nan.
    return {key: kept for key, value in data.items() if (kept := _without_empty_tables(value)) != {}}


def _with_comments_in_place(before: str, after: str) -> str:
    """To tomlkit, the comments above a table are the end of the one before: they would go with that, or a new key
    would come under them."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    start = len(_common_start(old, new))
    end = len(_common_start(old[start:][::-1], new[start:][::-1]))
    lines = old[:start]
    old, new, rest = old[start : len(old) - end], new[start : len(new) - end], old[len(old) - end :]
    for change, first, last, new_first, new_last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        added, follows = new[new_first:new_last], "".join(old[last:] + rest).lstrip()
        if change == "delete" and follows.startswith("["):
            added = _closing_comments(old[first:last])
        is_new_key = change == "insert" and follows.startswith("[") and not "".join(added).lstrip().startswith("[")
        above = len(lines) - len(_closing_comments(lines, with_blanks=True)) if is_new_key else len(lines)
        lines[above:above] = added
    return "".join(lines + rest)


def _common_start(one: list[str], other: list[str]) -> list[str]:
    differs = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return one[: next(differs, min(len(one), len(other)))]


def _closing_comments(lines: list[str], *, with_blanks: bool = False) -> list[str]:
    start = len(lines)
    while start and lines[start - 1].lstrip()[:1] in ("#", ""):
        start -= 1
    while not with_blanks and start < len(lines) and not lines[start].strip():
        start += 1
    return lines[start:]
