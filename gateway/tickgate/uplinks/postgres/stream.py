"""The connection under the driver. The driver's own would wait afresh for each byte, and take any length on trust."""

import socket
import ssl
import struct
import time
from contextlib import suppress

from tickgate.net.http.deadline import TimedSocket, longest_exchange_s
from tickgate.net.tcp import open_socket, remaining_s, start_tls
from tickgate.net.url import ServerAddress

_TLS_REQUEST = struct.pack("!ii", 8, 80877103)
_GOODBYE = struct.pack("!ci", b"X", 4)
_MAX_MESSAGE_BYTES = 1 << 20


class NoTls(Exception):
    """The server has TLS switched off."""


class NotPostgres(Exception):
    """What answered speaks another protocol."""


class Stream:
    """As much of a socket, and of its file, as pg8000 uses. Every call but `interrupt` may block."""

    def __init__(self, address: ServerAddress, tls: ssl.SSLContext | None, connect_s: float, timeout_s: float) -> None:
        endpoints = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        deadline = time.monotonic() + connect_s
        sock = open_socket(address.host, endpoints, None, deadline)
        self._sock = _with_tls(sock, address.host, tls, deadline) if tls else sock
        self._timeout_s, self._unsent = timeout_s, bytearray()
        self.begin()

    def begin(self, request_bytes: int = 0) -> None:
        """Start the clock of an exchange."""
        latest = time.monotonic() + longest_exchange_s(self._timeout_s, request_bytes)
        self._timed = TimedSocket(self._sock, self._timeout_s, latest)
        self._reader = self._timed.makefile("rb")

    def interrupt(self) -> None:
        """From any thread: end the call that is under way."""
        with suppress(OSError):
            socket.socket.shutdown(self._sock, socket.SHUT_RDWR)  # An SSLSocket's own would pull its state away.

    def makefile(self, mode: str) -> "Stream":
        return self

    def read(self, size: int) -> bytes:
        if size > _MAX_MESSAGE_BYTES:
            raise NotPostgres
        return self._reader.read(size)

    def write(self, data: bytes) -> None:
        self._unsent += data

    def flush(self) -> None:
        data, self._unsent = bytes(self._unsent), bytearray()
        try:
            self._timed.sendall(data)
        except OSError:
            if data != _GOODBYE:  # The driver says it after a failed login, and must still raise the reason.
                raise

    def close(self, *, politely: bool = False) -> None:
        """It does not block. Without a goodbye, the server logs an error."""
        if politely:
            with suppress(OSError):
                self._sock.setblocking(False)
                self._sock.send(_GOODBYE)
        self._sock.close()


def _with_tls(sock: socket.socket, host: str, tls: ssl.SSLContext, deadline: float) -> socket.socket:
    try:
        sock.settimeout(remaining_s(deadline))
        sock.sendall(_TLS_REQUEST)
        if (answer := sock.recv(1)) != b"S":
            raise {b"N": NoTls, b"": ConnectionError}.get(answer, NotPostgres)
    except BaseException:
        sock.close()
        raise
    return start_tls(sock, host, tls, deadline)
