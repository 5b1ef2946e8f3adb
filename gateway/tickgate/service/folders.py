"""Names within a state folder, and writing a small file there."""

import os
from contextlib import suppress
from pathlib import Path

SIMULATED_FOLDER = "simulated"
RENAMES_FILE = "renames.json"


def write_if_changed(copy: Path, content: bytes, mode: int = 0o600) -> None:
    """A power cut leaves the old copy or the new. It is private by default, since a url may hold a password."""
    with suppress(OSError):
        if copy.read_bytes() == content:
            return
    draft = copy.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file)
    draft.replace(copy)
    folder = os.open(copy.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
