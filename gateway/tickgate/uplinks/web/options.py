"""The options of anything that posts to a web server."""

import re
import string
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from tickgate.kit.options import Duration, OptionError, option
from tickgate.kit.secrets import check_secret_options
from tickgate.uplinks.tls import check_tls_options
from tickgate.uplinks.web.headers import find_header_fault

_DEFAULT_PORTS = {"http": 80, "https": 443}
_MAX_URL_CHARACTERS = 4000


@dataclass(frozen=True)
class Address:
    """A parsed url. As text it is the host and port alone: a webhook's path or query is often its password."""

    host: str
    port: int
    uses_tls: bool
    path: str = field(repr=False)
    query: str = field(repr=False)
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass
class WebOptions:
    url: str = option(help="http://host:port/path, or https:// for TLS", secret=True)
    token_file: Path | None = option(None, help="a file, or a systemd credential, that holds a token")
    token_env: str | None = option(None, help="an environment variable that holds a token", secret=True)
    username: str | None = option(None, help="the user, for basic authentication")
    password_file: Path | None = option(None, help="a file, or a systemd credential, that holds the password")
    password_env: str | None = option(None, help="an environment variable that holds the password", secret=True)
    headers: dict[str, str] = option({}, help="headers that are not secret", secret=True)
    headers_file: Path | None = option(None, help="a file, or a systemd credential, that holds secret headers")
    headers_env: str | None = option(None, help="an environment variable that holds secret headers", secret=True)
    ca_file: Path | None = option(None, help="the CA that signed the server's certificate; default: the system's")
    cert_file: Path | None = option(None, help="a client certificate")
    key_file: Path | None = option(None, help="the client certificate's key, unless cert_file holds it")
    timeout: Duration = option(10.0, help="how long the server has to answer in full", min=0.1, max=600)
    gzip: bool = option(False, help="compress each request")

    def __post_init__(self) -> None:
        self.address = _parse_url(self.url)
        check_secret_options("token", self.token_file, self.token_env)
        check_secret_options("password", self.password_file, self.password_env)
        check_secret_options("headers", self.headers_file, self.headers_env)
        check_tls_options(self.address.uses_tls, self.ca_file, self.cert_file, self.key_file)
        if fault := find_header_fault(self.headers):
            raise OptionError("headers", fault)
        self._check_login()

    def warnings(self) -> dict[str, str]:
        warnings, visible = {}, "that all who read this file can see"
        if self.address.password:
            warnings["url"] = f"holds a password {visible}; use password_file or password_env"
        if any(re.search(r"(?i)authorization|api-?key|token|secret", name) for name in self.headers):
            warnings["headers"] = f"holds a secret {visible}; use token_file or headers_file"
        return warnings

    def _check_login(self) -> None:
        address = self.address
        user, names_password = self.username or address.username, self.password_file or self.password_env
        if self.username and address.username:
            raise OptionError("username", "url names a user too; keep one of them")
        if user and (":" in user or not user.isprintable()):
            raise OptionError("username" if self.username else "url", 'a user\'s name is printable, and has no ":"')
        if names_password and address.password:
            raise OptionError("url", "holds a password, and so does password_file or password_env; take it out of url")
        if names_password and not user:
            key = "password_file" if self.password_file else "password_env"
            raise OptionError(key, "a password needs a user; set username")
        if (user or address.password) and (self.token_file or self.token_env):
            raise OptionError("token_file" if self.token_file else "token_env", "set a token or a user, not both")


def _parse_url(url: str) -> Address:
    # No error quotes the url, or any part of it: a mistyped one can have the password anywhere.
    malformed = OptionError(
        "url",
        f'must look like http://host:8080/path or https://host/path, with no "#", in {_MAX_URL_CHARACTERS} characters. '
        "Put an IPv6 address in [brackets], and a password in password_file",
    )
    url = url.strip()
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise malformed from None
    is_plain = url.isprintable() and "#" not in url and len(url) <= _MAX_URL_CHARACTERS
    if parts.scheme not in _DEFAULT_PORTS or not re.fullmatch(r"[\w.:%-]+", host) or port == 0 or not is_plain:
        raise malformed
    path, query = (quote(part, safe=string.punctuation) for part in (parts.path, parts.query))
    username, password = (unquote(part) if part else None for part in (parts.username, parts.password))
    return Address(host, port or _DEFAULT_PORTS[parts.scheme], parts.scheme == "https", path, query, username, password)
