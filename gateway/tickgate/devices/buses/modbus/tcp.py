"""Modbus TCP. A reply carries its request's number, so a late one is simply passed over."""

import asyncio
from contextlib import nullcontext, suppress

from tickgate.devices.buses.modbus.request import Request
from tickgate.devices.buses.modbus.transports import TcpTransport, WholeLine
from tickgate.kit import BadFrame, NoReply
from tickgate.kit.modbus_frames import TCP_HEADER, tcp_frame

_MAX_LENGTH = 254


class TcpFraming:
    def __init__(self, line: WholeLine, pause_s: float) -> None:
        self.transport, self._line = TcpTransport(line, pause_s), line
        self._transaction = 0

    async def ask(self, unit_id: int, request: Request, timeout_s: float) -> bytes:
        """The reply's PDU."""
        async with self.transport.turn():
            with self.transport.now_or_never() if request.is_write else nullcontext():
                return await self._exchange(unit_id, request, timeout_s)

    async def _exchange(self, unit_id: int, request: Request, timeout_s: float) -> bytes:
        self._transaction = (self._transaction + 1) % 65536
        await self.transport.send(tcp_frame(self._transaction, unit_id, request.pdu), timeout_s)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while (pdu := self._take_reply()) is None:
                    await self.transport.receive()
                return pdu
        raise NoReply

    def _take_reply(self) -> bytes | None:
        unread = self._line.unread
        while len(unread) >= TCP_HEADER.size:
            transaction, protocol, length, _ = TCP_HEADER.unpack_from(unread)
            if protocol or not 3 <= length <= _MAX_LENGTH:
                self._line.port.hang_up("what it sends is not Modbus TCP.")
                fix = 'If it is a plain serial converter, set `framing = "rtu"`.'
                raise BadFrame(f"{self.transport.name}: what it sends is not Modbus TCP. {fix}")
            end = TCP_HEADER.size - 1 + length
            if len(unread) < end:
                break
            pdu = bytes(unread[TCP_HEADER.size : end])
            del unread[:end]
            if transaction == self._transaction:
                return pdu
        return None
