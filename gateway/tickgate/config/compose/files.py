"""The files of a graph: its own, those that it includes, and vars.toml."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tickgate.config.compose.variables import BadVar, Definition, Vars
from tickgate.config.toml.documents import parse_toml, read_text
from tickgate.config.toml.locate import KeyPath, LineFinder, fold
from tickgate.config.toml.problems import InvalidGraph, Problems, quote
from tickgate.config.toml.tables import Reader
from tickgate.kit._texts import list_files, remembered_text

VARS_FILE = "vars.toml"
MAX_FILES = 200
MAX_DEPTH = 8
MAX_BYTES = 2**20  # Of all together.

_TOO_LONG = "a graph's files have at most 1 MiB in all"


class File:
    def __init__(self, path: Path, text: str, depth: int = 0) -> None:
        """Raises InvalidGraph if it is not TOML. Any other mistake goes in `problems`."""
        self.path, self.depth = path, depth
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.lines, self.problems = LineFinder(self.text), Problems(str(path), self.text)
        self.written = parse_toml(self.text, path)
        self.document = Reader(self.problems, path.parent).table(self.written, ())

    def place(self, at: KeyPath) -> str:
        return f"{self.path}:{self.lines.find(at)}"


class Files:
    """Raises InvalidGraph if one is not TOML. One that is missing is only a problem of the file that names it."""

    def __init__(self, text: str, path: Path) -> None:
        self.graph = File(path, text)
        self.vars = Vars(path.with_name(VARS_FILE))
        self.vars_file: File | None = None
        self.tables: list[File] = []  # In the order of their tables: what a file includes comes before its own.
        self._seen = {os.path.realpath(path), os.path.realpath(self.vars.file)}
        self._bytes = len(text.encode())
        if path.name != VARS_FILE and _has_vars_file(path.parent):
            self.vars_file = File(self.vars.file, self._read(self.vars.file), -1)
            self._define(self.vars_file)
        self._take(self.graph, [])

    def __iter__(self) -> Iterator[File]:
        yield self.graph
        yield from [self.vars_file] if self.vars_file else []
        yield from self.tables[:-1]

    def raise_errors(self) -> None:
        errors = []
        for file in self:
            try:
                file.problems.raise_errors()
            except InvalidGraph as found:
                errors.append(str(found))
        if errors:
            raise InvalidGraph("\n".join(errors))

    def _take(self, file: File, within: Sequence[File]) -> None:
        self._define(file)
        chain, given = [*within, file], file.document.get("include", [])
        for at, entry in enumerate(given if isinstance(given, list) else [given]):
            try:
                for path in self._named(file, entry, ("include", at)):
                    if included := self._open(path, chain):
                        self._take(included, chain)
            except (BadVar, _BadInclude) as fault:
                file.problems.error(("include", at), str(fault))
        self.tables.append(file)

    def _named(self, file: File, entry: Any, at: KeyPath) -> Iterator[Path]:
        names = self.vars.fill(entry, ("include",)) if isinstance(entry, str) else entry
        for name in names if isinstance(names, list) else [names]:
            if not isinstance(name, str) or not name.strip() or not name.isprintable():
                raise _BadInclude('expected the names of files, as in include = ["common.toml", "parts/*.toml"]')
            if "\\" in name:
                raise _BadInclude(f"{quote(name)}: write / between folders")
            path = file.path.parent / name.strip()
            if glob.has_magic(str(Path(name).parent)) or "**" in name:
                raise _BadInclude(f'{quote(name)}: only the file\'s own name may have a wildcard, as in "parts/*.toml"')
            if not glob.has_magic(path.name):
                if os.path.realpath(path) == os.path.realpath(self.vars.file):
                    raise _BadInclude(f"{VARS_FILE} is read without being included. Take it out of the list")
                yield path
                continue
            try:
                found = list_files(path.parent, path.name)
            except OSError as error:
                raise _BadInclude(f"{path.parent}: cannot list it: {error.strerror}") from None
            if found is None:
                file.problems.warn(at, f"there is no folder {path.parent}, so nothing is included from it")
            matches = [path.with_name(each) for each in found or ()]
            yield from (each for each in matches if os.path.realpath(each) not in self._seen)

    def _open(self, path: Path, chain: Sequence[File]) -> File | None:
        """None if another file has included it already."""
        real = os.path.realpath(path)
        if real in (os.path.realpath(file.path) for file in chain):
            circle = " includes ".join([*(file.path.name for file in chain), path.name])
            raise _BadInclude(f"a file cannot include itself: {circle}")
        if real in self._seen:
            return None
        if len(chain) > MAX_DEPTH:
            raise _BadInclude(f"includes go at most {MAX_DEPTH} deep")
        if len(self._seen) - 2 >= MAX_FILES:
            raise _BadInclude(f"a graph includes at most {MAX_FILES} files")
        self._seen.add(real)
        try:
            text = self._read(path)
        except InvalidGraph as error:
            raise _BadInclude(str(error)) from None
        return File(path, text, len(chain))

    def _read(self, path: Path) -> str:
        if remembered_text(path) is None and os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            raise InvalidGraph(f'{path}: it is not a plain file. For the files of a folder, write "{path.name}/*.toml"')
        if self._bytes <= MAX_BYTES:
            text = read_text(path, MAX_BYTES, _TOO_LONG)
            self._bytes += len(text.encode())
        if self._bytes > MAX_BYTES:
            raise InvalidGraph(f"{path}: {_TOO_LONG}")
        return text

    def _define(self, file: File) -> None:
        table = file.document.get("vars", {})
        if not isinstance(table, dict):
            file.problems.error(("vars",), "expected a table, as in [vars]")
            return
        given: dict[KeyPath, Any] = {("vars", name): value for name, value in table.items()}
        if file.depth < 0:  # vars.toml needs no heading.
            given |= {(name,): value for name, value in file.written.items() if fold(name) != "vars"}
        for at, value in given.items():
            try:
                self.vars.define(str(at[-1]), Definition(value, file.depth, file.problems, at, file.place))
            except BadVar as fault:
                file.problems.error(at, str(fault))


class _BadInclude(Exception):
    pass


def _has_vars_file(folder: Path) -> bool:
    try:
        return bool(list_files(folder, VARS_FILE))
    except OSError:
        return True  # Reading it will give the cause.
