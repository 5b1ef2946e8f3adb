"""The options of anything that posts to a web server."""

import re
import string
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from tickgate.kit.options import Duration, OptionError, option
from tickgate.kit.secrets import check_secret_options
from tickgate.net.http.headers import find_header_fault
from tickgate.net.proxy import proxy_of
from tickgate.net.tls import check_tls_options
from tickgate.net.url import (
    PASSWORD_IN_URL,
    UNREAD,
    WEB_PORTS,
    ServerAddress,
    address_of,
    check_login,
    is_url_kept_apart,
)

_MAX_URL_CHARACTERS = 4000
_URL_HELP = "http://host:port/path, or https:// for TLS"


@dataclass
class WebOptions:
    url: str = option("", help=_URL_HELP, secret=True)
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
    url_file: Path | None = option(None, help="a file, or a systemd credential, that holds the url")
    url_env: str | None = option(None, help="an environment variable that holds the url", secret=True)
    _: KW_ONLY
    proxy: str = option("", help="an HTTP proxy to go through: http://host:3128, or http://user@host:3128", secret=True)
    proxy_password_file: Path | None = option(None, help="a file, or a systemd credential, with the proxy's password")
    proxy_password_env: str | None = option(None, help="an environment variable with the proxy's password", secret=True)

    _may_set_content_type = False

    def __post_init__(self) -> None:
        is_apart = is_url_kept_apart(self.url, self.url_file, self.url_env, _URL_HELP)
        self.address = UNREAD if is_apart else _parse_url(self.url)
        check_secret_options("token", self.token_file, self.token_env)
        check_secret_options("password", self.password_file, self.password_env)
        check_secret_options("headers", self.headers_file, self.headers_env)
        check_tls_options(self.address.uses_tls, self.ca_file, self.cert_file, self.key_file)
        if fault := find_header_fault(self.headers, but_content_type=self._may_set_content_type):
            raise OptionError("headers", fault)
        self._check_login()
        self.via = proxy_of(self.proxy, self.proxy_password_file, self.proxy_password_env)

    def warnings(self) -> dict[str, str]:
        warnings = {"url": PASSWORD_IN_URL} if self.url and self.address.password else {}
        if any(re.search(r"(?i)authorization|api-?key|token|secret", name) for name in self.headers):
            warnings["headers"] = "holds a secret that all who read this file can see; use token_file or headers_file"
        if not self.via and (self.proxy_password_file or self.proxy_password_env):
            key = "proxy_password_file" if self.proxy_password_file else "proxy_password_env"
            warnings[key] = "is not used, since there is no proxy"
        return warnings | (self.via.warnings() if self.via else {})

    def _check_login(self) -> None:
        address = self.address
        check_login(address, self.username, self.password_file, self.password_env)
        user = self.username or address.username
        if user and (":" in user or not user.isprintable()):
            raise OptionError("username" if self.username else "url", 'a user\'s name is printable, and has no ":"')
        if (user or address.password) and (self.token_file or self.token_env):
            raise OptionError("token_file" if self.token_file else "token_env", "set a token or a user, not both")


def _parse_url(url: str) -> ServerAddress:
    url = url.strip()
    with suppress(ValueError):
        parts = urlsplit(url)
        address = address_of(parts, (parts.hostname or "").encode("idna").decode(), WEB_PORTS)
        if url.isprintable() and "#" not in url and len(url) <= _MAX_URL_CHARACTERS:
            path, query = (quote(part, safe=string.punctuation) for part in (parts.path, parts.query))
            return replace(address, path=path, query=query)
    raise OptionError(
        "url",
        f'must look like http://host:8080/path or https://host/path, with no "#", in {_MAX_URL_CHARACTERS} characters. '
        "Put an IPv6 address in [brackets], and a password in password_file",
    )
