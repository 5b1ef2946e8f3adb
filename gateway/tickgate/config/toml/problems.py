"""What is wrong with a graph file, gathered so that all of it is reported at once."""

import json
from collections.abc import Iterable
from pathlib import Path

from tickgate.config.toml.locate import KeyPath, LineFinder, fold

MAX_REPORTED = 200
_MAX_URL_CHARACTERS = 4000
_MAX_COMPARISONS = 30_000  # Seeking a near match among thousands of names is slow, so only the first errors get one.

_Entries = dict[tuple[KeyPath, KeyPath, str], KeyPath]


class InvalidGraph(Exception):
    """Its text has a line for each error."""


class Problems:
    def __init__(self, file_name: str, text: str) -> None:
        self.count = 0
        self.written_as: dict[KeyPath, KeyPath] = {}  # The table of each part that shares one with others.
        self.homes: dict[KeyPath, tuple[Path, LineFinder]] = {}  # The file of each table and key, if there are several.
        self.notes: dict[KeyPath, dict[str, str]] = {}  # By folded key: the vars in it, and where each is set.
        self.earlier: list[str] = []  # Warnings from joining the files.
        self._comparisons = self._unreported = 0
        self._file_name = file_name
        self._lines = LineFinder(text)
        self._errors: _Entries = {}
        self._warnings: _Entries = {}

    def error(self, path: KeyPath, message: str, at: KeyPath | None = None) -> None:
        """`at` is the key whose line to give, if that is not `path`."""
        self.count += 1
        self._unreported += not self._note(self._errors, path, at or path, message)

    def unknown(self, path: KeyPath, what: str, name: str, known: Iterable[str], at: KeyPath | None = None) -> None:
        choices = list(known) if self.count < MAX_REPORTED and self._comparisons < _MAX_COMPARISONS else []
        self._comparisons += len(choices)
        hint = suggest(name, choices)
        self.error(path, f"unknown {what} {quote(name)}{hint}", at)

    def warn(self, path: KeyPath, message: str) -> None:
        self._note(self._warnings, path, path, f"warning: {message}")

    def warnings(self) -> list[str]:
        return self.earlier + self._render(self._warnings)

    def as_warnings(self, ending: str) -> list[str]:
        """The errors."""
        errors = self._errors.items()
        return self._render({(table, at, f"warning: {text}{ending}"): path for (table, at, text), path in errors})

    def home_of(self, path: KeyPath) -> tuple[Path, LineFinder] | None:
        """None in a graph of one file."""
        places = path[:2], tuple(fold(str(key)) for key in path[:2]), path[:1]
        return next((self.homes[place] for place in places if place in self.homes), None)

    def raise_errors(self) -> None:
        if self.count:
            more = [f"{self._file_name}: and {self._unreported} more"] if self._unreported else []
            raise InvalidGraph("\n".join(self._render(self._errors) + more))

    def _note(self, entries: _Entries, path: KeyPath, at: KeyPath, message: str) -> bool:
        """False if there is no room. What is wrong with several parts of one table is told once, of the table."""
        table, at = ((*self.written_as.get(each[:2], each[:2]), *each[2:]) for each in (path, at))
        if (entry := (table, at, message)) in entries:
            entries[entry] = path if entries[entry] == path else table
        elif len(entries) < MAX_REPORTED:
            entries[entry] = path
        return entry in entries

    def _render(self, entries: _Entries) -> list[str]:
        placed = sorted(
            (*self._place(at), _dotted(path), _printable(text + self._vars_in(at)))
            for (_, at, text), path in entries.items()
        )
        return [f"{file}:{line}: {f'{path}: ' if path else ''}{message}" for file, line, path, message in placed]

    def _place(self, at: KeyPath) -> tuple[str, int]:
        file, lines = self.home_of(at) or (self._file_name, self._lines)
        return str(file), lines.find(at)

    def _vars_in(self, at: KeyPath) -> str:
        keys = tuple(fold(key) for key in at if isinstance(key, str))
        used = next((self.notes[keys[:end]] for end in range(len(keys), 0, -1) if keys[:end] in self.notes), {})
        return "".join(f" (vars.{name} is set at {place})" for name, place in used.items())


def quote(value: object) -> str:
    """Short, on one line, and safe for a terminal, with a URL's secrets hidden."""
    if isinstance(value, str) and ("/" in value or "@" in value):
        from tickgate.config.toml.redact import hide_urls

        value = hide_urls(value[:_MAX_URL_CHARACTERS])
    text = json.dumps(value, ensure_ascii=not str(value).isprintable(), default=str)
    return text if len(text) <= 80 else f"{text[:77]}..."


def with_article(section: str) -> str:
    return f"an {section}" if section == "output" else f"a {section}"


def suggest(name: str, known: Iterable[str]) -> str:
    import difflib  # A valid graph never needs these.
    import unicodedata

    folded = {choice.lower(): choice for choice in known}
    if (plain := unicodedata.normalize("NFKC", name[:80]).lower()) != name.lower() and plain in folded:
        return f"; it has look-alike letters, so type {quote(folded[plain])} again"
    if near := difflib.get_close_matches(name.lower()[:80], folded, n=1):
        return f"; did you mean {quote(folded[near[0]])}?"
    return f"; there are: {', '.join(sorted(folded.values()))}" if 0 < len(folded) <= 40 else ""


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _dotted(path: KeyPath) -> str:
    keys = [key for key in path if isinstance(key, str)]
    return ".".join(key if key.replace("-", "_").isidentifier() and len(key) <= 80 else quote(key) for key in keys)
