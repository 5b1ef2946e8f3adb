"""Opening a socket to a broker. Everything that blocks runs on a worker, against a deadline."""

import socket
import ssl
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from tickgate.kit.secrets import CredentialError, read_secret
from tickgate.kit.uplinks import RunBlocking
from tickgate.net.mqtt.options import BrokerOptions
from tickgate.net.tcp import open_socket
from tickgate.net.tls import client_context, explain_certificate_error
from tickgate.net.url import ServerAddress, read_address

if TYPE_CHECKING:
    from tickgate.net.proxy import Proxy

_LOOKUP_TIMEOUT_S = 6.0  # The resolver gives a dead name server 5 s before it asks the next.
_MARGIN_S = 0.5  # The socket times out first, so the worker is free for the next attempt.

NO_ANSWER = "no answer. Check the network, the firewall, and the host and port in url."


class LinkError(Exception):
    """There is no connection. The message gives the cause and the fix, and is the same on each try."""


async def load_credentials(
    options: BrokerOptions, run_blocking: RunBlocking, timeout_s: float
) -> tuple[str | None, ssl.SSLContext | None]:
    """The password and the TLS context. They and a `url_file` are read afresh, so a rotation needs no restart."""

    def load() -> tuple[str | None, ssl.SSLContext | None]:
        options.address = read_address(options)
        password = read_secret("password", options.password_file, options.password_env) or options.address.password
        if not options.address.uses_tls:
            return password, None
        context = client_context(options.ca_file, options.cert_file, options.key_file)
        if options.alpn:
            context.set_alpn_protocols([options.alpn])
        return password, context

    try:
        return await run_blocking(load, timeout_s)
    except CredentialError as error:
        raise LinkError(str(error)) from None
    except TimeoutError:
        raise LinkError("reading the password or certificates does not finish. Check the disk.") from None


async def look_up(address: ServerAddress, run_blocking: RunBlocking) -> Sequence[tuple[Any, ...]]:
    try:
        return await run_blocking(
            lambda: socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM), _LOOKUP_TIMEOUT_S
        )
    except OSError:
        raise LinkError("the host name cannot be found. Check its spelling in url, the network and DNS.") from None


async def dial(
    host: str,
    endpoints: Sequence[tuple[Any, ...]],
    tls: ssl.SSLContext | None,
    run_blocking: RunBlocking,
    timeout_s: float,
) -> socket.socket:
    """A non-blocking socket to the first of `endpoints` that answers, past its TLS handshake."""
    deadline = time.monotonic() + timeout_s
    return await _open(lambda: open_socket(host, endpoints, tls, deadline), run_blocking, timeout_s)


async def tunnel(
    proxy: "Proxy", address: ServerAddress, tls: ssl.SSLContext | None, run_blocking: RunBlocking, timeout_s: float
) -> socket.socket:
    """As `dial`, but through the proxy, which looks the broker's name up."""
    from tickgate.net.proxy import ProxyError

    try:
        return await _open(lambda: proxy.tunnel(address, tls, timeout_s), run_blocking, _LOOKUP_TIMEOUT_S + timeout_s)
    except (ProxyError, CredentialError) as error:
        raise LinkError(str(error)) from None


async def _open(connect: Callable[[], socket.socket], run_blocking: RunBlocking, timeout_s: float) -> socket.socket:
    opened: Future[socket.socket] = Future()
    try:
        await run_blocking(lambda: opened.set_result(connect()), timeout_s + _MARGIN_S)
    except BaseException as error:
        opened.add_done_callback(lambda late: late.result().close())  # The worker may yet succeed, for nobody.
        if isinstance(error, OSError):
            raise LinkError(_explain(error)) from None
        raise
    return opened.result()


def _explain(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return explain_certificate_error(error)
    if isinstance(error, ConnectionRefusedError):
        return "connection refused. Check that the broker is running, and the port in url."
    if isinstance(error, ssl.SSLError) and "no application protocol" in str(error):  # Python has no name for it.
        return "it does not know the protocol that alpn names. Correct alpn, or take it out."
    if isinstance(error, ssl.SSLError | ConnectionError):
        return (
            "the TLS handshake failed. Use mqtt:// or ws:// if this port has no TLS; "
            "set cert_file and key_file if it wants a client certificate."
        )
    return NO_ANSWER  # A dead route times out on one try and is "unreachable" on the next.
