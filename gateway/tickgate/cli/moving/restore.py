"""Putting a backup in place, whole or not at all.

Everything is unpacked and checked beside its place, and then only renamed. The graph file comes last, and no gateway
starts without it. A file that is already as the archive has it is left alone, so a restore that was cut off can be run
again.
"""

import os
import pwd
import re
import shlex
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tickgate.cli.moving.archive import GRAPH, STATE, STATE_FILES, Archive, Manifest, digest_of
from tickgate.cli.moving.backup import scratch_folder
from tickgate.cli.moving.places import Refused, sync
from tickgate.config.edit.starter import starter_graph
from tickgate.delivery.store import STORE_FILE
from tickgate.delivery.store.database import FORMAT_VERSION as STORE_VERSION
from tickgate.delivery.store.database import NewerFormat, Store
from tickgate.service.process import installed
from tickgate.service.process.graph_keeper import COPY_FILE, last_graph
from tickgate.service.process.state_folder import StateInUse, locked
from tickgate.uplinks.history.database import FORMAT_VERSION as HISTORY_VERSION
from tickgate.uplinks.history.database import HISTORY_FILE

STARTERS_FOLDER = "before-restore"  # In the state folder.

_SPARE_BYTES = 4_000_000
_VERSION_AT = slice(60, 64)  # In a SQLite file.


class Restoration:
    def __init__(self, archive: Archive, graph: Path, folder: Path) -> None:
        self._archive, self._manifest = archive, archive.manifest
        self._graph, self._folder = graph, folder
        self._places = {name: self._place_of(name) for name in self._manifest.files}
        self._undo = ExitStack()
        self._state_owner, self._graph_owner = _owners(graph, folder)

    def carry_out(self) -> None:
        if len(set(self._places.values())) < len(self._places):
            raise Refused(f"it has another file called {self._graph.name}. Give the graph another name.")
        with ExitStack() as holding, self._undo:
            self._make_folder(self._folder, 0o750, self._state_owner)
            try:
                holding.enter_context(locked(self._folder))
            except StateInUse:
                fix = "Stop it first (the service: sudo systemctl stop tickgate)."
                raise Refused(f"a gateway is running in {self._folder}. {fix}") from None
            self._make_folder(self._graph.parent, 0o755, self._graph_owner)
            missing, starters = self._survey()
            with scratch_folder(self._graph.parent) as beside, scratch_folder(self._folder) as within:
                drafts = {
                    name: (within if name.startswith(STATE) else beside) / str(number)
                    for number, name in enumerate(self._places)
                }
                self._check_room()
                self._archive.unpack(drafts.__getitem__)
                _check_formats(drafts)
                with self._undo:  # Before the scratch folders go.
                    self._put_in_place({name: drafts[name] for name in missing}, starters, beside)
                    self._undo.pop_all()

    def _place_of(self, name: str) -> Path:
        if name.startswith(STATE):
            return self._folder / name.removeprefix(STATE)
        return self._graph if name == GRAPH + self._manifest.graph else self._graph.parent / name.removeprefix(GRAPH)

    def _survey(self) -> tuple[list[str], list[Path]]:
        """The members that are not in place yet, and the files of a new installation that make way for them."""
        for name, place in self._places.items():
            inside = place.parents[: name.count("/") - 1]
            if any(each.resolve() == self._folder.resolve() for each in inside):
                raise Refused(f"{place} would be in the state folder. Give a --state-dir away from the graph.")
            if link := next((each for each in (place, *inside) if each.is_symlink()), None):
                raise Refused(f"{link} is a link, so the backup would be written elsewhere. Move it away.")
        same = {place for name, place in self._places.items() if _holds(place, self._manifest.files[name])}
        stored = [self._folder / (name + end) for name in STATE_FILES for end in ("", "-wal", "-journal")]
        ours = dict.fromkeys([self._graph, *self._places.values(), *stored, self._folder / COPY_FILE])
        in_the_way = [place for place in ours if place not in same and os.path.lexists(place)]
        starters = [*self._starters_among(in_the_way)]
        if kept := [str(place) for place in in_the_way if place not in starters]:
            listed = ", ".join(kept[:4]) + (f" and {len(kept) - 4} more" if kept[4:] else "")
            fix = "Move those away, or name other places with -g and --state-dir."
            raise Refused(f"it would overwrite {listed}. {fix}")
        missing = [name for name, place in self._places.items() if place not in same]
        return sorted(missing, key=lambda name: self._places[name] == self._graph), starters

    def _starters_among(self, files: list[Path]) -> Iterator[Path]:
        """Installing the service starts it, on a graph that reads only the machine itself."""
        if self._graph in files and self._graph.is_file() and _is_starter(self._graph.read_text(errors="replace")):
            yield self._graph
        if _is_starter(last_graph(self._folder)[1]) and not _holds_anything(self._folder / STORE_FILE):
            stored = [file for file in files if file.parent == self._folder and file != self._graph]
            yield from sorted(stored, key=lambda file: file.name == COPY_FILE)  # It tells whose the others are.

    def _check_room(self) -> None:
        parts = {GRAPH: self._graph.parent, STATE: self._folder}
        for place in parts.values():
            on_it = [part for part, each in parts.items() if each.stat().st_dev == place.stat().st_dev]
            needed = sum(map(self._manifest.bytes_under, on_it)) + _SPARE_BYTES
            if (free := shutil.disk_usage(place).free) < needed:
                cause = f"it needs {needed / 1e6:,.0f} MB, and {place} has {free / 1e6:,.0f} MB free"
                raise Refused(f"it is too large: {cause}. Free some space, or use a larger card.")

    def _put_in_place(self, drafts: dict[str, Path], starters: list[Path], bin_folder: Path) -> None:
        for file in filter(Path.exists, starters):
            if file == self._graph:
                self._move(file, bin_folder / "starter")
            else:
                self._make_folder(self._folder / STARTERS_FOLDER, 0o750, self._state_owner)
                self._move(file, self._folder / STARTERS_FOLDER / file.name)
        for name, draft in drafts.items():
            place, is_secret = self._places[name], name in self._manifest.secrets
            owner = self._state_owner if name.startswith(STATE) else self._graph_owner
            # The service gets only this folder's files from systemd, and must read any other secret itself.
            is_private = place.parent == self._graph.parent / installed.SECRETS_FOLDER
            is_private |= is_secret and self._graph_owner != (0, _service_group())
            self._make_folder(place.parent, 0o700 if place.parent.name == installed.SECRETS_FOLDER else 0o750, owner)
            draft.chmod(0o600 if is_private else 0o640)
            if owner:
                os.chown(draft, *owner)
            self._move(draft, place)

    def _move(self, file: Path, place: Path) -> None:
        file.rename(place)
        self._undo.callback(place.rename, file)
        sync(place.parent)

    def _make_folder(self, folder: Path, mode: int, owner: tuple[int, int] | None) -> None:
        if not folder.is_dir():
            self._make_folder(folder.parent, 0o755, None)
            folder.mkdir()
            self._undo.callback(shutil.rmtree, folder, ignore_errors=True)
            folder.chmod(mode)
            sync(folder.parent)
        elif folder != self._folder:
            return
        if owner:
            os.chown(folder, *owner)


def _owners(graph: Path, folder: Path) -> tuple[tuple[int, int] | None, tuple[int, int] | None]:
    """Of the state, and of the graph's files. Only root can choose."""
    if os.geteuid():
        return None, None
    state, files = _owner_near(folder), _owner_near(graph.parent)
    with suppress(KeyError):
        user = pwd.getpwnam(installed.USER)
        if folder.resolve().is_relative_to(installed.STATE_FOLDER.resolve()):
            state = user.pw_uid, user.pw_gid
        if graph.resolve() == installed.GRAPH_FILE.resolve():
            files = 0, user.pw_gid
    return state, files


def _service_group() -> int | None:
    with suppress(KeyError):
        return pwd.getpwnam(installed.USER).pw_gid
    return None


def _owner_near(folder: Path) -> tuple[int, int]:
    facts = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists()).stat()
    return facts.st_uid, facts.st_gid


def _holds(file: Path, facts: dict[str, object]) -> bool:
    return file.is_file() and file.stat().st_size == facts["size"] and digest_of(file) == facts["sha256"]


def _is_starter(text: str) -> bool:
    def on_any_machine(graph: str) -> str:
        return re.sub(r'(?m)^memory = "\d+MB"$', "", graph)

    return on_any_machine(text) == on_any_machine(starter_graph())


def _holds_anything(file: Path) -> bool:
    """That of another graph, which ran before the starter did."""
    try:
        with closing(Store(file if file.exists() else None)) as store:
            return bool(store.read_states()) or any(sink != "local_history" for sink, _ in store.usage)
    except (sqlite3.Error, NewerFormat):
        return True


def _check_formats(drafts: dict[str, Path]) -> None:
    for name, newest in ((STORE_FILE, STORE_VERSION), (HISTORY_FILE, HISTORY_VERSION)):
        if draft := drafts.get(STATE + name):
            with draft.open("rb") as file:
                header = file.read(_VERSION_AT.stop)
            if header.startswith(b"SQLite") and (version := int.from_bytes(header[_VERSION_AT])) > newest:
                raise Refused(f"its {name} has format {version}, and this release reads up to {newest}. Upgrade first.")


def next_steps(manifest: Manifest, graph: Path, state_dir: Path | None) -> list[str]:
    steps = [str(each) for each in manifest.to_do]
    is_the_services = graph.resolve() == installed.GRAPH_FILE.resolve()
    sudo, option = ("sudo ", "") if is_the_services else ("", f" -g {graph}")
    if manifest.named_by_host and manifest.gateway != (host := os.uname().nodename):
        cause = f'The gateway was called "{manifest.gateway}" after its machine, and would now be "{host}"'
        fix = f"{sudo}tickgate set{option} gateway.name={shlex.quote(manifest.gateway)}"
        steps.append(f"{cause}. To keep its topics, windows and Home Assistant entities, run: {fix}")
    if time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()) < manifest.made:
        steps.append(f"This machine's clock is behind: the backup was made at {manifest.made}. Check `timedatectl`.")
    steps.append(
        "See that the old gateway is stopped for good. What it sent after the backup is sent again, with the same "
        "record ids. New readings get ids of their own."
    )
    flags = " --simulate" * manifest.simulated + (f" --state-dir {state_dir}" if state_dir else "")
    start = "sudo tickgate service install" if is_the_services else f"tickgate run {graph}{flags}"
    # It is not checked here, since that would run the archive's own Python files.
    return [*steps, f"Check the graph: {sudo}tickgate check {graph}", f"Start it: {start}"]
