"""One sensor, during a turn on the bus. No other is addressed meanwhile, since that would end its measurement."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tickgate.kit import BadFrame, DeviceError, LineFramer, NoReply
from tickgate.kit.dialogue import Dialogue
from tickgate_drivers.sdi12 import replies

T = TypeVar("T")

_TRIES = 4  # They also outlast an adapter's start, which takes 2.5 s.
_LONGEST_TRY_S = 10.0  # On a line that is never quiet.
_LATE_S = 0.3
_PAGES = 10


class Sensor:
    def __init__(self, line: Dialogue, address: str, end: str, has_crc: bool) -> None:
        self._line, self._address, self._end, self._has_crc = line, address, end, has_crc
        self._framer = LineFramer(replies.MAX_LINE_BYTES)
        self._unread: list[bytes | BadFrame] = []

    async def measure(self, command: str, longest_wait_s: float) -> list[float]:
        kind, sent = command[0], command[0] + "C" * self._has_crc + command[1:]
        if kind == "R":
            return await self._ask_for_page(sent)
        wait_s, count = await self._ask(sent, replies.announcement)
        if not count:
            raise DeviceError(f'sensor {self._address} has no values for "{command}". Check `commands` in its manual.')
        if wait_s > longest_wait_s:  # One damaged digit could otherwise hold every sensor up for minutes.
            raise BadFrame(f"sensor {self._address} asks for {wait_s} s to measure. If that is so, raise `max_wait`")
        if wait_s:
            await self._wait_until_ready(wait_s)
        values: list[float] = []
        for page in range(_PAGES):
            if len(values) < count:
                values += await self._ask_for_page(f"D{page}")
        if len(values) != count:
            raise BadFrame(f"sensor {self._address} announced {count} values, and sent {len(values)}. Check the wiring")
        return values

    async def describe(self) -> str:
        with suppress(BadFrame, NoReply):
            parts = await self._ask("I", lambda text: replies.identity(text) if text else None, tries=1)
            return f"sensor {self._address} ({parts['vendor']} {parts['model']})"
        return f"sensor {self._address}"

    async def _wait_until_ready(self, wait_s: int) -> None:
        """It says so with its address alone, unless the command was C."""
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s + _LATE_S):
                while await self._next_text() != b"":
                    pass

    async def _ask_for_page(self, command: str) -> list[float]:
        def values_in(text: bytes) -> list[float] | None:
            # A late "ready" looks just like an empty page, so the true answer may still come.
            return (replies.page(self._address.encode(), text, self._has_crc) or None) if text else None

        return await self._ask(command, values_in)

    async def _ask(self, command: str, understand: Callable[[bytes], T | None], tries: int = _TRIES) -> T:
        request = f"{self._address}{command}!"
        fault: DeviceError = NoReply(
            f"no answer to \"{request}\". Check the sensor's `address` and power, and the adapter's `baud` and `end`."
        )
        for _ in range(tries):
            self._framer, self._unread = LineFramer(replies.MAX_LINE_BYTES), []
            await self._line.send((request + self._end).encode())
            try:
                async with asyncio.timeout(_LONGEST_TRY_S):
                    while (text := await self._next_text()) is not None:
                        if (answer := understand(text)) is not None:
                            return answer
                        fault = BadFrame(f'no values in the answer to "{request}". Check `commands`, and the power')
            except BadFrame as error:
                fault = error
            except TimeoutError:
                raise BadFrame("the line is never quiet. Check the wiring, and the adapter's `baud`") from None
        raise fault

    async def _next_text(self) -> bytes | None:
        """This sensor's next line, or None after a silence."""
        while True:
            while self._unread:
                line = self._unread.pop(0)
                if isinstance(line, bytes) and (text := replies.text_from(self._address.encode(), line)) is not None:
                    return text
            if not (data := await self._line.receive()):
                return None
            self._unread = self._framer.feed(data)
