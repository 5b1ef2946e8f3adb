"""Carrying a backlog through an uplink, in order and at least once. Every retry is here."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from random import Random
from typing import NoReturn

from tickgate.core import Clock
from tickgate.kit.blocking import Worker
from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.observability.health import Health, LogBudget
from tickgate.observability.logging import get_logger
from tickgate.readings import Record
from tickgate.spool.backlog import Backlog, Lane

MIN_RETRY_S = 1.0
MAX_RETRY_S = 10.0  # With the time that connecting takes, delivery resumes within 15 s.
MAX_RETRY_AFTER_S = 3600.0


class Courier:
    def __init__(self, name: str, gateway: str, uplink: Uplink, backlog: Backlog, worker: Worker, clock: Clock) -> None:
        self.name = name
        self.uplink = uplink
        self.backlog = backlog
        self.health = Health("sink", name, clock)
        self.delivered = self.rejected = 0
        self.finished = asyncio.Event()  # Nothing can ever be delivered again.
        self.on_change: Callable[[], None] = lambda: None  # The health changed, or there is room in the backlog.
        self.on_acknowledged: Callable[[Sequence[Record]], None] = lambda records: None
        self._context = UplinkContext(gateway, name, worker, self._link_lost, self.finished.set)
        self._clock = clock
        self._log_budget = LogBudget(clock)
        self._jitter = Random(f"{gateway}/{name}")  # Differs across a fleet, and repeats in a simulation.
        self._failures = 0
        self._limit = uplink.max_batch_records
        self._lost: str | None = None
        self._sleep: asyncio.Future[None] | None = None
        self._wake_at_count = 1
        self._hurrying = False
        self._done = asyncio.Event()  # The backlog is empty, or the uplink is down.

    def notice(self, count: int) -> None:
        """There are now `count` new records."""
        if count >= self._wake_at_count:
            self._wake()

    async def flush(self, timeout_s: float) -> None:
        """Wait while the uplink is making progress on what is left, for at most `timeout_s`."""
        self._hurrying = True
        if len(self.backlog) and self.health.state != "down":
            self._done.clear()
            self._wake()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._done.wait(), timeout_s)

    async def run(self) -> NoReturn:
        try:
            while True:
                self._lost = None
                outcome = await self._attempt(self.uplink.connect(self._context))
                failure = outcome if isinstance(outcome, TryAgain) else await self._deliver()
                self._failures += 1
                self.health.down(failure.reason)
                self.on_change()
                self._done.set()
                await self._disconnect()
                longest_s = min(MAX_RETRY_S, MIN_RETRY_S * 2 ** min(self._failures - 1, 8))
                wait_s = self._jitter.uniform(max(MIN_RETRY_S, longest_s / 2), longest_s)
                await asyncio.sleep(max(wait_s, min(failure.after_s, MAX_RETRY_AFTER_S)))
        finally:
            await self._disconnect()
            self._context.worker.close()

    async def _deliver(self) -> TryAgain:
        gather_s = self.uplink.gather_s
        if not len(self.backlog):
            self._note_working()
        while self._lost is None:
            lane = await self.backlog.next_lane()
            if lane is None:
                if not self.backlog.awaits_commit:
                    self._done.set()
                await self._wait(1, math.inf)
                continue
            began = self._clock.monotonic()
            self.on_change()
            if failure := await self._send(lane):
                return failure
            if gather_s and not self._hurrying and not lane.front and len(self.backlog) < self._limit:
                await self._wait(self._limit, began + gather_s - self._clock.monotonic())
        return TryAgain(self._lost)

    async def _send(self, lane: Lane) -> TryAgain | None:
        batch = lane.front[: self._limit]
        outcome = await self._attempt(self.uplink.send(batch))
        if isinstance(outcome, TryAgain):
            self.delivered += len(outcome.delivered)
            self.on_acknowledged([record for record in batch if record.id in outcome.delivered])
            self.backlog.settle(lane, ids=outcome.delivered)
            return outcome
        if isinstance(outcome, Accepted):
            self.delivered += len(batch)
            self.on_acknowledged(batch)
            self.backlog.settle(lane, len(batch))
            self._limit = min(self.uplink.max_batch_records, 2 * self._limit)
            self._failures = 0
            self._note_working()
        elif len(batch) > 1:
            self._limit = len(batch) // 2
        else:
            self._reject(lane, outcome)
        return None

    def _reject(self, lane: Lane, outcome: Rejected) -> None:
        if self._log_budget.spend():
            message = f'sink "{self.name}": record {lane.front[0].id} was refused: {outcome.reason}'
            get_logger().warning("sink.rejected", message, sink=self.name)
        self.rejected += 1
        self.backlog.settle(lane, 1)

    def _note_working(self) -> None:
        was_up = self.health.state == "up"
        self.health.up()
        if not was_up:
            self.on_change()

    async def _attempt(self, call: Awaitable[Outcome]) -> Outcome:
        try:
            return await call
        except Exception as error:  # Its text is left out, since it could hold a secret.
            return TryAgain(f"its uplink raised {type(error).__name__}")

    async def _disconnect(self) -> None:
        with suppress(Exception):
            await self.uplink.disconnect()

    async def _wait(self, count: int, timeout_s: float) -> None:
        if self._lost is not None or timeout_s <= 0:
            return
        loop = asyncio.get_running_loop()
        self._wake_at_count, self._sleep = count, loop.create_future()
        timer = loop.call_later(timeout_s, self._wake) if timeout_s < math.inf else None
        try:
            await self._sleep
        finally:
            if timer is not None:
                timer.cancel()

    def _wake(self) -> None:
        if self._sleep is not None and not self._sleep.done():
            self._sleep.set_result(None)

    def _link_lost(self, reason: str) -> None:
        self._lost = reason
        self._wake()
