"""`bdSeq`, the number that pairs a node's death with its birth.

It outlasts a restart. After a power cut, the broker may publish the old run's will when the new run is already born,
and with the same number the host would take the new run for dead.
"""

import os
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from tickgate.kit.blocking import Hung, Worker
from tickgate.uplinks.sparkplug.messages import SEQUENCE_LENGTH

_DISK_TIMEOUT_S = 3.0


class BdSeq:
    def __init__(self, folder: Path | None, identity: str) -> None:
        """`identity` is the node's, so that a renamed sink goes on counting."""
        self._file = folder and folder / f"sparkplug-{zlib.crc32(identity.encode()):08x}.bdseq"
        self._last: int | None = None

    async def next(self) -> int:
        if self._last is None:
            self._last = await self._on_disk(lambda file: int(file.read_text()))
        return 0 if self._last is None else (self._last + 1) % SEQUENCE_LENGTH

    async def use(self, number: int) -> None:
        """The broker holds a will with that number."""
        self._last = number
        await self._on_disk(lambda file: _write(file, number))

    async def _on_disk(self, work: Callable[[Path], int | None]) -> int | None:
        """A failing disk is reported elsewhere, and must not stop delivery. So this has a thread of its own."""
        if (file := self._file) is None:
            return None
        with closing(Worker("bdSeq")) as worker, suppress(OSError, ValueError):
            try:
                return await worker.call(lambda: work(file), _DISK_TIMEOUT_S)
            except Hung:
                self._file = None  # Or each connection would leave another thread behind.
        return None


def _write(file: Path, number: int) -> None:
    """In place and always as long, so that a power cut leaves one number or the other."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_SYNC, 0o644), "w") as stream:
        stream.write(f"{number:3}\n")
        stream.truncate()
