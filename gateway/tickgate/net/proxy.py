"""Reaching a server through an HTTP proxy. Only the graph file names one: HTTPS_PROXY and NO_PROXY are never obeyed."""

import re
import socket
import ssl
import time
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from tickgate.kit.options import OptionError
from tickgate.kit.secrets import check_secret_options, read_secret
from tickgate.net.tcp import open_socket, remaining_s, start_tls
from tickgate.net.url import ServerAddress, address_of

_MAX_URL_CHARACTERS = 1000
_MAX_HEAD_BYTES = 16_384
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] +(\d{3})\b")
_NOT_A_PROXY = "does not answer as an HTTP proxy. Check the port in proxy."


class ProxyError(Exception):
    """The message is to follow the server's name. It gives the cause and the fix, and is the same on each try."""


class Proxy:
    """The keys `proxy`, `proxy_password_file` and `proxy_password_env`. Making one opens nothing."""

    def __init__(self, url: str, password_file: Path | None, password_env: str | None) -> None:
        self.address = _parse_url(url.strip())
        self._password_file, self._password_env = password_file, password_env
        if password_file or password_env:
            key = "proxy_password_file" if password_file else "proxy_password_env"
            if self.address.password:
                raise OptionError("proxy", f"holds a password, and so does {key}; take it out of proxy")
            if not self.address.username:
                raise OptionError(key, 'a password needs a user; put it in proxy, as in "http://USER@host:3128"')

    def __str__(self) -> str:
        return f"proxy {self.address}"

    def warnings(self) -> dict[str, str]:
        if not self.address.password:
            return {}
        return {"proxy": "holds a password that all who read this file can see; use proxy_password_file"}

    def read_password(self) -> str:
        """It may block. Raises CredentialError."""
        return read_secret("proxy_password", self._password_file, self._password_env) or self.address.password or ""

    def authorization(self) -> str | None:
        """The value of Proxy-Authorization. It may block. Raises CredentialError."""
        pair = f"{self.address.username or ''}:{self.read_password()}"
        return None if pair == ":" else f"Basic {b64encode(pair.encode(errors='surrogateescape')).decode()}"

    def connect(self, timeout_s: float) -> socket.socket:
        """A non-blocking socket to the proxy itself. It blocks, for DNS and then `timeout_s`. Raises ProxyError."""
        return self._connect(timeout_s)[0]

    def tunnel(self, server: ServerAddress, tls: ssl.SSLContext | None, timeout_s: float) -> socket.socket:
        """A non-blocking socket to `server`, past its TLS handshake. The proxy looks the server's name up.

        It blocks, for DNS and then `timeout_s`. Raises ProxyError, CredentialError, or the handshake's OSError.
        """
        place = str(server).encode("idna").decode()
        lines = [f"CONNECT {place} HTTP/1.1", f"Host: {place}", "User-Agent: tickgate"]
        if authorization := self.authorization():
            lines.append(f"Proxy-Authorization: {authorization}")
        sock, deadline = self._connect(timeout_s)
        try:
            status = self._ask(sock, "\r\n".join([*lines, "", ""]).encode(), deadline)
            if status // 100 != 2:
                raise ProxyError(self.explain(status))
        except BaseException:
            sock.close()
            raise
        return start_tls(sock, server.host, tls, deadline)

    def explain(self, status: int) -> str:
        return f"{self} answered {status}. {self.advice(status)}"

    def advice(self, status: int) -> str:
        if status in (401, 407) and self.address.username:  # Tinyproxy answers a wrong password with 401.
            return "Check its user and password, and that it takes Basic authentication."
        if status in (401, 407):
            return "It wants a login: put the user in proxy, and set proxy_password_file."
        if status == 403:
            return "Ask whoever runs it to allow this machine to reach this host and port."
        if status >= 500:
            return "It cannot reach the server. Check the host and port in url, and that the server is running."
        return "Check that it is a proxy, and allows CONNECT."

    def _connect(self, timeout_s: float) -> tuple[socket.socket, float]:
        try:
            endpoints = socket.getaddrinfo(self.address.host, self.address.port, type=socket.SOCK_STREAM)
            deadline = time.monotonic() + timeout_s
            return open_socket(self.address.host, endpoints, None, deadline), deadline
        except socket.gaierror:
            raise ProxyError(f"{self} cannot be found. Check its spelling, the network and DNS.") from None
        except ConnectionRefusedError:
            raise ProxyError(f"{self} refused the connection. Check that it is running, and its port.") from None
        except OSError:
            raise ProxyError(f"{self} does not answer. Check the network, the firewall, and its port.") from None

    def _ask(self, sock: socket.socket, request: bytes, deadline: float) -> int:
        try:
            sock.settimeout(remaining_s(deadline))
            with suppress(ConnectionError):  # It may refuse this machine, and hang up, before it reads.
                sock.sendall(request)
            while (status := self._read_status(sock, deadline)) < 200:
                pass
        except ConnectionError:
            raise ProxyError(f"{self} hung up. Check its port, and that it allows this machine.") from None
        except OSError:
            raise ProxyError(f"{self} made no connection in time. Check it, and the host and port in url.") from None
        return status

    def _read_status(self, sock: socket.socket, deadline: float) -> int:
        head = bytearray()
        while not head.endswith((b"\n\r\n", b"\n\n")):
            if time.monotonic() >= deadline:
                raise TimeoutError
            sock.settimeout(remaining_s(deadline))
            if not (byte := sock.recv(1)):  # One at a time, since what follows the head is the server's.
                raise ConnectionError
            head += byte
            if len(head) > _MAX_HEAD_BYTES or not b"HTTP/".startswith(head[:5]):
                raise ProxyError(f"{self} {_NOT_A_PROXY}")
        if not (found := _STATUS_LINE.match(head)):
            raise ProxyError(f"{self} {_NOT_A_PROXY}")
        return int(found[1])


def proxy_of(url: str, password_file: Path | None, password_env: str | None) -> Proxy | None:
    """An empty `url` means none, whatever the other keys say, so that a var can leave it out on some boxes."""
    check_secret_options("proxy_password", password_file, password_env)
    return Proxy(url, password_file, password_env) if url.strip() else None


def _parse_url(url: str) -> ServerAddress:
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        address = address_of(parts, (parts.hostname or "").encode("idna").decode(), {"http": 80})
        is_bare = not (parts.path.strip("/") or parts.query or parts.fragment)
        if is_bare and ":" not in (address.username or "") and url.isprintable() and len(url) <= _MAX_URL_CHARACTERS:
            return address
    raise OptionError(
        "proxy",
        "must look like http://host:3128 or http://user@host:3128, even for a url that uses TLS. "
        "SOCKS, PAC files and https:// proxies are not supported. Put a password in proxy_password_file",
    )
