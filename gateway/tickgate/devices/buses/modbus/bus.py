"""Modbus units that share a serial line or a connection.

An output's request takes the line as soon as the request that is on it ends. Only what an output keeps asking of a dead
unit waits behind the sources' polls.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Callable

from tickgate.devices.buses.modbus.request import Request
from tickgate.devices.buses.modbus.rtu import RtuFraming
from tickgate.devices.buses.modbus.tcp import TcpFraming
from tickgate.devices.buses.modbus.turns import Turns
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.kit import BadFrame, ModbusException, NoReply
from tickgate.kit.modbus_frames import EXCEPTION

_NOBODY_BEHIND_THE_GATEWAY = (0x0A, 0x0B)
_REST_FACTOR = 3  # So units that have failed hold the line for at most a quarter of the time, however many they are.
_DEAD = 3  # Failures in a row. Up to here, an output's rank is its unit's count of them.
_SOUND_FOR_S = 300.0  # For so long, one unit's answer shows that a dead unit's silence is not the connection's.
_FEW = 4  # Failing units. With more, the first round of a sparse range of ids would hold the live ones up for long.
_DUE_RETRY, _POLL, _DOUBTFUL_POLL, _EARLY_RETRY = range(_DEAD + 1, _DEAD + 5)
_REFUSED_WRITES = {
    1: "it has no such function. Try the other `function`: 5 or 15 for a coil, 6 or 16 for a register",
    2: "it has nothing to write there. `coil` and `register` count from 0, so a manual's 40001 is 0",
    3: "it will not take that value. Check `type`, `order` and `scale`",
}


class ModbusBus:
    def __init__(self, framing: RtuFraming | TcpFraming, advice: str, port: SerialPort) -> None:
        self._framing, self._advice, self._port = framing, advice, port
        self.on_loss = framing.transport.on_loss
        self._turns = Turns()
        self._failures: Counter[int] = Counter()  # In a row, of each unit.
        self._heard: set[int] = set()  # The units that have ever answered.
        self._dead_alone: set[int] = set()  # Those that were failing when another last answered.
        self._answered_at = self._doubting_until = -math.inf
        self._retrying = asyncio.Lock()
        self._next_retry_at = self._next_output_retry_at = -math.inf

    async def read(self, unit_id: int, function: int, address: int, count: int, timeout_s: float) -> bytes:
        def rank() -> int:
            is_doubted = unit_id not in self._heard and asyncio.get_running_loop().time() < self._doubting_until
            return _DOUBTFUL_POLL if is_doubted else _POLL

        return await self._ask(unit_id, Request.read(function, address, count), timeout_s, rank)

    async def read_fairly(self, unit_id: int, function: int, address: int, count: int, timeout_s: float) -> bytes:
        """Units that failed last time are tried one at a time, and leave the line to the others in between."""
        if not self._failures[unit_id]:
            return await self.read(unit_id, function, address, count, timeout_s)
        loop = asyncio.get_running_loop()
        async with self._retrying:
            await asyncio.sleep(max(0.0, self._next_retry_at - loop.time()))
            try:
                return await self.read(unit_id, function, address, count, timeout_s)
            except (NoReply, BadFrame):
                self._next_retry_at = loop.time() + _REST_FACTOR * timeout_s
                raise

    async def ask_for_output(self, unit_id: int, request: Request, timeout_s: float, is_repeat: bool) -> bytes:
        loop = asyncio.get_running_loop()

        def rank() -> int:
            if not is_repeat or self._failures[unit_id] < _DEAD:
                return min(self._failures[unit_id], _DEAD)
            return _DUE_RETRY if loop.time() >= self._next_output_retry_at else _EARLY_RETRY

        return await self._ask(unit_id, request, timeout_s, rank)

    def close(self) -> None:
        """The port is closed by its owner, since other drivers may share it."""

    async def _ask(self, unit_id: int, request: Request, timeout_s: float, rank: Callable[[], int]) -> bytes:
        async with self._turns.take(rank):
            is_output_retry = rank() in (_DUE_RETRY, _EARLY_RETRY)
            silences = self._port.silences
            try:
                data = await self._exchange(unit_id, request, timeout_s)
            except (NoReply, BadFrame):
                self._failures[unit_id] += 1
                if len(self._failures) > _FEW and unit_id not in self._heard:
                    self._doubting_until = asyncio.get_running_loop().time() + _REST_FACTOR * timeout_s
                if self._fails_alone(unit_id):  # Then connecting again would only hold the others up.
                    self._port.silences = min(silences, self._port.silences)
                if is_output_retry:
                    self._next_output_retry_at = asyncio.get_running_loop().time() + _REST_FACTOR * timeout_s
                raise
            except ModbusException:
                self._note_answer(unit_id)
                raise
            self._note_answer(unit_id)
            return data

    def _note_answer(self, unit_id: int) -> None:
        del self._failures[unit_id]
        self._heard.add(unit_id)
        self._dead_alone, self._answered_at = set(self._failures), asyncio.get_running_loop().time()

    def _fails_alone(self, unit_id: int) -> bool:
        is_sound = asyncio.get_running_loop().time() < self._answered_at + _SOUND_FOR_S
        return is_sound and (unit_id in self._dead_alone or unit_id not in self._heard)

    async def _exchange(self, unit_id: int, request: Request, timeout_s: float) -> bytes:
        who = f"unit {unit_id} on {self._framing.transport.name}"
        try:
            pdu = await self._framing.ask(unit_id, request, timeout_s)
        except NoReply:
            raise NoReply(f"{who}: no reply within {timeout_s:g} s. {self._advice}") from None
        if pdu[0] == request.function | EXCEPTION:
            if pdu[1] in _NOBODY_BEHIND_THE_GATEWAY:
                raise NoReply(f"{who}: the gateway cannot reach it. Check `unit_id`, and the gateway's serial line.")
            what = f"{who} refused function {request.function}, address {request.address}, count {request.count},"
            raise ModbusException(pdu[1], what, cause=_REFUSED_WRITES.get(pdu[1], "") if request.is_write else "")
        if not pdu.startswith(request.shape) or len(pdu) != request.reply_bytes:
            fix = "Check `function` in its manual." if request.is_write else "Try a lower `max_count`."
            raise BadFrame(f"{who}: its reply does not fit the request. {fix}")
        return pdu[2:]
