"""Telling the broker of the messages that are safe, and making safe those that have waited long enough."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import NoReturn

from tickgate.core import Clock
from tickgate.devices.sources.source import Source
from tickgate.service.fleet.downstream import MAX_UNSAFE_RECORDS, FleetOutputs
from tickgate.service.fleet.feed import Feed
from tickgate.service.fleet.receipts import Mark, Receipts

LOOK_AGAIN_S = 0.005

_SMALLEST_BROKER_WINDOW = 10  # A broker may allow less than was asked, and then only its silence tells.
_SILENCE_S = 0.25
_DISK_RETRY_S = 1.0
_UNSAFE = "its records are neither delivered nor stored, so it leaves the rest with the broker. Check the disk."


class Acknowledger:
    def __init__(self, source: Source, receipts: Receipts, feed: Feed, window: int, clock: Clock) -> None:
        self.entered = asyncio.Event()  # Set it when the receipts have grown.
        self.is_stuck = False  # Neither the sinks nor the disk take the records.
        self._source, self._receipts, self._feed, self._window, self._clock = source, receipts, feed, window, clock

    def note_working(self) -> None:
        if not self.is_stuck:
            self._source.health.up()

    async def run(self, downstream: FleetOutputs) -> NoReturn:
        """Acknowledge what the sinks deliver, and commit what they do not deliver in time."""
        receipts = self._receipts
        with_sinks: deque[tuple[Mark, float]] = deque(maxlen=1000)  # What had left the edges, and by when.
        commit_after = unsafe_since = self._clock.monotonic()
        while True:
            self.entered.clear()
            if not receipts.unsafe_records:
                self.acknowledge(receipts.mark())
                await self.entered.wait()
                unsafe_since = self._clock.monotonic()
                continue
            now = self._clock.monotonic()
            is_new = not with_sinks or with_sinks[-1][0] != receipts.mark()
            if is_new and downstream.only_sinks and not self._source.get_load("out"):
                with_sinks.append((receipts.mark(), now))
            while with_sinks and downstream.has_secured(with_sinks[0][1]):
                self.acknowledge(with_sinks.popleft()[0])
            commit_at = self._commit_time(unsafe_since, downstream.commit_every_s)
            if receipts.unsafe_records and now >= max(commit_at, commit_after):
                if not await downstream.checkpoint():
                    commit_after = self._clock.monotonic() + _DISK_RETRY_S
                    self.is_stuck = True
                    self._source.health.down(_UNSAFE)
            elif downstream.only_sinks:  # Look less often at an uplink that takes its time.
                await asyncio.sleep(max(LOOK_AGAIN_S, min(_SILENCE_S, (now - self._waited_since(now)) / 8)))
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(LOOK_AGAIN_S, max(commit_at, commit_after) - now)):
                        await self.entered.wait()

    def _waited_since(self, otherwise: float) -> float:
        return self._receipts.oldest_at if self._receipts else otherwise

    def _commit_time(self, unsafe_since: float, commit_every_s: float) -> float:
        receipts = self._receipts
        since = self._waited_since(unsafe_since)
        if 2 * len(receipts) >= self._window or 2 * receipts.unsafe_records >= MAX_UNSAFE_RECORDS:
            return since
        due = since + commit_every_s / 2  # Ahead of the spool's own commit, which saves no ids.
        return min(due, receipts.newest_at + _SILENCE_S) if len(receipts) >= _SMALLEST_BROKER_WINDOW else due

    def acknowledge(self, safe: Mark) -> None:
        if safe.records > self._receipts.safe.records:
            self.is_stuck = False
        if packet_ids := self._receipts.secure(safe):
            self._feed.acknowledge(packet_ids)
            self.note_working()
