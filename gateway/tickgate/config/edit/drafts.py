"""Changing a graph that may be in several files. Each change goes to the file that has its table or key."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tickgate.config.compose.files import VARS_FILE, Files
from tickgate.config.edit.edits import BadEdit, Draft
from tickgate.config.edit.keys import PARTS, SETTINGS
from tickgate.config.graph import is_composed, parse_graph, read_graph
from tickgate.config.plan import GraphPlan
from tickgate.config.toml.locate import fold
from tickgate.config.toml.problems import quote, suggest
from tickgate.kit._texts import remembering


class Drafts:
    def __init__(self, path: Path, text: str | None = None) -> None:
        """`text` is by default the file's. Raises InvalidGraph if a file is not TOML."""
        self.path, self.graph = path, Draft(read_graph(path) if text is None else text, path)
        self.included: list[Draft] = []
        self.vars_file: Draft | None = None
        if is_composed(self.graph.data(), self.graph.text):
            files = Files(self.graph.text, path)
            self.included = [Draft(read_graph(file.path), file.path) for file in files.tables[:-1]]
            self.vars_file = Draft(read_graph(files.vars.file), files.vars.file) if files.vars_file else None
        self._before = {draft.path: draft.text for draft in self.all()}

    def all(self) -> list[Draft]:
        return [self.graph, *([self.vars_file] if self.vars_file else []), *self.included]

    def changed(self) -> list[Draft]:
        return [draft for draft in self.all() if draft.text != self._before.get(draft.path)]

    def check(self) -> GraphPlan:
        """Raises InvalidGraph."""
        with remembering({os.path.abspath(draft.path): draft.text for draft in self.all()}):  # noqa: PTH100
            return parse_graph(self.graph.text, self.path)

    def parts(self) -> dict[str, str]:
        """The section of each source, node, sink and output, as its file spells it."""
        return {name: section for draft in self._with_tables() for name, section in draft.parts().items()}

    def joined(self) -> dict[str, Any]:
        """The tables of all files as they are written, with the vars that count."""
        joined: dict[str, Any] = {}
        for draft in [*self.included, self.graph]:
            for section, content in draft.data().items():
                earlier = joined.get(fold(section))
                is_shared = isinstance(earlier, dict) and isinstance(content, dict)
                joined[fold(section)] = earlier | content if is_shared else content
        if self.vars_file and isinstance(joined.setdefault("vars", {}), dict):
            for name, value in self.vars_file.data().items():
                joined["vars"] |= value if fold(name) == "vars" and isinstance(value, dict) else {name: value}
        return joined

    def locate(self, dotted: str) -> tuple[Draft, list[str], list[str]]:
        """The file, the path of the table in it, and that of the key in the table."""
        first, *rest = steps = Draft.steps_of(dotted)
        parts = self.parts()
        if fold(first) == "vars" and first not in parts:
            return self._locate_var(rest)
        if fold(first) in PARTS and rest and fold(parts.get(rest[0], "")) == fold(first):
            first, *rest = rest
        elif fold(first) in SETTINGS and (first not in parts or rest):
            draft = next((each for each in self._with_tables() if each.has(steps[:2])), self.graph)
            return draft, [draft.spelling([], first)], rest
        if first in parts:
            return next(each for each in self._with_tables() if first in each.parts()), [parts[first], first], rest
        name = rest[0] if fold(first) in PARTS and rest else first
        known = [*parts, *SETTINGS, "vars"]
        raise BadEdit(f"{self.path} has no source, node or sink {quote(name)}{suggest(name, known)}")

    def add(self, section: str, name: str, keys: Mapping[str, Any], typed: Iterable[tuple[str, str]] = ()) -> None:
        """To the graph's own file."""
        home = next((each for each in self.included if name in each.parts()), self.graph)  # That one refuses.
        home.add(section, name, keys, typed)

    def set(self, dotted: str, typed: str) -> None:
        draft, path, key = self.locate(dotted)
        if path and fold(path[0]) != "vars":
            draft.set(path, key, typed)
        else:
            draft.set_var(path, key, typed)

    def remove_all(self, names: Iterable[str]) -> None:
        """A part leaves every `from` too, an output every `never_with`, and a sink every `remote`."""
        places = [self.locate(name) for name in names]
        for draft, path, key in places:
            draft.remove(path, key)
        for gone in [path[1] for _, path, key in places if path[1:] and not key]:
            for draft in self._with_tables():
                draft.forget(gone)

    def _with_tables(self) -> list[Draft]:
        return [self.graph, *self.included]

    def _locate_var(self, key: Sequence[str]) -> tuple[Draft, list[str], list[str]]:
        """In vars.toml if there is one, since that is this box's own. Otherwise in the graph."""
        if not self.vars_file and (file := self.path.with_name(VARS_FILE)) != self.path and file.exists():
            self.vars_file = Draft(read_graph(file), file)
            self._before[file] = self.vars_file.text
        if draft := self.vars_file:
            is_headed = draft.has(["vars"]) and not (key and key[0] in draft.data())
            return draft, [draft.spelling([], "vars")] if is_headed else [], list(key)
        return self.graph, [self.graph.spelling([], "vars")], list(key)
