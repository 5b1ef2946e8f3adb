"""An output's hold on a serial port, which other outputs and a source may share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from tickgate.devices.buses.serial.line import SerialLine
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.kit import BadFrame, Framer, NoReply, SerialOutput
from tickgate.kit.modbus_frames import byte_s

_LATENCY_S = 0.03  # A USB adapter's, both ways.
_LONGEST_REST_S = 0.25  # Of a reply, after its first frame.
_RECENT_BYTES = 1024


class OutputLine(SerialLine):
    def __init__(self, port: SerialPort, driver: SerialOutput) -> None:
        super().__init__(port)
        self._driver = driver
        self._recent = b""

    async def open(self) -> None:
        await super().open()
        self.port.outputs += 1
        self._holding.callback(self._let_go)
        await asyncio.sleep(self.port.wire.opened_at + self._driver._boot_s - asyncio.get_running_loop().time())

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with super().turn():
            self.port.is_outputs_frame = self._driver._is_own
            try:
                yield
            except (NoReply, asyncio.CancelledError):
                if self.port.is_on_network:  # Or a command that was given up could arrive much later.
                    self.port.discard_unsent()
                raise
            finally:
                self.port.is_outputs_frame = None

    async def write(self, data: bytes) -> None:
        """It lasts until the bytes have left, since closing the port would throw them away."""
        async with self.turn():
            self.send(data)
            await asyncio.sleep(len(data) * byte_s(self.port.settings) + _LATENCY_S)
            while self.port.has_unconfirmed:
                await asyncio.sleep(_LATENCY_S)
            self._require_open()

    async def _receive_frames(self, framer: Framer, silence_s: float | None) -> list[bytes | BadFrame]:
        if self._driver._talks_unasked:
            framer.feed(self._recent)  # Or the end of a frame that had begun would pass for a whole one.
            return await super()._receive_frames(framer, silence_s)
        frames = await super()._receive_frames(framer, silence_s)
        with suppress(TimeoutError):  # A small board does not listen while it talks.
            async with asyncio.timeout(_LONGEST_REST_S):
                while True:
                    await asyncio.wait_for(self.receive(), _LATENCY_S)
        return frames

    def _on_bytes(self, data: bytes) -> None:
        self._recent = (self._recent + data)[-_RECENT_BYTES:]
        super()._on_bytes(data)

    def _let_go(self) -> None:
        self.port.outputs -= 1
        self._recent = b""


class SerialOutputLink:
    def __init__(self, port: SerialPort, driver: SerialOutput) -> None:
        self._line = OutputLine(port, driver)

    async def open(self) -> SerialLine:
        await self._line.open()
        return self._line

    def watch_for_loss(self, on_loss: Callable[[], None]) -> None:
        self._line.on_loss.append(on_loss)

    async def close(self) -> None:
        self._line.on_loss.clear()
        await self._line.close()
