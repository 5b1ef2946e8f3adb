"""The texts of a graph's files, as one reading of it found them. They can later stand in for those files."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

LISTING = "files:"  # Begins the key of what a folder held.

_texts: ContextVar[dict[str, str]] = ContextVar("texts")
_twin_of: ContextVar[Callable[[Path], Path | None] | None] = ContextVar("twin_of", default=None)


@contextmanager
def remembering(
    texts: dict[str, str], twin_of: Callable[[Path], Path | None] | None = None
) -> Iterator[dict[str, str]]:
    """In the block, `texts` stands in for the files that it has, by absolute path, and gains those that are read.

    `twin_of` gives the file that is read in another's place, or the folder that is listed along with another.
    """
    tokens = _texts.set(texts), _twin_of.set(twin_of)
    try:
        yield texts
    finally:
        _texts.reset(tokens[0])
        _twin_of.reset(tokens[1])


def remembered_text(path: Path) -> str | None:
    return _texts.get({}).get(os.path.abspath(path))  # noqa: PTH100 (pathlib's keeps "..")


def recall(path: Path, read: Callable[[Path], str]) -> str:
    if (text := remembered_text(path)) is None:
        text = _texts.get({})[os.path.abspath(path)] = read(_twin(path) or path)  # noqa: PTH100
    return text


def list_files(folder: Path, pattern: str) -> list[str] | None:
    """The names that match, in order, or None if there is no such folder. Raises OSError."""
    texts, key = _texts.get({}), f"{LISTING}{os.path.abspath(folder / pattern)}"  # noqa: PTH100
    if key not in texts:
        folders = [each for each in (folder, _twin(folder)) if each and each.exists()]
        names = {file.name for each in folders for file in each.iterdir() if file.match(pattern)}
        texts[key] = "/".join(sorted(name for name in names if not name.startswith("."))) if folders else "/"
    return None if texts[key] == "/" else [name for name in texts[key].split("/") if name]


def _twin(path: Path) -> Path | None:
    return twin_of(path) if (twin_of := _twin_of.get()) else None
