"""Recording and replaying a serial line, whose bytes come whether or not they were asked for."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from tickgate.devices.buses.recording import NOTHING, Header, Reader, Recordable, Writer, is_a
from tickgate.devices.buses.registry import Substitutes
from tickgate.devices.buses.serial.address import SerialAddress, SerialUser, line_settings
from tickgate.devices.buses.serial.port import SerialPort, Subscriber
from tickgate.devices.machine import Machine
from tickgate.kit import DeviceError, SerialSettings

RECORDED_HOST: dict[str, Any] = {"host": "recorded.invalid", "port": "1"}


class RecordableSerial(Recordable):
    requests = {"connect": is_a(bool, type(None)), "tx": NOTHING, "check": NOTHING}

    def recording_ports(self, writer: Writer) -> Substitutes:
        return {SerialPort: partial(_RecordingPort, writer)}

    def replay_ports(self, reader: Reader) -> Substitutes:
        return {SerialPort: partial(_ReplayPort, reader)}

    def header_keys(self, user: SerialUser) -> dict[str, Any]:
        carried = "modbus" if user.address.is_modbus_tcp else "serial"
        return {"serial": line_settings(user), "tcp": carried if user.address.is_on_network else None}

    def as_recorded(self, address: SerialAddress, header: Header) -> SerialAddress:
        return SerialAddress(**RECORDED_HOST) if header.tcp else address


class _RecordingPort(SerialPort):
    """Notes every byte on the line, in the pieces in which it came, whether or not the driver was waiting for it."""

    def __init__(self, writer: Writer, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._writer = writer

    async def _add_subscriber(self, on_bytes: Callable[[bytes], None], is_busy: Callable[[], bool]) -> Subscriber:
        def hear(data: bytes) -> None:
            self._writer.note("rx", got=data)
            if not self._writer.is_full:
                on_bytes(data)

        try:
            subscriber = await super()._add_subscriber(hear, is_busy)
        except DeviceError as error:
            self._writer.note("connect", error=error)
            raise
        self._writer.note("connect", got=subscriber.joined_midstream)
        return subscriber

    def write(self, data: bytes) -> None:
        try:
            super().write(data)
        except DeviceError as error:
            self._writer.note("tx", data.hex(" "), error=error)
            raise
        self._writer.note("tx", data.hex(" "))

    def hang_up_if_dead(self) -> None:
        super().hang_up_if_dead()
        self._writer.note("check")

    def hang_up(self, reason: str) -> None:
        if self._subscribers:
            self._writer.note("lost", got=reason)
        super().hang_up(reason)


class _ReplayPort(SerialPort):
    def __init__(self, reader: Reader, address: SerialAddress, settings: SerialSettings, machine: Machine) -> None:
        super().__init__(address, reader.header.serial or settings, machine)
        self._reader = reader
        reader.on_unasked = self._play

    @asynccontextmanager
    async def subscribe(
        self, on_bytes: Callable[[bytes], None], is_busy: Callable[[], bool]
    ) -> AsyncIterator[Subscriber]:
        midstream = bool(await self._reader.request("connect", ""))
        subscriber = Subscriber(on_bytes, is_busy, asyncio.get_running_loop().create_future(), midstream)
        self._subscribers.append(subscriber)
        try:
            yield subscriber
        finally:
            if subscriber in self._subscribers:
                self._subscribers.remove(subscriber)

    def write(self, data: bytes) -> None:
        self._reader.take("tx", data.hex(" "))

    def hang_up_if_dead(self) -> None:
        self._reader.take("check", "")

    def _play(self, op: str, got: Any) -> None:
        if op == "lost":
            self.hang_up(got)
            return
        self.heard_at = asyncio.get_running_loop().time()
        for subscriber in self._subscribers:
            subscriber.on_bytes(got)
