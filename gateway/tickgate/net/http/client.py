"""Posting to one server, over a connection that is kept open. It follows no redirect and no HTTPS_PROXY, so readings
and secrets go only where the graph file says. Every call but `close` blocks: make it on a worker."""

import http.client
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from tickgate.kit.secrets import CredentialError
from tickgate.net.http.deadline import TimedSocket, longest_exchange_s
from tickgate.net.http.login import Login
from tickgate.net.http.options import WebOptions
from tickgate.net.http.replies import Reply
from tickgate.net.proxy import ProxyError
from tickgate.net.tcp import open_socket
from tickgate.net.tls import client_context, explain_certificate_error
from tickgate.net.url import read_address

MAX_REPLY_BYTES = 65_536
NO_ANSWER = "no answer in time. Check the network, the firewall, the host and port, and the server."

_CONNECT_S = 5.0  # With the wait between retries, delivery resumes within 15 s.
_LOOKUP_S = 10.0
MAX_IDLE_S = 120.0  # A router may have forgotten an older connection, and would drop its packets in silence.
_PROXY_LOGIN = 407
_HUNG_UP = (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)


class WebError(Exception):
    """There is no reply. The message gives the cause and the fix, holds no secret, and is the same on each try."""


class _FinalResponse(http.client.HTTPResponse):
    """http.client reads past a 100, but would take any other interim reply, such as 103, for the answer."""

    def _read_status(self) -> tuple[str, int, str]:
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if 101 < status < 200 else status, reason


class Client:
    def __init__(self, options: WebOptions, token_scheme: str = "Bearer") -> None:
        self._options, self._token_scheme = options, token_scheme
        self._tls: ssl.SSLContext | None = None
        self._sock: socket.socket | None = None
        self._used_at = 0.0
        self._in_use = threading.Lock()
        self._close_wanted = False

    def longest_s(self, request_bytes: int = 0) -> float:
        """A call that takes longer is stuck in DNS or on the disk."""
        return _LOOKUP_S + self._connect_s + longest_exchange_s(self._options.timeout, request_bytes)

    def connect(self) -> None:
        with self._call():
            if (address := read_address(self._options)) != self._options.address:
                self._options.address, self._tls = address, None
            Login(self._options, self._token_scheme)  # A missing secret shows now, before any record is committed to.
            self._open()

    def post(self, target: str, body: bytes | None, headers: Mapping[str, str], method: str = "POST") -> Reply:
        with self._call():
            login = Login(self._options, self._token_scheme)
            headers = {"User-Agent": "tickgate", **login.headers, **headers}
            if self._sock is not None and time.monotonic() - self._used_at < MAX_IDLE_S:
                with suppress(*_HUNG_UP):  # A server may close an idle connection at any moment.
                    return self._exchange(self._sock, method, target, body, headers, login)
            return self._exchange(self._open(), method, target, body, headers, login)

    def close(self) -> None:
        """From any thread. A call under way closes the connection as it ends."""
        self._close_wanted = True
        if self._in_use.acquire(blocking=False):
            self._forget()
            self._in_use.release()

    @property
    def _connect_s(self) -> float:
        return max(min(_CONNECT_S, self._options.timeout), self._options.timeout / 2)

    @contextmanager
    def _call(self) -> Iterator[None]:
        with self._in_use:
            self._close_wanted = False
            try:
                yield
            except CredentialError as error:
                raise WebError(str(error)) from None
            except ProxyError as error:
                self._close_wanted = True
                raise WebError(f"{self._options.address}: {error}") from None
            except (OSError, ValueError, http.client.HTTPException) as error:
                self._close_wanted = True
                if isinstance(error, ssl.SSLError):
                    self._tls = None
                raise WebError(self._explain(error)) from None
            finally:
                if self._close_wanted:
                    self._forget()

    def _explain(self, error: Exception) -> str:
        address, via = self._options.address, self._options.via
        if via and not address.uses_tls and isinstance(error, _HUNG_UP):
            return f"{address}: {via} hung up with no answer. Check its login, and that it allows this machine."
        if via:
            return f"{address}, through {via}: {_explain(error)}"
        variable = "HTTPS_PROXY" if address.uses_tls else "HTTP_PROXY"
        is_unreached = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
        if is_unreached and (os.environ.get(variable) or os.environ.get(variable.lower())):
            return f"{address}: {_explain(error)} {variable} is ignored; if the server is behind it, set proxy."
        return f"{address}: {_explain(error)}"

    def _open(self) -> socket.socket:
        self._hang_up()
        options, address = self._options, self._options.address
        if address.uses_tls and self._tls is None:
            self._tls = client_context(options.ca_file, options.cert_file, options.key_file)
        if options.via is None:
            endpoints = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
            self._sock = open_socket(address.host, endpoints, self._tls, time.monotonic() + self._connect_s)
        elif address.uses_tls:
            self._sock = options.via.tunnel(address, self._tls, self._connect_s)
        else:  # Most proxies make tunnels only to port 443, so they are given the request itself.
            self._sock = options.via.connect(self._connect_s)
        self._used_at = time.monotonic()
        return self._sock

    def _exchange(
        self,
        sock: socket.socket,
        method: str,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str],
        login: Login,
    ) -> Reply:
        address, timeout_s = self._options.address, self._options.timeout
        forwarder = None if address.uses_tls else self._options.via
        if forwarder:
            target = f"http://{str(address).removesuffix(':80')}{target}"
            headers = {"Cache-Control": "no-cache", **headers}  # Or a GET could be answered, and never passed on.
        connection = http.client.HTTPConnection(address.host, address.port)
        connection.response_class = _FinalResponse
        connection.default_port = 443 if address.uses_tls else 80  # Which the Host header leaves out.
        connection.sock = TimedSocket(
            sock, timeout_s, time.monotonic() + longest_exchange_s(timeout_s, len(body or b""))
        )
        with suppress(*_HUNG_UP):  # A server may answer 413 or 401, and hang up, before it has read the body.
            connection.request(method, target, body, headers)
        with connection.getresponse() as response:
            content = b""
            with suppress(*_HUNG_UP if response.status >= 300 else ()):  # Hanging up on an unread body is a reset.
                content = response.read(MAX_REPLY_BYTES)
            if response.will_close or not response.isclosed() or response.status >= 300:
                self._hang_up()  # After a refusal, the server may not have read all of the request.
        self._used_at = time.monotonic()
        if forwarder and response.status == _PROXY_LOGIN:
            raise ProxyError(forwarder.explain(response.status))
        return Reply(response.status, response.headers, content, login.quote, forwarder)

    def _hang_up(self) -> None:
        sock, self._sock = self._sock, None
        if sock is not None:
            sock.close()

    def _forget(self) -> None:
        """Certificates are slow to load, so they are read again only if the server has seen them."""
        if self._used_at:
            self._tls, self._used_at = None, 0.0
        self._hang_up()


def _explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return explain_certificate_error(error)
    if isinstance(error, socket.gaierror):
        return "the host name cannot be found. Check its spelling, the network and DNS."
    if isinstance(error, ConnectionRefusedError):
        return "connection refused. Check that the server is running, and the port."
    if isinstance(error, _HUNG_UP):
        return "it hung up with no answer. Check whether it wants https:// or a client certificate, and see its log."
    if isinstance(error, ssl.SSLError):
        return (
            "the TLS handshake failed. Use http:// if this port has no TLS; "
            "set cert_file and key_file if it wants a client certificate."
        )
    if isinstance(error, OSError):
        return NO_ANSWER  # A dead route times out on one try and is "unreachable" on the next.
    return "it does not answer in HTTP. Check the port, and whether it wants https://."
