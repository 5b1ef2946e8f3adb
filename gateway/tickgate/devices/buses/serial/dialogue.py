"""A driver that keeps a serial port for a whole reading, and may change its speed meanwhile."""

import asyncio
import math
from contextlib import suppress

from tickgate.devices.buses.serial.line import SerialLine
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.kit import BadFrame, DeviceError, NoReply, Unreachable, Values
from tickgate.kit.dialogue import DialogueDriver
from tickgate.kit.modbus_frames import byte_s
from tickgate.kit.quantities import format_duration

_LONGEST_TURN_S = 1200.0  # In which 36 kB come at 300 baud.
_TRIES_BEFORE_REST = 3


class _Turn:
    def __init__(self, line: SerialLine, timeout_s: float) -> None:
        self._line, self._timeout_s = line, timeout_s
        self.baud, self.can_change_baud = line.port.settings.baud, line.port.can_change_baud

    async def send(self, data: bytes) -> None:
        self._line.send(data)
        settings = self._line.port.settings
        await asyncio.sleep(len(data) * byte_s(settings) * settings.baud / self.baud)

    async def receive(self, silence_s: float | None = None) -> bytes:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(self._timeout_s, silence_s or math.inf, _LONGEST_TURN_S)):
                return await self._line.receive()
        return b""

    def change_baud(self, baud: int) -> None:
        if baud != self.baud:
            self._line.port.change_baud(baud)
            self.baud = baud

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class DialogueLink:
    def __init__(self, port: SerialPort, driver: DialogueDriver) -> None:
        self._line, self._driver = SerialLine(port), driver
        self._timeout_s = driver.default_timeout_s
        self._failures = 0
        self._resting_until, self._why_resting = -math.inf, ""

    def time_each_request(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s

    async def open(self) -> None:
        await self._line.open()

    async def read(self) -> Values:
        loop = asyncio.get_running_loop()
        if loop.time() < self._resting_until:
            raise DeviceError(self._why_resting)
        try:
            values = await self._take_turn()
        except (BadFrame, NoReply) as error:
            self._failures += 1
            if self._failures >= _TRIES_BEFORE_REST and (rest_s := self._driver.rest_s):
                self._resting_until = loop.time() + rest_s
                self._why_resting = f"{error} To spare its battery, it is tried again after {format_duration(rest_s)}."
            raise
        self._failures = 0
        return values

    async def close(self) -> None:
        await self._line.close()

    async def _take_turn(self) -> Values:
        await self._line.renew()
        async with self._line.turn():
            turn = _Turn(self._line, self._timeout_s)
            try:
                async with asyncio.timeout(_LONGEST_TURN_S):
                    return await self._driver.read(turn)
            except TimeoutError:
                raise NoReply(f"no whole reply in {format_duration(_LONGEST_TURN_S)}. Check the baud rate.") from None
            finally:
                with suppress(Unreachable):  # It is opened afresh then.
                    turn.change_baud(self._line.port.settings.baud)
