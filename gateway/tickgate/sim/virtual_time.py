"""An event loop whose clock jumps to the next timer whenever nothing is ready."""

import asyncio
import math
import selectors
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tickgate.core import Clock
from tickgate.kit.blocking import Worker, attempt

START_NS = 1_767_225_600 * 10**9  # 2026-01-01T00:00:00Z

_MAX_BUSY_TURNS = 16

T = TypeVar("T")


class SteppedClock(Clock):
    """The machine's own, with a wall clock that can be set without touching the machine's."""

    origin_ns = 0

    def time_ns(self) -> int:
        return self.origin_ns + super().time_ns()


class VirtualClock(SteppedClock):
    def __init__(self) -> None:
        self.now = 0.0
        self.origin_ns = START_NS  # Changing it steps the wall clock.
        self.blocked_s = 0.0  # How long the blocking call in progress has taken.

    def monotonic(self) -> float:
        return self.now

    def time_ns(self) -> int:
        return self.origin_ns + round(self.now * 1e6) * 1000

    def block(self, seconds: float) -> None:
        self.blocked_s += seconds


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.clock = VirtualClock()
        super().__init__(_JumpingSelector(self.clock))
        self._clock_resolution = 1e-6  # Any finer is lost in a float after 194 days, and the loop spins.

    def time(self) -> float:
        return self.clock.now


class _JumpingSelector(selectors.PollSelector):
    """poll sees a pty's bytes as soon as they are written. epoll does not, and two runs would differ."""

    def __init__(self, clock: VirtualClock) -> None:
        super().__init__()
        self._clock = clock
        self._busy_turns = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0 and self._busy_turns < _MAX_BUSY_TURNS:  # No time passes, so bytes can wait for the next look.
            self._busy_turns += 1
            return []
        self._busy_turns = 0
        ready = super().select(None if timeout is None else 0)
        if timeout and not ready:
            self._clock.now += timeout
        return ready


class InlineWorker(Worker):
    """Makes a blocking call at once, and gives its result when the time that it blocked for has passed."""

    def __init__(self, name: str, clock: VirtualClock) -> None:
        super().__init__(name)
        self._clock = clock

    async def call(self, function: Callable[[], T], timeout_s: float) -> T:
        if self._turn.locked() or (self._running is not None and not self._running.done()):
            return await super().call(function, timeout_s)
        self._clock.blocked_s = 0.0
        result, error = attempt(function)
        if blocked_s := self._clock.blocked_s:  # Only then is there anything to wait for.
            await super().call(lambda: self._clock.block(blocked_s), timeout_s)
        if error is not None:
            raise error
        return cast(T, result)

    def _start(self, function: Callable[[], Any], outcome: asyncio.Future[Any]) -> None:
        self._clock.blocked_s = 0.0
        result = attempt(function)
        if not self._clock.blocked_s:
            outcome.set_result(result)
        elif self._clock.blocked_s < math.inf:
            outcome.get_loop().call_later(self._clock.blocked_s, outcome.set_result, result)
