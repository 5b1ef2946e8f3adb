"""Writing a file so that a power cut, or a second writer, leaves it whole."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def write_atomically(path: Path, content: bytes, mode: int = 0o644) -> None:
    """A file that exists keeps its owner and mode, and a link stays a link."""
    write_all({path: content}, mode)


def write_all(contents: Mapping[Path, bytes], mode: int = 0o644, like: Path | None = None) -> None:
    """None is replaced until all are on the disk. A new file takes the owner and mode of `like`, if that exists."""
    drafts: dict[Path, Path] = {}
    try:
        for named, content in contents.items():
            path = named.resolve()
            descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
            drafts[Path(name)] = path
            with os.fdopen(descriptor, "wb") as file:
                if was := next((each.stat() for each in (path, like) if each and each.exists()), None):
                    os.fchown(descriptor, was.st_uid, was.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(was.st_mode) if was else mode)
                file.write(content)
                file.flush()
                os.fsync(descriptor)
        for draft, path in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
    for parent in {path.parent for path in drafts.values()}:
        folder = os.open(parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def held_for_writing(path: Path) -> Iterator[None]:
    """Another writer waits its turn, and then reads what this one wrote."""
    while True:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # Or it was replaced meanwhile.
                yield
                return
