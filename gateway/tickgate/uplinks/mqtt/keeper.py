"""Telling a server what no record tells, such as that a source has gone."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

_REVIEW_EVERY_S = 1.0  # Going stale is silence, so no event tells of it.
_PAUSE_S = 0.15  # Paces a flapping source, and lets its first reading go before it.


class Keeper:
    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        """A review holds it, and so must a send."""

        self._stirred = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self, review: Callable[[], Awaitable[str | None]], on_failure: Callable[[str], None]) -> None:
        """It calls `review` until that gives the reason for a failure."""
        self._task = asyncio.create_task(self._run(review, on_failure))

    def stir(self) -> None:
        self._stirred.set()

    async def stop(self) -> None:
        task, self._task = self._task, None
        if task is not None and task.cancel():
            await asyncio.wait([task])

    async def _run(self, review: Callable[[], Awaitable[str | None]], on_failure: Callable[[str], None]) -> None:
        failure = None
        while failure is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_REVIEW_EVERY_S):
                    await self._stirred.wait()
                    await asyncio.sleep(_PAUSE_S)
            self._stirred.clear()
            try:
                async with self.turn:
                    failure = await review()
            except Exception as error:  # Or dead devices would look alive while the sink seemed well.
                failure = f"its uplink raised {type(error).__name__}"
        on_failure(failure)
