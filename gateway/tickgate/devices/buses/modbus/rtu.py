"""Modbus RTU: telling a request's reply from late replies and from its echo.

A reply names its unit, function and length, but not its request. A unit answers in order, so:

- every request that a unit has not answered is owed, until a reply to it or to a later one comes;
- a read is never sent while another of its shape is owed. A read of another length goes first, as a fence;
- a write is sent even if its fence fails, since it may be what makes the unit safe. Only its reply is then in doubt.

The reply to function 5 or 6 is a copy of the request, and so is an adapter's echo. Any other exchange shows whether
the line echoes. If the last one left that unsure, a read goes first.
"""

import asyncio
import math
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from tickgate.devices.buses.modbus.reply_finder import ReplyFinder
from tickgate.devices.buses.modbus.request import Request
from tickgate.devices.buses.modbus.transports import SerialTransport
from tickgate.kit import BadFrame, NoReply
from tickgate.kit.modbus_frames import EXCEPTION, READER_OF, rtu_frame

_LATEST_REPLY_S = 30.0  # After its deadline. A unit that ignores fences is asked again once this has passed.
_ENVELOPE_BYTES = 3  # The unit and the CRC.


class _Owed(NamedTuple):
    request: Request
    until: float


class RtuFraming:
    def __init__(self, transport: SerialTransport) -> None:
        self.transport = transport
        self._owed: dict[int, list[_Owed]] = defaultdict(list)
        self._echoes = False
        self._sure_at: int | None = None  # The opening of the transport for which `_echoes` is sure.
        self._reply_due = -math.inf  # Of an exchange that was cancelled.

    async def ask(self, unit_id: int, request: Request, timeout_s: float) -> bytes:
        """The reply's PDU."""
        async with self.transport.turn():
            owed = self._owed[unit_id]
            owed[:] = [entry for entry in owed if entry.until > asyncio.get_running_loop().time()]
            return await (self._write if request.is_write else self._read)(unit_id, request, timeout_s)

    @property
    def _is_sure(self) -> bool:
        return self._sure_at == self.transport.openings  # It may be another adapter after a replug.

    async def _read(self, unit_id: int, request: Request, timeout_s: float) -> bytes:
        while any(entry.request.shape == request.shape for entry in self._owed[unit_id]):
            await self._exchange(unit_id, request.fence(), timeout_s)
        return await self._exchange(unit_id, request, timeout_s)

    async def _write(self, unit_id: int, request: Request, timeout_s: float) -> bytes:
        if (wait_s := self._reply_due - asyncio.get_running_loop().time()) > 0:  # Or the two would collide.
            await asyncio.sleep(min(wait_s, timeout_s))
        owed = self._owed[unit_id]
        alike = next((at for at, entry in enumerate(owed) if entry.request.shape == request.shape), len(owed))
        if _has_rival(owed[alike:], request) or (_looks_like_reply(unit_id, request) and not self._is_sure):
            with suppress(NoReply, BadFrame):
                await self._read(unit_id, request.fence(), timeout_s)
        with self.transport.now_or_never():
            return await self._exchange(unit_id, request, timeout_s)

    async def _exchange(self, unit_id: int, request: Request, timeout_s: float) -> bytes:
        frame, is_copied = rtu_frame(unit_id, request.pdu), _looks_like_reply(unit_id, request)
        await self.transport.send(frame, timeout_s)
        wire_s = (len(frame) + _ENVELOPE_BYTES + request.reply_bytes) * self.transport.byte_s
        deadline = self._reply_due = asyncio.get_running_loop().time() + wire_s + timeout_s
        owed, finder = self._owed[unit_id], ReplyFinder(frame, self._echoes or not is_copied)
        owed.append(_Owed(request, deadline + _LATEST_REPLY_S))
        reply = refusal = None
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while reply is None:
                    for heard in finder.feed(await self.transport.receive()):
                        pdu = heard[1:-2]
                        may_be_echo = is_copied and not self._is_sure and finder.noise_may_be_echo
                        if heard[0] != unit_id or (pdu[0] in READER_OF and (may_be_echo or pdu != request.shape)):
                            continue
                        if reply is None and (struck := _settle(owed, pdu)):
                            is_rivalled = _has_rival([struck, *owed], request)
                            if not owed or (pdu.startswith(request.shape) and not is_rivalled):
                                reply = pdu
                            elif pdu[0] == request.function | EXCEPTION:
                                refusal = pdu  # It may be an earlier request's, so this one stays owed.
        self._reply_due = -math.inf
        self._learn(finder, is_copied, was_answered=reply is not None)
        if answer := reply or refusal:
            return answer
        if finder.heard_noise:
            fix = "Check `baud` and `parity`, the termination, and that no two units have one id."
            raise BadFrame(f"unit {unit_id} on {self.transport.name}: bytes came, but no reply with a good CRC. {fix}")
        raise NoReply

    def _learn(self, finder: ReplyFinder, is_copied: bool, was_answered: bool) -> None:
        if finder.heard_echo and not is_copied:
            self._echoes, self._sure_at = True, self.transport.openings
        elif was_answered and not is_copied and not finder.noise_may_be_echo:
            self._echoes, self._sure_at = False, self.transport.openings
        elif self._echoes and not was_answered:  # The echo may yet come. Or the one copy was the reply.
            self._sure_at = None
        elif finder.noise_may_be_echo and not self._is_sure:
            self._echoes = True


def _looks_like_reply(unit_id: int, request: Request) -> bool:
    """Always for functions 5 and 6. For 15 and 16, when the reply's CRC happens to equal the request's next bytes."""
    return request.is_write and rtu_frame(unit_id, request.pdu).startswith(rtu_frame(unit_id, request.shape))


def _has_rival(owed: list[_Owed], request: Request) -> bool:
    """Whether another value is on its way to the same place. If not, a late reply to the same write is as good."""
    places = (entry.request for entry in owed if entry.request.is_write and entry.request.address == request.address)
    return request.is_write and any(other != request for other in places)


def _settle(owed: list[_Owed], pdu: bytes) -> _Owed | None:
    """Gives the oldest request that a reply can be for, and strikes it off with all before it."""
    for index, entry in enumerate(owed):
        if pdu.startswith(entry.request.shape) or pdu[0] == entry.request.function | EXCEPTION:
            del owed[: index + 1]
            return entry
    return None
