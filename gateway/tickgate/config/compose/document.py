"""Joining a graph's files into the one document that is checked, while each key keeps its file and line."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tickgate.config.compose.files import File, Files
from tickgate.config.compose.landing import is_template
from tickgate.config.compose.variables import MAX_NESTING, REFERENCE, BadVar, Vars
from tickgate.config.sections.parts import SECTIONS
from tickgate.config.toml.locate import KeyPath, fold
from tickgate.config.toml.problems import InvalidGraph, Problems, quote


def compose(text: str, path: Path, problems: Problems, check_as_written: Callable[[], object]) -> dict[str, Any]:
    """`problems` learns where each table and key was written. Raises InvalidGraph."""
    files = Files(text, path)
    files.vars.report_rivals()
    files.raise_errors()
    document: dict[str, Any] = {}
    homes: dict[KeyPath, File] = {}
    for file in files.tables:
        filler = _Filler(file, files.vars, problems)
        for section, content in file.document.items():
            if section not in ("vars", "include"):
                _join(document, section, filler.section(section, content), file, homes)
    try:
        files.raise_errors()
    except InvalidGraph as unknown:
        if files.vars_file or files.graph.document.keys() & {"vars", "include"}:
            raise
        # A graph with no vars at all may mean its braces, as in a unit or a pattern.
        try:
            check_as_written()
        except InvalidGraph:
            raise unknown from None
        problems.notes.clear()
        problems.earlier += files.graph.problems.as_warnings("; until then it is used as it is written")
        return files.graph.document
    problems.homes |= {at: (file.path, file.lines) for at, file in homes.items()}
    problems.earlier += [warning for file in files for warning in file.problems.warnings()]
    return document if files.vars.defined or "include" in files.graph.document else files.graph.document


def _join(document: dict[str, Any], section: str, content: Any, file: File, homes: dict[KeyPath, File]) -> None:
    """A source, node, sink or output is all in one file. Files may share another table, but no key of it."""
    homes.setdefault((section,), file)
    joined = document.setdefault(section, {} if isinstance(content, dict) else content)
    if not isinstance(content, dict) or not isinstance(joined, dict):
        if joined is not content:
            file.problems.error((section,), f"{homes[(section,)].place((section,))} has it too, and one is no table")
        return
    for key, value in content.items():
        at = section, key if section in SECTIONS else fold(key)
        if (first := homes.setdefault(at, file)) is not file:
            fix = "Keep one, and make a var of what differs from box to box"
            file.problems.error((section, key), f"{first.place((section, key))} has it too. {fix}")
        joined[key] = value


class _Filler:
    def __init__(self, file: File, variables: Vars, joined: Problems) -> None:
        self._problems, self._vars, self._notes = file.problems, variables, joined.notes

    def section(self, section: str, content: Any) -> Any:
        if section not in SECTIONS or not isinstance(content, dict):
            return self._fill(content, (section,), {})
        return {name: self._part(table, (section, name)) for name, table in content.items()}

    def _part(self, table: Any, at: KeyPath) -> Any:
        if not isinstance(table, dict):
            return table
        filled, headers = self._fill(table, at, table), (*at, "headers")
        # A var's braces in a header would otherwise be taken for a placeholder.
        is_misread = is_template(filled, headers) and not is_template(table, headers)
        return self._fill(table, at, filled) if is_misread else filled

    def _fill(self, value: Any, at: KeyPath, table: Mapping[str, Any]) -> Any:
        if len(at) > MAX_NESTING:
            return value
        if isinstance(value, dict):
            for key in filter(REFERENCE.search, value):
                self._problems.error(at, f"{quote(key)}: a var can stand in a value, but not in a key", (*at, key))
            return {key: self._fill(item, (*at, key), table) for key, item in value.items()}
        if isinstance(value, list):
            items: list[Any] = []
            for index, item in enumerate(value):
                filled = self._fill(item, (*at, index), table)
                is_spliced = isinstance(filled, list) and isinstance(item, str) and not is_template(table, at)
                items += filled if is_spliced else [filled]
            return items
        return self._fill_text(value, at, table) if isinstance(value, str) and "{" in value else value

    def _fill_text(self, text: str, at: KeyPath, table: Mapping[str, Any]) -> Any:
        takes_placeholders = is_template(table, at)
        try:
            filled = self._vars.fill(text, at, takes_placeholders)
        except BadVar as fault:
            self._problems.error(at, str(fault))
            return text
        if "${vars." in text and not takes_placeholders:
            self._problems.warn(at, "the $ stays in the text. A var is written {vars.NAME}")
        notes = self._notes.setdefault(tuple(fold(key) for key in at if isinstance(key, str)), {})
        notes |= {name: self._vars.defined[name].place for name in self._vars.used}
        return filled
