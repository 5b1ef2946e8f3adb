"""The `history` sink."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tickgate.kit.blocking import Hung, Worker
from tickgate.kit.options import Duration, Size, option
from tickgate.kit.uplinks import Accepted, Outcome, TryAgain, Uplink, UplinkContext
from tickgate.observability.logging import get_logger
from tickgate.readings import Record
from tickgate.readings.record import format_time
from tickgate.uplinks.history.buffer import Buffer, Held, most_bytes
from tickgate.uplinks.history.database import HISTORY_FILE, Damaged, HistoryError, explained
from tickgate.uplinks.history.sharing import giving_way
from tickgate.uplinks.history.writer import Writer

if TYPE_CHECKING:
    from tickgate.uplinks.history.reader import Reader

T = TypeVar("T")

BUFFER_BYTES = 830_000
COMMIT_BYTES = 55_000  # What a write costs the card, beside its readings.

_FIRST_TURN_S, _SHORTEST_TURN_S, _LONGEST_TURN_S = 60.0, 300.0, 900.0
_BUDGET_BYTES_A_S = 18.5e6 / 86400
_REWRITES = 1.3  # Readings are written again as they age.

_WRITE_S, _AGE_S, _READ_S, _LAST_WRITE_S = 30.0, 120.0, 30.0, 15.0
_WORK_BYTES = 3_000_000  # SQLite's cache, and one series' rows while they are merged or read.


def write_every_s(packed_bytes_a_s: float) -> float:
    """As often as the card's budget allows, with readings that take so much room."""
    spare = _BUDGET_BYTES_A_S - _REWRITES * packed_bytes_a_s
    return max(_SHORTEST_TURN_S, COMMIT_BYTES / max(spare, COMMIT_BYTES / _LONGEST_TURN_S))


@dataclass
class History(Uplink):
    """Keeps readings on the gateway: recent ones whole, and older ones as statistics."""

    keep: Duration = option(
        365 * 86400.0, help="how long readings are kept, while it runs", min=3600, max=36525 * 86400
    )
    size: Size = option(256_000_000, help="the most for its file; old readings get coarser sooner", min=1_000_000)
    max_series: int = option(1000, help="the most fields that it takes, over all sources", min=1, max=100_000)

    uses_network = False

    def __post_init__(self) -> None:
        self._context: UplinkContext | None = None
        self._taken: list[Held] = []  # Out of the buffer, and not yet known to be written.
        self._tasks: list[asyncio.Task[None]] = []
        self._is_filling, self._is_doubted = asyncio.Event(), asyncio.Event()
        self._turn = asyncio.Lock()
        self.buffer_bytes = min(BUFFER_BYTES, self.size // 8)

    def most_bytes(self) -> int:
        return most_bytes(self.max_series, self.buffer_bytes) + _WORK_BYTES

    def status(self) -> dict[str, Any]:
        size, series, first_us = self._writer.contents if self._context else (0, 0, None)
        since = None if first_us is None else format_time(first_us * 1000)
        series = max(series, len({each.series for each in self.unwritten()}))
        return {"bytes": size, "size_bytes": self.size, "series": series, "since": since}

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        try:
            if self._context is None:
                await self._begin(context)
            await self._store()
        except HistoryError as error:
            return TryAgain(str(error))
        self._tasks = [asyncio.create_task(self._guarded(work)) for work in (self._store_in_turns, self._check)]
        return Accepted()

    async def probe(self, context: UplinkContext) -> Outcome:
        """It only looks: `doctor` may run as another user, whose file the gateway could not write."""
        from tickgate.uplinks.history.examine import examine

        if (folder := context.state_folder) is None:
            return Accepted()
        try:
            await context.run_blocking(lambda: examine(folder / HISTORY_FILE), _READ_S)
        except HistoryError as error:
            return TryAgain(str(error))
        return Accepted()

    async def send(self, records: Sequence[Record]) -> Outcome:
        assert self._context is not None
        for at, record in enumerate(records):
            if self._buffer.size >= self.buffer_bytes:
                try:
                    await self._store()
                except HistoryError as error:
                    return TryAgain(str(error), delivered=frozenset(each.id for each in records[:at]))
            if name := self._buffer.add(record):
                cause = f'history takes {self.max_series} series, so "{name}" is left out'
                self._context.report_loss(f"{cause}. Raise max_series, or choose with `from` and `fields`.")
        self._is_filling.set()
        if len(records) > 1:
            await asyncio.sleep(0)  # With no I/O to wait for, a backlog would hold the loop.
        return Accepted()

    async def disconnect(self) -> None:
        tasks, self._tasks = self._tasks, []
        if not tasks:
            return
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        try:
            await asyncio.wait_for(self._write(is_last=True), _LAST_WRITE_S)
        except (HistoryError, TimeoutError):
            assert self._context is not None
            message = f'sink "{self._context.sink}": its last minutes are not written, and a stop now loses them'
            get_logger().warning("history.unwritten", message, sink=self._context.sink)

    async def read(self, work: "Callable[[Reader], T]") -> T:
        """Run `work` on a thread of its own, so that it holds up neither readings nor writes."""
        from tickgate.uplinks.history.reader import Reader

        if self._context is None:
            raise HistoryError("history has not started yet. Try again.")
        reader = Reader(self._writer.path, self.unwritten(), self._context.timezone)
        try:
            with giving_way():
                return await self._reading.call(lambda: work(reader), _READ_S)
        except Hung:
            raise HistoryError(f"{reader.path} gave no answer in time. Ask for less, or check the card.") from None
        except Damaged:
            self._is_doubted.set()
            raise HistoryError(f"{reader.path} is damaged, and is being mended. Try again in a minute.") from None
        finally:
            if reader.warnings:
                self._is_doubted.set()

    async def write_now(self) -> None:
        """For a backup. Raises HistoryError."""
        if self.unwritten():
            await self._write()

    def unwritten(self) -> list[Held]:
        return [*self._taken, *self._buffer.held.values()] if self._context else []

    async def _begin(self, context: UplinkContext) -> None:
        folder = context.state_folder
        if folder is None:
            from shutil import rmtree
            from tempfile import mkdtemp

            folder = Path(await context.run_blocking(lambda: mkdtemp(prefix="tickgate-history-"), _WRITE_S))
            weakref.finalize(self, rmtree, folder, ignore_errors=True)
        most_series = 10 * self.max_series  # With those that have fallen silent.
        self._writer = Writer(folder.absolute() / HISTORY_FILE, self.keep, self.size, context.timezone, most_series)
        if renames := context._renames:
            from tickgate.uplinks.history.renaming import follow_renames

            self._writer.follow_renames = lambda db: follow_renames(db, renames)
        self._buffer = Buffer(context.gateway, context.fields, self.max_series)
        self._reading = Worker("the history's reader")
        weakref.finalize(self, self._reading.close)
        self._context = context

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        assert self._context is not None
        try:
            await work()
        except HistoryError as error:
            self._context.connection_lost(str(error))
        except Exception as error:
            self._context.connection_lost(f"history raised {type(error).__name__}. Please report it.")

    async def _store_in_turns(self) -> None:
        """The first is short: it may hold a backlog that the spool has now forgotten."""
        turn_s = _FIRST_TURN_S
        while True:
            await self._is_filling.wait()
            before = self._writer.packed_bytes
            await asyncio.sleep(turn_s)
            self._is_filling.clear()
            await self._store()
            turn_s = write_every_s((self._writer.packed_bytes - before) / turn_s)

    async def _check(self) -> None:
        """At the start, and whenever a reader has met damage."""
        while True:
            while await self._call(self._writer.check, _AGE_S):
                pass
            await self._is_doubted.wait()
            self._is_doubted.clear()
            self._writer.check_again()

    async def _store(self) -> None:
        try:
            await self._write()
        except HistoryError:
            with suppress(HistoryError):  # It may free the room for the next try.
                await self._age()
            raise
        await self._age()

    async def _write(self, is_last: bool = False) -> None:
        async with self._turn:
            if self._taken:
                await self._write_taken(is_last)
            self._taken = self._buffer.take() if self._buffer.held else []
            await self._write_taken(is_last)

    async def _write_taken(self, is_last: bool) -> None:
        taken = self._taken
        await self._call(lambda now: self._writer.write(taken, now, is_last), _WRITE_S)
        self._taken = []

    async def _age(self) -> None:
        while await self._call(self._writer.age, _AGE_S):
            pass

    async def _call(self, work: Callable[[float], T], timeout_s: float) -> T:
        assert self._context is not None
        now = asyncio.get_running_loop().time()
        try:
            with giving_way(), explained(self._writer.path, "write"):
                return await self._context.run_blocking(lambda: work(now), timeout_s)
        finally:
            if losses := self._writer.losses[:]:
                del self._writer.losses[: len(losses)]
                self._context.report_loss(losses[0])
                get_logger().warning(
                    "history.loss", f'sink "{self._context.sink}": {losses[0]}', sink=self._context.sink
                )
