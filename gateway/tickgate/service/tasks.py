"""A gateway's tasks, each under the name of what it runs."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any


class Tasks:
    """They run until they are cancelled. The first that ends by itself, or fails, becomes `first_ended`'s result."""

    def __init__(self) -> None:
        self.first_ended: asyncio.Future[asyncio.Task[Any]] = asyncio.get_running_loop().create_future()
        self._running: dict[object, asyncio.Task[Any]] = {}

    def start(self, owner: object, work: Coroutine[Any, Any, Any]) -> None:
        self._running[owner] = asyncio.create_task(work)
        self._running[owner].add_done_callback(self._note_end)

    def owners(self) -> list[object]:
        return list(self._running)

    async def cancel(self, owners: Iterable[object]) -> None:
        tasks = [self._running.pop(owner) for owner in owners if owner in self._running]
        for task in tasks:
            task.remove_done_callback(self._note_end)
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _note_end(self, task: asyncio.Task[Any]) -> None:
        if not self.first_ended.done():
            self.first_ended.set_result(task)
