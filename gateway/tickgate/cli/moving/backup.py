"""Making a backup. Its archive gets its name only once it is whole and on the disk."""

import fcntl
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tickgate import __version__
from tickgate.cli.moving.archive import GRAPH, STATE, STATE_FILES, Manifest, create, write_archive
from tickgate.cli.moving.graph_files import GraphFiles
from tickgate.cli.moving.places import Places, Refused, sync
from tickgate.cli.moving.state_copy import copy_state
from tickgate.service.folders import SIMULATED_FOLDER
from tickgate.uplinks.history.database import FREE_FLOOR_BYTES

_SCRATCH = ".tickgate-unfinished-"
_IN_MEMORY_BYTES = 4_000_000


def make_backup(places: Places, target: Path | None, with_secrets: bool) -> tuple[Path, Manifest]:
    """`target` is the archive, or a folder for it."""
    with places.graph.open("rb") as graph:
        fcntl.flock(graph, fcntl.LOCK_SH)  # A rename waits, or the graph and the state could differ.
        return _make_backup(places, target, with_secrets)


def _make_backup(places: Places, target: Path | None, with_secrets: bool) -> tuple[Path, Manifest]:
    needed = GraphFiles(places.graph, with_secrets)
    if target is None or target.is_dir():
        gateway = re.sub(r"[^\w-]+", "-", needed.gateway)
        target = (target or Path()) / f"tickgate-{gateway}-{time.strftime('%Y%m%d-%H%M%S')}.tar.gz"
    _refuse_if_taken(target)
    is_simulated = places.folder.name == SIMULATED_FOLDER
    made = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    manifest = Manifest(places.graph.name, needed.gateway, needed.is_named_by_host, made, __version__, is_simulated)
    with scratch_folder(target.parent) as scratch:
        _check_room(places.folder, target.parent, [*needed.files.values()])
        members = {}
        for number, (name, content) in enumerate(needed.files.items()):
            copy = members[GRAPH + name] = scratch / str(number)
            if isinstance(content, Path):
                shutil.copyfile(content, copy)
            else:
                copy.write_bytes(content)
        manifest.secrets = [GRAPH + name for name in needed.secrets]
        manifest.to_do = [*needed.to_do, *copy_state(places.folder, copies := scratch / "state")]
        members |= {STATE + name: copies / name for name in STATE_FILES if (copies / name).exists()}
        with create(draft := scratch / "archive") as file:
            write_archive(file, manifest, members)
        if os.geteuid() == 0 and os.environ.get("SUDO_UID", "").isdigit():  # Or its maker could not copy it away.
            with suppress(OSError):  # A USB stick may have no owners.
                os.chown(draft, int(os.environ["SUDO_UID"]), -1)
        _refuse_if_taken(target)
        draft.rename(target)
        sync(target.parent)
    return target, manifest


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Only we can enter it. One that a killed command left has no lock, and is cleared away."""
    for left in parent.glob(f"{_SCRATCH}*"):
        with suppress(OSError), _locked(left):
            shutil.rmtree(left)
    try:
        scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=parent))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(parent)) from None
    try:
        with _locked(scratch):
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _refuse_if_taken(target: Path) -> None:
    if os.path.lexists(target):
        raise Refused(f"{target} exists already. Give another name, or only a folder.")


def _check_room(folder: Path, place: Path, others: list[Path | bytes]) -> None:
    """For the copies, and then the archive. On the gateway's own disk, it must not crowd out the spool."""
    files = [*(each for name in STATE_FILES for each in folder.glob(f"{name}*")), *others]
    needed = 2 * sum(len(each) if isinstance(each, bytes) else each.stat().st_size for each in files) + _IN_MEMORY_BYTES
    if folder.is_dir() and folder.stat().st_dev == place.stat().st_dev:
        needed += FREE_FLOOR_BYTES
    if (free := shutil.disk_usage(place).free) < needed:
        cause = f"{place.absolute()} has {free / 1e6:,.0f} MB free, and the backup needs {needed / 1e6:,.0f} MB there"
        raise Refused(f"{cause}. Name a folder on another disk.")
