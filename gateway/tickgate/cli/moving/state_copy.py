"""Copying a state folder's files as they were at one instant, whether a gateway has them open or not."""

import os
import shutil
import sqlite3
import time
from base64 import b64decode
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from tickgate.cli.moving.archive import STATE_FILES
from tickgate.cli.moving.places import Refused
from tickgate.delivery.snapshot import Overlay, Run
from tickgate.delivery.store import STORE_FILE
from tickgate.delivery.store.database import SALVAGING, NewerFormat, Store
from tickgate.service.control.client import ControlError, NotRunning, ask
from tickgate.service.folders import RENAMES_FILE
from tickgate.uplinks.history.database import HISTORY_FILE

_PIECE_BYTES = 2**20
_RENEW_S = 5.0
_TRIES = 3
_HISTORY_STEP_PAGES = 256  # History cannot write during a step.


class _Changed(Exception):
    """A file changed under the copy."""


def copy_state(folder: Path, into: Path) -> list[str]:
    """Gives what the copy lacks, as sentences."""
    for _ in range(_TRIES):
        shutil.rmtree(into, ignore_errors=True)
        into.mkdir()
        try:
            with suppress(_Changed):
                return _copy_once(folder, into)
        except ControlError as error:
            raise Refused(str(error)) from None
        except NewerFormat as error:
            raise Refused(f"{folder / STORE_FILE}: {error}. Upgrade tickgate.") from None
    raise Refused(f"the files in {folder} keep changing, and no gateway answers there. Try again once it has started.")


def _copy_once(folder: Path, into: Path) -> list[str]:
    overlay, lacks = Overlay([], {}), []
    try:
        taken = ask(folder, "snapshot")
    except NotRunning:  # With no lock, which would keep a gateway from starting.
        _copy_still(folder, into, [name + end for name in STATE_FILES for end in ("", "-wal", "-journal")])
    else:
        _copy_frozen(folder, into, taken["token"])
        (into / f"{STORE_FILE}-wal").write_bytes(b64decode(taken["log"]))
        overlay, lacks = Overlay([Run(*run) for run in taken["runs"]], taken["states"]), taken["warnings"]
        lacks += _unless_damaged(folder, into, HISTORY_FILE, lambda: _copy_history(folder, into))
    lacks += _unless_damaged(folder, into, STORE_FILE, lambda: _settle_store(into / STORE_FILE, overlay))
    lacks += _unless_damaged(folder, into, HISTORY_FILE, lambda: _check(into / HISTORY_FILE))
    if any(folder.glob(f"{SALVAGING}*")):
        lacks.append("Records that were still being saved from a damaged file are left out.")
    return lacks


def _copy_frozen(folder: Path, into: Path, token: str) -> None:
    renewed_at = time.monotonic()

    def renew() -> None:
        nonlocal renewed_at
        if time.monotonic() - renewed_at > _RENEW_S:
            ask(folder, "snapshot", token=token)
            renewed_at = time.monotonic()

    try:
        _copy_still(folder, into, [STORE_FILE, RENAMES_FILE], renew)
    except BaseException:
        with suppress(ControlError):
            ask(folder, "snapshot", token=token, end=True)
        raise
    try:
        ask(folder, "snapshot", token=token, end=True)
    except ControlError:
        raise _Changed from None


def _copy_still(folder: Path, into: Path, names: list[str], meanwhile: Callable[[], None] = lambda: None) -> None:
    before = [_version(folder / name) for name in names]
    for name in (name for name, version in zip(names, before, strict=True) if version):
        with suppress(FileNotFoundError), (folder / name).open("rb") as source, (into / name).open("wb") as copy:
            while piece := source.read(_PIECE_BYTES):
                copy.write(piece)
                copy.flush()
                os.fdatasync(copy)  # A heap of unwritten pages would hold up the gateway's next commit.
                meanwhile()
    if before != [_version(folder / name) for name in names]:
        raise _Changed


def _version(file: Path) -> tuple[int, int, int] | None:
    try:
        facts = file.stat()
    except FileNotFoundError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


def _copy_history(folder: Path, into: Path) -> None:
    """In steps, between which history may write. A write starts the copy again, so after a few it is done in one."""
    steps = 0

    def count(_status: int, _left: int, pages: int) -> None:
        nonlocal steps
        if (steps := steps + 1) > _TRIES * (pages // _HISTORY_STEP_PAGES + 1):
            raise _Changed

    if (file := folder.absolute() / HISTORY_FILE).exists():
        with (
            closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as source,
            closing(sqlite3.connect(into / HISTORY_FILE)) as copy,
        ):
            try:
                source.backup(copy, pages=_HISTORY_STEP_PAGES, progress=count)
            except _Changed:
                source.backup(copy)


def _settle_store(file: Path, overlay: Overlay) -> None:
    """Closing it folds the log in."""
    if file.exists() or overlay.runs or overlay.states:
        with closing(Store(file)) as store, store.transaction():
            overlay.write(store)
        _check(file)


def _check(file: Path) -> None:
    """It also undoes a write that a power cut left half done."""
    if file.exists():
        with closing(sqlite3.connect(file)) as db:
            if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError


def _unless_damaged(folder: Path, into: Path, name: str, work: Callable[[], None]) -> list[str]:
    """A dying card is when a backup matters most, and a gateway saves what it can of a damaged file."""
    try:
        work()
    except sqlite3.DatabaseError as error:
        if not getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise Refused(f"cannot copy {folder / name}: {error}. Check the free space, and the card.") from None
        if not _version(into / name) or not (into / name).stat().st_size:
            shutil.copyfile(folder / name, into / name)
        return [f"{name} was damaged. The gateway saves what it can of it after a restore."]
    return []
