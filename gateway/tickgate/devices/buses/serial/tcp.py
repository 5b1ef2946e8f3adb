"""A TCP connection in the place of a serial port: to a bridge such as ser2net, or to a Modbus TCP device."""

import asyncio
import fcntl
import os
import re
import socket
import struct
import termios
from contextlib import suppress

from tickgate.devices.buses.serial.address import SerialAddress
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.devices.buses.serial.telnet import Telnet
from tickgate.devices.buses.serial.wire import READ_BYTES, WireLost
from tickgate.devices.machine import Machine
from tickgate.kit import Unreachable

_MID_FRAME_S = 0.03  # With a round trip: bytes this soon after connecting began before it.
_LONGEST_TRIP_S = 0.5
_SLOWEST_GREETING_S = 1.0
_MAX_READS = 64  # While it opens, however much comes.
_SER2NET_SAYS = re.compile(
    rb"(?:\r\nser2net port [ -~]*\r\n\r\n)?(?:(Port already in use|Device open failure: [ -~]{0,100})\r\n)?"
)


class TcpPipe:
    def __init__(self, address: SerialAddress, machine: Machine) -> None:
        self.opened_at = 0.0
        self._address, self._is_bridge = address, not address.is_modbus_tcp
        self._hardware = machine.hardware(SerialHardware)
        self._resolver = machine.worker(f"name of {address.host}")
        self._socket: socket.socket | None = None
        self._telnet: Telnet | None = None
        self._early = b""
        self._refusal = ""
        self._has_read = False
        self._greets = False  # Whether any connection has begun with words of the bridge's own.

    async def open(self) -> bool:
        loop = asyncio.get_running_loop()
        if self._socket is None:
            began_at = loop.time()
            self._socket = await self._connect()
            self.opened_at, self._telnet = loop.time(), Telnet() if self._is_bridge else None
            self._trip_s = min(self.opened_at - began_at, _LONGEST_TRIP_S)
            self._early, self._refusal, self._has_read = b"", "", False
        try:
            if settle_s := self._address.settle:
                await asyncio.sleep(self.opened_at + settle_s - loop.time())
                for _ in range(_MAX_READS):
                    self.read()
            if self._is_bridge:
                await self._listen_first()
        except WireLost as loss:
            self.drop()
            raise Unreachable(f"{self._address.name}: {loss}") from None
        except asyncio.CancelledError:
            if not self._address.settle:  # That may be longer than a caller waits, so the next goes on with it.
                self.drop()
            raise
        return bool(self._early)

    def fileno(self) -> int:
        return self._connection.fileno()

    @property
    def has_early_bytes(self) -> bool:
        return bool(self._early)

    def read(self) -> bytes:
        if self._early:
            data, self._early = self._early, b""
            return data
        try:
            return self._unwrap(self._connection.recv(READ_BYTES))
        except BlockingIOError:
            return b""
        except OSError as error:
            raise self._loss(error) from None

    def write(self, data: bytes) -> None:
        self._send(self._telnet.wrap(data) if self._telnet else data)

    def change_baud(self, baud: int) -> None:
        raise WireLost(f"the device wants {baud} baud, and a bridge's speed cannot be changed from here.")

    @property
    def has_unconfirmed(self) -> bool:
        return any(fcntl.ioctl(self._connection, termios.TIOCOUTQ, bytes(4)))

    def discard_unsent(self) -> None:
        if self.has_unconfirmed:
            raise WireLost("it does not acknowledge what it is sent. Check the network.")

    def drop(self) -> None:
        if self._socket is not None:
            if self.has_unconfirmed:  # The kernel would go on sending it, even after a plain close.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self._socket.close()
        self._socket = None

    def close(self) -> None:
        self.drop()
        self._resolver.close()

    @property
    def _connection(self) -> socket.socket:
        assert self._socket is not None
        return self._socket

    async def _connect(self) -> socket.socket:
        address = self._address
        try:
            return await self._hardware.connect(str(address.host), address.tcp_port, self._resolver)
        except (socket.gaierror, UnicodeError):
            cause = "the name is not known"
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno else "no answer"
        service = "its TCP server" if self._is_bridge else "Modbus TCP"
        raise Unreachable(f"{address.name}: {cause}. Check `host` and `port`, and that {service} is turned on there.")

    async def _listen_first(self) -> None:
        """A greeting tells how requests must be sent. The device's bytes tell that a frame may have begun."""
        loop, quiet_s = asyncio.get_running_loop(), _MID_FRAME_S + self._trip_s
        wait_s = _SLOWEST_GREETING_S if self._greets and not self._address.settle else quiet_s
        for _ in range(_MAX_READS):
            readable = asyncio.Event()
            loop.add_reader(descriptor := self.fileno(), readable.set)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_s):
                        await readable.wait()
            finally:
                loop.remove_reader(descriptor)
            self._early, wait_s = self.read(), quiet_s
            if self._early or not readable.is_set():
                return

    def _unwrap(self, data: bytes) -> bytes:
        """The device's bytes among those that came."""
        if not data:
            raise self._loss()
        if self._telnet is None:
            return data
        data, answer = self._telnet.unwrap(data)
        self._greets |= bool(self._telnet.is_spoken)
        if answer:
            with suppress(WireLost):  # What it said before it closed is still to be read.
                self._send(answer)
        if not self._has_read and (words := _SER2NET_SAYS.match(data)):
            self._greets |= bool(words[0])
            self._refusal = words[1].decode() if words[1] else self._refusal
            data = data[words.end() :]
            self._has_read = bool(data)
        return data

    def _send(self, data: bytes) -> None:
        try:
            is_whole = self._connection.send(data) == len(data)
        except OSError as error:
            raise self._loss(error) from None
        if not is_whole:
            raise self._loss(BlockingIOError())

    def _loss(self, error: OSError | None = None) -> WireLost:
        if self._refusal:
            return WireLost(f'the bridge says "{self._refusal}". Check its serial port, and stop its other client.')
        if error is None or isinstance(error, ConnectionError):
            return WireLost("it closed the connection. Many devices serve only one client at a time.")
        return WireLost("it no longer answers on the network. Check its power and its cable or Wi-Fi.")
