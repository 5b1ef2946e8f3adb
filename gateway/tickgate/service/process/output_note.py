"""The note that tells `tickgate safe` which outputs a gateway has. It is written before any is touched.

It has each output's table and driver file as they ran, and nothing else. So no edit, missing secret or broken node can
keep an output from being made safe. It is deleted once all are safe.
"""

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tickgate.config.plan import OutputPlan
from tickgate.config.toml.problems import quote
from tickgate.kit.blocking import Hung, Worker
from tickgate.observability.health import Problem
from tickgate.observability.logging import get_logger
from tickgate.service.folders import write_if_changed

_WRITE_S = 1.0  # All that a frozen disk may delay the outputs by.
_RETRY_S = 10.0

Entry = dict[str, Any]  # An output's `name`, and what its plan has as `origin`.


def read_note(file: Path) -> list[Entry]:
    """Raises OSError or ValueError."""
    entries = json.loads(file.read_bytes())
    if not isinstance(entries, list) or not all(isinstance(each, dict) and "name" in each for each in entries):
        raise ValueError("it is damaged")
    return entries


def write_note(file: Path, entries: list[Entry]) -> None:
    if entries:
        write_if_changed(file, json.dumps(entries, default=str).encode())
    else:
        file.unlink(missing_ok=True)


class OutputNote:
    def __init__(self, file: Path) -> None:
        self._file, self._worker = file, Worker("the disk")
        self._entries: list[Entry] = []
        self._error = ""
        self._failed_at = 0.0
        self._retrying: asyncio.Task[None] | None = None

    def warn_of_leftovers(self, outputs: Iterable[OutputPlan]) -> None:
        """Of those that an earlier run left, and that this one will not set."""
        with suppress(OSError, ValueError):
            left = {str(entry["name"]) for entry in read_note(self._file)}
            for name in sorted(left - {output.name for output in outputs}):
                cause = "the last run did not leave it safe, and this graph does not have it. Check it by hand."
                get_logger().error("output.unsafe", f"output {quote(name)}: {cause}", output=name)

    async def keep(self, outputs: Iterable[OutputPlan]) -> None:
        """Of several on one terminal, the first counts."""
        entries: dict[object, Entry] = {}
        for output in outputs:
            entries.setdefault(output.terminal, {"name": output.name, **output.origin})
        self._entries = list(entries.values())
        await self._write()
        if self._error and (self._retrying is None or self._retrying.done()):
            self._retrying = asyncio.create_task(self._retry())

    def close(self) -> None:
        if self._retrying:
            self._retrying.cancel()
        self._worker.close()

    def problems(self) -> Iterator[Problem]:
        if self._error:
            cause = f"a crash would leave its outputs as they are, since {self._file} cannot be written: {self._error}"
            yield Problem("graph", "", f"{cause}. Check that the disk has room, and is not read-only.", self._failed_at)

    async def _write(self) -> None:
        try:
            await self._worker.call(lambda: write_note(self._file, self._entries), _WRITE_S)
        except OSError as error:
            if not self._error:
                self._failed_at = asyncio.get_running_loop().time()
            self._error = "the disk does not answer" if isinstance(error, Hung) else str(error.strerror)
        else:
            self._error = ""

    async def _retry(self) -> None:
        while self._error:
            await asyncio.sleep(_RETRY_S)
            await self._write()
