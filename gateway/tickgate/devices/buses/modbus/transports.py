"""What carries Modbus bytes. A transport opens when it is needed, and stays open whatever one unit does."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from tickgate.devices.buses.serial.line import SerialLine
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.kit import BadFrame, NoReply
from tickgate.kit.modbus_frames import byte_s, frame_gap_s

_MAX_UNREAD_BYTES = 65536


class SerialTransport:
    _ends_a_write: tuple[type[BaseException], ...] = (NoReply, BadFrame)

    def __init__(self, line: SerialLine, pause_s: float) -> None:
        self.name = line.port.name
        self.byte_s = byte_s(line.port.settings)
        self._pause_s = pause_s
        self._line = line
        self.on_loss = line.on_loss
        self._is_open = False
        self.openings = 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._line.turn():
            await self._before_turn()
            if self._is_open and self._line.is_lost:
                self._is_open = False
                await self._line.close()
            if not self._is_open:
                await self._line.open()
                self._is_open, self.openings = True, self.openings + 1
            yield

    @contextmanager
    def now_or_never(self) -> Iterator[None]:
        """Around a write. If it times out, a stalled adapter or network must not deliver it when it recovers."""
        try:
            yield
        except self._ends_a_write:
            self._line.port.discard_unsent()
            raise

    async def send(self, frame: bytes, timeout_s: float) -> None:
        """After the silence that tells the units that a frame begins."""
        loop, port = asyncio.get_running_loop(), self._line.port
        gap_s = max(self._pause_s, frame_gap_s(port.settings))
        give_up_at = loop.time() + gap_s + timeout_s + 256 * self.byte_s
        while (wait_s := port.heard_at + gap_s - loop.time()) > 1e-5:
            if loop.time() > give_up_at:
                raise BadFrame(f"{self.name} is never quiet. Check for a second master, and the bias resistors.")
            await asyncio.sleep(wait_s)
        self._line.send(frame)

    async def receive(self) -> bytes:
        return await self._line.receive()

    async def _before_turn(self) -> None:
        pass


class TcpTransport(SerialTransport):
    """The line's timing is the other end's affair."""

    _ends_a_write = (NoReply, BadFrame, asyncio.CancelledError)

    def __init__(self, line: SerialLine, pause_s: float) -> None:
        super().__init__(line, pause_s)
        self.byte_s = 0.0

    async def send(self, frame: bytes, timeout_s: float) -> None:
        self._line.send(frame)

    async def _before_turn(self) -> None:
        if self._pause_s:
            await asyncio.sleep(self._pause_s)
        self._line.port.hang_up_if_dead()


class WholeLine(SerialLine):
    """For a framing that needs the stream whole, with what comes between turns."""

    def __init__(self, port: SerialPort) -> None:
        super().__init__(port)
        self.unread = bytearray()

    async def open(self) -> None:
        self.unread.clear()
        await super().open()

    def _on_bytes(self, data: bytes) -> None:
        self.unread += data
        del self.unread[:-_MAX_UNREAD_BYTES]
        super()._on_bytes(data)
