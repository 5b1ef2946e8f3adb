"""A stream whose device speaks only when asked. The port is still heard all the time, so a late answer counts."""

import asyncio
import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from tickgate.core import Clock
from tickgate.devices.buses.links import StreamLink
from tickgate.devices.sources.settings import SourceSettings
from tickgate.devices.sources.skips import spell_sample
from tickgate.devices.sources.streaming import StreamingSource
from tickgate.kit import BadFrame, Unreachable, Values
from tickgate.readings import Record

_BOOT_S = 2.5  # Opening its port restarts an Arduino, which then misses the first request.
_REOPEN_MISSES, _REOPEN_S = 3, 60.0  # No sooner, since reopening restarts such a board again.
_QUOTED_CHARS = 60
_UNREAD = "Check `request` and `pattern`."


class AskingSource(StreamingSource):
    def __init__(
        self,
        settings: SourceSettings,
        clock: Clock,
        link: StreamLink,
        decode: Callable[[bytes], Values | None],
        request: bytes,
    ) -> None:
        super().__init__(settings, clock, link, decode)
        self._request = request
        self._send_request: Callable[[], None] | None = None  # While the port is open.
        self._asked_at: float | None = None  # The oldest request that awaits an answer.
        self._answered_at = 0.0  # Or opened.
        self._misses = 0
        self._instead: bytes | BadFrame | None = None  # The last frame since the last answer.
        self._deadline: asyncio.TimerHandle | None = None
        self._second_try: asyncio.TimerHandle | None = None

    @property
    def poll_s(self) -> float:
        return self.settings.every_s or math.inf

    @property
    def _thins(self) -> bool:
        return False

    def on_askable(self, send_request: Callable[[], None]) -> None:
        self._send_request, self._answered_at, self._misses = send_request, self._clock.monotonic(), 0
        self._ask()
        if self.poll_s > _BOOT_S:
            self._second_try = asyncio.get_running_loop().call_later(_BOOT_S, self._ask)

    def ask_for_reading(self) -> None:
        if self._asked_at is None:
            self._ask()

    def on_stop(self) -> None:
        self._send_request = None
        super().on_stop()

    def _handle_tick(self) -> None:
        is_for_overflow = bool(self._overflow)
        super()._handle_tick()
        if self._send_request and not is_for_overflow:
            asyncio.get_running_loop().call_soon(self._ask)  # After this step, since a write first reads what has come.

    def _ask(self) -> None:
        if self._send_request is None or self.is_paused:
            return
        with suppress(Unreachable):  # The link hears of it too, and fails.
            self._send_request()
            if self._asked_at is None:
                self._asked_at = self._clock.monotonic()
                if self.settings.timeout_s < math.inf:
                    self._deadline = asyncio.get_running_loop().call_later(self.settings.timeout_s, self._miss)

    def _make_record(self, values: Values, now_ns: int) -> Record | None:
        self._stop_waiting()
        self._answered_at, self._misses, self._instead = self.heard_at, 0, None
        return super()._make_record(values, now_ns)

    def _note_fruitless(self, frame: bytes | BadFrame, advice: str = "") -> None:
        self._instead = frame
        super()._note_fruitless(frame, advice)

    def _stop_waiting(self) -> None:
        for timer in filter(None, (self._deadline, self._second_try)):
            timer.cancel()
        self._asked_at = self._deadline = self._second_try = None

    def _miss(self) -> None:
        self._asked_at, self._misses = None, self._misses + 1
        if self.is_paused:
            return
        if self._misses >= _REOPEN_MISSES and self._clock.monotonic() >= self._answered_at + _REOPEN_S:
            self._silence.reschedule(asyncio.get_running_loop().time())
        else:
            self.was_missing = False
            self._note_failure(self._explain_silence(), is_away=True)

    def _check_silence(self) -> None:
        """Silence between requests is no fault."""

    def _explain_silence(self) -> str:
        request, instead = _quote(self._request), self._instead
        if isinstance(instead, BadFrame):
            return f"its answer to the request {request} is a bad frame: {instead}"
        if instead and instead.strip() not in self._request:
            return f"its answer to the request {request} holds no reading: {spell_sample(instead)}. {_UNREAD}"
        if self._unframed_reads > bool(instead):
            return f"its answer to the request {request} never ends. Check the baud rate, or set `end`."
        what = "only an echo of" if instead else "no answer to"
        fix = "Check the wiring, the baud rate and the request's line end, or raise `timeout`."
        return f"{what} the request {request} within {self.settings.timeout_s:g} s. {fix} {self.if_silent}".rstrip()

    async def _read_until_failure(self) -> NoReturn:
        try:
            await super()._read_until_failure()
        finally:
            self._send_request = self._instead = None
            self._stop_waiting()


def _quote(request: bytes) -> str:
    return json.dumps(request[:_QUOTED_CHARS].decode("latin-1"))
