"""The keys of a `postgres` sink."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from tickgate.kit.options import Duration, OptionError, option
from tickgate.kit.secrets import check_secret_options
from tickgate.net.tls import check_tls_options
from tickgate.net.url import PASSWORD_IN_URL, UNREAD, ServerAddress, address_of, check_login, is_url_kept_apart

_PORTS = {"postgres": 5432, "postgresql": 5432}
_URL_HELP = "postgres://user@host:5432/database, with ?sslmode=verify-full for TLS"
_USES_TLS = {"disable": False, "require": True, "verify-ca": True, "verify-full": True}
_MAX_URL_CHARACTERS = 4000


@dataclass
class PostgresOptions:
    url: str = option("", help=_URL_HELP, secret=True)
    table: str = option("readings", help="the table, or schema.table; it is made if it is absent")
    username: str | None = option(None, help="the role to log in as, unless url names it")
    password_file: Path | None = option(None, help="a file, or a systemd credential, that holds the password")
    password_env: str | None = option(None, help="an environment variable that holds the password", secret=True)
    url_file: Path | None = option(None, help="a file, or a systemd credential, that holds the url")
    url_env: str | None = option(None, help="an environment variable that holds the url", secret=True)
    ca_file: Path | None = option(None, help="the CA that signed the server's certificate; default: the system's")
    cert_file: Path | None = option(None, help="a client certificate")
    key_file: Path | None = option(None, help="the client certificate's key, unless cert_file holds it")
    timeout: Duration = option(10.0, help="how long the server has to answer", min=0.1, max=600)
    max_records: int = option(500, help="the most records in one transaction", min=1, max=5000)

    def __post_init__(self) -> None:
        is_apart = is_url_kept_apart(self.url, self.url_file, self.url_env, _URL_HELP)
        check_secret_options("password", self.password_file, self.password_env)
        check_tls_options(True, self.ca_file, self.cert_file, self.key_file)
        self.address = UNREAD if is_apart else _parse_url(self.url.strip(), bool(self.ca_file or self.cert_file))
        if is_apart:
            return
        if not self.user:
            raise OptionError("url", 'names no role to log in as. Put one before the host, as in "postgres://shed@"')
        if not (self.user + self.database).isprintable():
            raise OptionError("username" if self.username else "url", "the role and the database must be printable")
        check_login(self.address, self.username, self.password_file, self.password_env)

    @property
    def user(self) -> str:
        return self.username or self.address.username or ""

    @property
    def database(self) -> str:
        return unquote(self.address.path.strip("/")) or self.user

    def warnings(self) -> dict[str, str]:
        return {"url": PASSWORD_IN_URL} if self.url and self.address.password else {}


def _parse_url(url: str, has_certificates: bool) -> ServerAddress:
    address = _address_of(url)
    parameters = dict(parse_qsl(address.query.lower(), keep_blank_values=True))
    mode = parameters.pop("sslmode", "verify-full" if has_certificates else "disable")
    if parameters:
        raise OptionError("url", 'takes only sslmode after its "?". Use ca_file, password_file and the other keys')
    if mode not in _USES_TLS:
        raise OptionError("url", "its sslmode must be verify-full for TLS, or disable for none")
    if has_certificates and not _USES_TLS[mode]:
        raise OptionError("url", "its sslmode turns TLS off, but ca_file or cert_file is set; keep one of them")
    return replace(address, uses_tls=_USES_TLS[mode])


def _address_of(url: str) -> ServerAddress:
    with suppress(ValueError):
        parts = urlsplit(url)
        address = address_of(parts, (parts.hostname or "").encode("idna").decode(), _PORTS)
        is_plain = not {"/", "@"} & set(parts.path.strip("/")) and "#" not in url and "%2" not in address.host
        if is_plain and url.isprintable() and len(url) <= _MAX_URL_CHARACTERS:
            return address
    raise OptionError(
        "url",
        "must look like postgres://user@host:5432/database, with one host. "
        "Put an IPv6 address in [brackets], and a password in password_file",
    )
