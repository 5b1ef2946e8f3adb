"""Making a TCP connection on the event loop."""

import asyncio
import socket
from contextlib import ExitStack

from tickgate.kit.blocking import Worker

_CONNECT_TIMEOUT_S = 5.0
_TCP_OPTIONS = {
    socket.TCP_NODELAY: 1,
    # A peer that has lost power never says so. With these the kernel finds it out within a minute.
    socket.TCP_KEEPIDLE: 30,
    socket.TCP_KEEPINTVL: 10,
    socket.TCP_USER_TIMEOUT: 60_000,
}


async def connect(host: str, port: int, resolver: Worker) -> socket.socket:
    """A non-blocking connection, to the first of the host's addresses that takes it. Raises OSError."""
    found = await resolver.call(lambda: socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), _CONNECT_TIMEOUT_S)
    resolver.close()
    failure = OSError()
    for family, kind, protocol, _, address in found:
        try:
            with ExitStack() as on_failure:
                connection = on_failure.enter_context(socket.socket(family, kind, protocol))
                connection.setblocking(False)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for name, value in _TCP_OPTIONS.items():
                    connection.setsockopt(socket.IPPROTO_TCP, name, value)
                async with asyncio.timeout(_CONNECT_TIMEOUT_S / len(found)):
                    await asyncio.get_running_loop().sock_connect(connection, address)
                on_failure.pop_all()
                return connection
        except OSError as error:
            failure = error
    raise failure
