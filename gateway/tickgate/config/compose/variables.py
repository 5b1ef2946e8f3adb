"""A graph's vars: which file's value counts, and putting that where `{vars.NAME}` stands."""

import re
from collections.abc import Callable
from datetime import date, time
from pathlib import Path
from typing import Any, NamedTuple

from tickgate.config.compose.landing import Landing, landing_of, takes_only_text
from tickgate.config.toml.locate import KeyPath, fold
from tickgate.config.toml.placeholders import Filled
from tickgate.config.toml.problems import Problems, quote, suggest
from tickgate.config.toml.redact import HIDDEN

MAX_DEPTH = 8  # Of vars that use vars.
MAX_NESTING = 16  # Of lists and tables in one.
MAX_FILLED = 2**22  # Characters and values that vars may put in a graph.

_NAME = r"\{ *(?i:vars)\.([\w.-]+) *\}"
REFERENCE = re.compile(rf"(?!(?<=\{{)\{{[^{{}}]*\}}\}}){_NAME}")  # Not within a second pair of braces.
_IN_TEXT = re.compile(rf"\{{(\{{vars\.[\w.-]+\}})\}}|{REFERENCE.pattern}")
_IN_TEMPLATE = re.compile(rf"(\{{\{{|\}}\}})|{_NAME}")
_SECTIONS = ("source", "node", "sink", "output")


class BadVar(Exception):
    """Its text is for the user."""


class Definition(NamedTuple):
    value: Any
    depth: int  # Of its file: -1 for vars.toml, 0 for the graph, and more for what that includes.
    problems: Problems
    at: KeyPath
    place_of: Callable[[KeyPath], str]

    @property
    def place(self) -> str:
        return self.place_of(self.at)


class Vars:
    def __init__(self, file: Path) -> None:
        self.file = file  # vars.toml, which may not exist.
        self.defined: dict[str, Definition] = {}
        self.used: list[str] = []  # By the last `fill`.
        self._rivals: dict[str, Definition] = {}
        self._open: list[str] = []
        self._filled = 0

    def define(self, name: str, new: Definition) -> None:
        """The file that is nearest to the box wins."""
        if fold(name) == "include":
            raise BadVar("`include` goes at the top of a graph file, above its first table")
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise BadVar("a var's name has 1 to 64 letters, digits, _ and -")
        if fold(name) in _SECTIONS and isinstance(new.value, dict) and any(map(_is_part, new.value.values())):
            raise BadVar(f"this holds only vars. Put the {fold(name)} in the graph, or in a file that it includes")
        old = self.defined.get(name)
        if old is None or new.depth < old.depth:
            self.defined[name] = new
            self._rivals.pop(name, None)
        elif new.depth == old.depth and new.value != old.value:
            self._rivals[name] = new

    def report_rivals(self) -> None:
        for name, rival in self._rivals.items():
            fix = f"Set it once, or settle it in {self.file.name}" if rival.depth >= 0 else "Set it once"
            rival.problems.error(rival.at, f"{self.defined[name].place} gives it another value. {fix}")

    def fill(self, text: str, at: KeyPath, is_template: bool = False) -> Any:
        """Text, or the var's own type if `text` is one var and no more. Raises BadVar."""
        if not self._open:
            self.used = []
        landing = landing_of(at, is_template)
        if lone := REFERENCE.fullmatch(text):
            value = self._value(lone[1])
            return _whole(value, at, landing)
        filled, written, end = "", "", 0
        for found in (_IN_TEMPLATE if is_template else _IN_TEXT).finditer(text):
            between, end = text[end : found.start()], found.end()
            filled, written = filled + between, written + between
            if found[1]:
                filled += found[1]
            else:
                filled += landing.within(filled, _spell(found[2], self._value(found[2])), text[end:])
                written += "_"
        return Filled(filled + text[end:], written + text[end:]) if end else text

    def _value(self, dotted: str) -> Any:
        name, *steps = dotted.split(".")
        if name not in self.defined:
            near = suggest(name, self.defined)
            fix = near if "mean" in near else f". Set it under [vars], or in {self.file}{near}"
            raise BadVar(f"unknown var {quote(name)}{fix}")
        if name in self._open:
            raise BadVar(f"a var cannot use itself: {' uses '.join([*self._open, name])} ({self.defined[name].place})")
        if len(self._open) >= MAX_DEPTH:
            raise BadVar(f"vars use other vars at most {MAX_DEPTH} deep ({self.defined[name].place})")
        value = self.defined[name].value
        for step in steps:
            if not isinstance(value, dict) or step not in value:
                near = suggest(step, value) if isinstance(value, dict) else ""
                raise BadVar(f"vars.{name} ({self.defined[name].place}) has no {quote(step)}{near}")
            value = value[step]
        if name not in self.used:
            self.used.append(name)
        self._open.append(name)
        try:
            return self._filled_in(value, 0)
        finally:
            self._open.pop()

    def _filled_in(self, value: Any, nesting: int) -> Any:
        self._filled += 64 + (len(value) if isinstance(value, str) else 0)
        if self._filled > MAX_FILLED:
            raise BadVar("vars add at most 4 MiB to a graph")
        if nesting > MAX_NESTING:
            raise BadVar(f"a var's lists and tables go at most {MAX_NESTING} deep")
        if value == HIDDEN:  # Or a restored box would send its backlog under that name.
            name = self._open[-1]
            raise BadVar(f"vars.{name} ({self.defined[name].place}) is {HIDDEN}, as a backup leaves it. Put it back")
        if isinstance(value, list):
            return [self._filled_in(item, nesting + 1) for item in value]
        if isinstance(value, dict):
            return {key: self._filled_in(item, nesting + 1) for key, item in value.items()}
        if isinstance(value, date | time):
            return value.isoformat()
        return self.fill(value, ()) if isinstance(value, str) else value


def _whole(value: Any, at: KeyPath, landing: Landing) -> Any:
    if isinstance(value, list):
        return [_whole(item, at, landing) for item in value]
    if isinstance(value, dict):
        return {key: _whole(item, (*at, key), landing) for key, item in value.items()}
    if isinstance(value, str) or takes_only_text(at):
        return Filled(landing.alone(_spell("", value)), "")
    return value


def _spell(name: str, value: Any) -> str:
    if isinstance(value, list | dict):
        kind = "list" if isinstance(value, list) else "table"
        raise BadVar(f'vars.{name} is a {kind}, so it cannot be part of a text. It can stand alone: "{{vars.{name}}}"')
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_part(table: Any) -> bool:
    return isinstance(table, dict) and any(fold(key) in ("driver", "type") for key in table)
