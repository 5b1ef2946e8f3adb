"""Request and reply on a serial port. Those who share the port take turns."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from tickgate.devices.buses.serial.port import SerialPort, Subscriber
from tickgate.kit import BadFrame, Framer, NoReply, Unreachable

_MAX_UNREAD_BYTES = 65536


class SerialLine:
    """One source's hold on a port. It hears the line only during its own turn."""

    def __init__(self, port: SerialPort) -> None:
        self.port = port
        self.on_loss: list[Callable[[], None]] = []
        self._holding = AsyncExitStack()
        self._subscriber: Subscriber
        self._heard: bytearray | None = None  # None between turns.
        self._news = asyncio.Event()

    async def open(self) -> None:
        self._subscriber = await self._holding.enter_async_context(self.port.subscribe(self._on_bytes, lambda: False))
        self._subscriber.lost.add_done_callback(lambda _: self._tell_of_loss())

    def _tell_of_loss(self) -> None:
        self._news.set()
        for listener in self.on_loss:
            listener()

    @property
    def is_lost(self) -> bool:
        return self._subscriber.lost.done()

    async def close(self) -> None:
        await self._holding.aclose()

    async def renew(self) -> bool:
        """Before a reading. Bridges drop idle connections, which is no fault. Whether it had to connect again."""
        if not self.port.is_on_network:
            return False
        async with self.port.turns:
            self.port.hang_up_if_dead()
        if is_lost := self.is_lost:
            await self.close()
            await self.open()
        return is_lost

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self.port.turns:
            self._heard = bytearray()
            try:
                yield
            except (NoReply, asyncio.CancelledError):
                self.port.silences += 1
                raise
            finally:
                self._heard = None

    def send(self, request: bytes) -> None:
        """Whatever came before the request is no reply to it, and is forgotten."""
        assert self._heard is not None
        self._require_open()
        self.port.write(request)
        self._heard.clear()

    async def receive(self) -> bytes:
        """The next bytes. It waits for ever: the deadline is the caller's."""
        assert self._heard is not None
        while not self._heard:
            self._require_open()
            self._news.clear()
            await self._news.wait()
        data = bytes(self._heard)
        self._heard.clear()
        return data

    async def write(self, data: bytes) -> None:
        async with self.turn():
            self.send(data)

    async def ask(self, request: bytes, framer: Framer, silence_s: float | None = None) -> bytes:
        async with self.turn():
            self.send(request)
            frames = await self._receive_frames(framer, silence_s)
        good = [frame for frame in frames if not isinstance(frame, BadFrame)]
        if not good:
            raise BadFrame(str(frames[0]))
        return good[0]

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _receive_frames(self, framer: Framer, silence_s: float | None) -> list[bytes | BadFrame]:
        while True:
            try:
                async with asyncio.timeout(silence_s):
                    data = await self.receive()
            except TimeoutError:
                raise NoReply(f"{self.port.name}: no reply within {silence_s:g} s.") from None
            if frames := framer.feed(data):
                return frames

    def _on_bytes(self, data: bytes) -> None:
        if self._heard is not None and len(self._heard) < _MAX_UNREAD_BYTES:
            self._heard += data
            self._news.set()

    def _require_open(self) -> None:
        if self._subscriber.lost.done():
            raise Unreachable(self._subscriber.lost.result())
