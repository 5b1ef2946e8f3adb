"""Telling whether a table has changed, for a reload."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tickgate.config.catalogue import driver_file
from tickgate.config.toml.locate import fold
from tickgate.kit._texts import remembered_text


def fingerprint_of(table: Mapping[str, Any], folder: Path, *left_out: str) -> object:
    """Its keys, and the versions of the files that they bring in: a driver, a Python node, a recording or a secret."""
    replay = table.get("replay")
    if isinstance(replay, dict):
        replay = next((value for key, value in replay.items() if fold(key) == "file"), None)
    driver = driver_file(str(table.get("driver", "")))
    secrets = [value for key, value in table.items() if fold(key).endswith("_file")]
    names = driver, str(table.get("class", "")).rpartition(":")[0], replay, *secrets
    files = [folder / str(name) for name in names if name]
    return {key: value for key, value in table.items() if key not in left_out}, [*map(_version, files)]


def _version(file: Path) -> tuple[int, ...] | None:
    if (text := remembered_text(file)) is not None:  # It may be a copy's, and no longer the file's.
        return hash(text), len(text)
    with suppress(OSError, ValueError):
        facts = file.stat()
        return facts.st_mtime_ns, facts.st_size, facts.st_ino
    return None
