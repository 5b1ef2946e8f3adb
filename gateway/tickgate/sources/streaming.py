"""A source whose device talks unasked. Its port is always drained; thinning happens here, afterwards."""

import asyncio
import math
from collections.abc import Callable
from typing import NoReturn

from tickgate.buses.links import StreamLink
from tickgate.core import Clock
from tickgate.kit import BadFrame, NoReply, Values
from tickgate.readings import Record, Summary, replace_record
from tickgate.sources.source import REOPEN_S, Source, SourceSettings

_BAD_RUN_FRAMES = 5  # So many bad frames, over so long, with no reading between them, are more than boot noise.
_BAD_RUN_S = 2.0


class StreamingSource(Source):
    def __init__(
        self, settings: SourceSettings, clock: Clock, link: StreamLink, decode: Callable[[bytes], Values | None]
    ) -> None:
        super().__init__(settings, clock)
        self._link, self._decode = link, decode
        self._newest: Record | None = None  # With `every`: what the next tick emits.
        self._overflow: Summary | None = None  # Without: what came while an edge stayed full.
        self._heard_at = 0.0
        self._bad_run = 0
        self._bad_since = 0.0

    def is_busy(self) -> bool:
        return self.settings.every_s is None and self.has_outbox() and not self.is_stalled()

    def on_frames(self, frames: list[bytes | BadFrame]) -> None:
        self._heard_at = self._clock.monotonic()
        now_ns = self._clock.time_ns()
        keep = self._choose_keeper()
        readings = self.counts.readings
        for frame in frames:
            try:
                if isinstance(frame, BadFrame):
                    raise frame
                values = self._decode(frame)
                record = self._make_record(values, now_ns) if values else None
            except Exception as error:
                self._note_bad(error)
                continue
            if record is not None:
                self._bad_run = 0
                (self._send if self.screen.has_events and record.is_event else keep)(record)
        if self.counts.readings > readings:
            self.health.up()

    def on_stop(self) -> None:
        self._handle_tick()

    def _handle_tick(self) -> None:
        overflow, newest, self._overflow, self._newest = self._overflow, self._newest, None, None
        if overflow is not None:
            self._send(overflow.to_record())
        if newest is not None:
            self._send(newest)

    def _choose_keeper(self) -> Callable[[Record], None]:
        if self.settings.every_s is not None:
            return self._keep_newest
        return self._coalesce if self._overflow is not None or self.is_stalled() else self._send

    def _keep_newest(self, record: Record) -> None:
        self.counts.replaced += self._newest is not None
        self._newest = record if self._newest is None else replace_record(self._newest, record)

    def _coalesce(self, record: Record) -> None:
        if self._overflow is None:
            self._overflow = Summary(record)
            self.request_tick()  # It comes when the outbox is empty.
        else:
            self._overflow.add(record)
            self.counts.coalesced += 1

    def _note_bad(self, error: Exception) -> None:
        self.counts.bad_frames += 1
        self._bad_run += 1
        reason = self._describe(error)
        if self._bad_run == 1:
            self._bad_since = self._heard_at
            self._warn_once("source.bad_frame", "skipping bad frames", first_cause=reason)
        elif self._bad_run >= _BAD_RUN_FRAMES and self._heard_at - self._bad_since >= _BAD_RUN_S:
            self._bad_since = math.inf
            self.health.down(f"it sends only bad frames: {reason}")

    async def _read_until_failure(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        timeout_s = self.settings.timeout_s
        self._heard_at = self._clock.monotonic()
        timer: asyncio.Handle

        def check_silence() -> None:  # One timer for each timeout, not one for each frame.
            nonlocal timer
            left_s = self._heard_at + timeout_s - self._clock.monotonic()
            if left_s < 0.001:
                silence.reschedule(loop.time())
            elif left_s < math.inf:
                timer = loop.call_later(left_s, check_silence)

        timer = loop.call_soon(check_silence)
        try:
            async with asyncio.timeout(None) as silence:
                await self._link.listen(self)
        except TimeoutError:
            fix = "Check the device and its wiring, or raise `timeout`."
            raise NoReply(f"silent for {timeout_s:g} s; opening it again. {fix}") from None
        finally:
            timer.cancel()

    async def _wait_to_retry(self, error: Exception, failures: int) -> None:
        await asyncio.sleep(REOPEN_S[min(failures, len(REOPEN_S)) - 1])
