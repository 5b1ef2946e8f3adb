"""Opening a TCP connection by a monotonic deadline. It blocks, so call it on a worker."""

import socket
import ssl
import time
from collections.abc import Sequence
from typing import Any


def open_socket(
    host: str, endpoints: Sequence[tuple[Any, ...]], tls: ssl.SSLContext | None, deadline: float
) -> socket.socket:
    """A non-blocking socket to the first of `endpoints` that answers, past its TLS handshake."""
    return start_tls(_connect_any(endpoints, deadline), host, tls, deadline)


def start_tls(sock: socket.socket, host: str, tls: ssl.SSLContext | None, deadline: float) -> socket.socket:
    """Takes `sock` over, and gives it back non-blocking, past the handshake if there is `tls`."""
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls is not None:
            sock.settimeout(remaining_s(deadline))
            sock = tls.wrap_socket(sock, server_hostname=host)
        sock.setblocking(False)
    except BaseException:
        sock.close()
        raise
    return sock


def _connect_any(endpoints: Sequence[tuple[Any, ...]], deadline: float) -> socket.socket:
    errors: list[OSError] = []
    for index, (family, kind, protocol, _, endpoint) in enumerate(endpoints):
        sock = None
        try:
            sock = socket.socket(family, kind, protocol)
            # A dead IPv6 route must leave time for the addresses behind it.
            sock.settimeout(remaining_s(deadline) / min(2, len(endpoints) - index))
            sock.connect(endpoint)
        except OSError as error:
            errors.append(error)
            if sock is not None:
                sock.close()
        else:
            return sock
    raise next((error for error in errors if isinstance(error, ConnectionRefusedError)), errors[0])


def remaining_s(deadline: float) -> float:
    return max(0.001, deadline - time.monotonic())
