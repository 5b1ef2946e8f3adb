"""The store, seen from the event loop: its calls run on one thread, and its faults never stop the gateway."""

import asyncio
import sqlite3
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tickgate.core import Clock
from tickgate.kit.blocking import Worker
from tickgate.observability.health import Health
from tickgate.observability.logging import get_logger
from tickgate.spool.store import LaneKey, NewerFormat, Store, Usage

T = TypeVar("T")

_TIMEOUT_S = 60.0
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class DiskFault(Exception):
    """The call changed nothing. The disk's health says why."""


class Disk:
    def __init__(self, path: Path | None, worker: Worker, clock: Clock) -> None:
        self.path = path
        self.health = Health("disk", str(path), clock)
        self.turn = asyncio.Lock()  # Held from deciding what to write until the books show it.
        self._worker = worker
        self._store: Store | None = None

    def usage(self) -> dict[LaneKey, Usage]:
        return self._store.usage if self._store else {}

    async def transact(self, work: Callable[[Store], T]) -> T:
        try:
            result = await self._worker.call(lambda: self._transact(work), _TIMEOUT_S)
        except NewerFormat as error:
            self.health.down(f"left untouched: {error}. Upgrade tickgate; until then records wait only in memory.")
            raise DiskFault from error
        except (sqlite3.Error, OSError, zlib.error) as error:
            self.health.down(f"{error}. Records wait in memory; check the free space and the folder's permissions.")
            raise DiskFault from error
        if self.health.state == "down":
            self.health.up()
        return result

    async def close(self) -> None:
        if self._store is not None and self.health.state != "down":
            await self._worker.call(self._store.close, _TIMEOUT_S)
        self._worker.close()

    def _transact(self, work: Callable[[Store], T]) -> T:
        try:
            return self._attempt(work)
        except (sqlite3.DatabaseError, zlib.error) as error:
            damaged = isinstance(error, zlib.error) or getattr(error, "sqlite_errorname", "").startswith(_DAMAGE)
            if self.path is None or not damaged:
                raise
            self._set_aside(self.path)
            return self._attempt(work)

    def _attempt(self, work: Callable[[Store], T]) -> T:
        store = self._store = self._store or Store(self.path)
        with store.transaction():
            return work(store)

    def _set_aside(self, path: Path) -> None:
        if self._store is not None:
            self._store.close()
            self._store = None
        aside = path.with_name(f"damaged-{time.time_ns()}-{path.name}")
        for suffix in ("", "-wal"):
            if Path(f"{path}{suffix}").exists():
                Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
        get_logger().error("disk.damaged", f"{path} was damaged, and is set aside as {aside.name}")
