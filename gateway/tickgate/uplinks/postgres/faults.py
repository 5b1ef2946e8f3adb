"""What each failure means for the records, and how its owner can mend it."""

import socket
import ssl

from pg8000.exceptions import DatabaseError, InterfaceError

from tickgate.kit.secrets import CredentialError
from tickgate.kit.uplinks import Rejected, TryAgain
from tickgate.net.tls import explain_certificate_error
from tickgate.uplinks.postgres.stream import NoTls, NotPostgres

NO_ANSWER = "no answer in time. Check the network, the firewall, the host and port, and the server."

_MAX_QUOTED_CHARACTERS = 300
# SQLSTATEs, or their classes: bad data, a constraint, a row too large to index, and a trigger's RAISE or ASSERT.
_OF_THE_RECORD = ("22", "23", "54", "P0001", "P0004")
_OTHER_COLUMNS = "The table's columns are not this sink's. Set table to a new name, and it is made."
_TOO_SLOW = "See what locks the table, or raise timeout, or lower max_records."
_ADVICE = {
    "25006": "It is a standby, or set to be read-only. Put the primary in url.",
    "28000": "Check the role, that pg_hba.conf lets this machine in, and whether it wants ?sslmode=verify-full in url.",
    "28P01": "Check the role, and the password in password_file.",
    "3D000": "Create the database, or check its name in url.",
    "3F000": "Create the schema, or check its name in table.",
    "42501": "As its owner, run: GRANT INSERT ON {table} TO {user}. The role needs USAGE on the schema too.",
    "42703": _OTHER_COLUMNS,
    "42804": _OTHER_COLUMNS,
    "42P01": "The table has gone. It is made again, if the role may do that.",
    "53100": "Make room on the server's disk.",
    "53300": "Close other connections, or raise its max_connections.",
    "55P03": _TOO_SLOW,
    "57014": _TOO_SLOW,
    "57P03": "It is starting or stopping.",
}


class Unusable(Exception):
    """The server answers, but its table will not do. The message gives the cause and the fix."""


def state_of(error: BaseException) -> str:
    return str(error.args[0].get("C", "")) if isinstance(error, DatabaseError) else ""


def is_hang_up(error: BaseException) -> bool:
    cause = _cause_of(error)
    is_end_of_file = isinstance(cause, InterfaceError) and cause.args == ("network error",)
    return is_end_of_file or isinstance(cause, ConnectionError | ssl.SSLEOFError | ssl.SSLZeroReturnError)


def judge(error: Exception, server: str, table: str, user: str, password: str) -> Rejected | TryAgain:
    if isinstance(error, CredentialError):
        return TryAgain(str(error))
    if not isinstance(error, DatabaseError):
        return TryAgain(f"{server}: {_explain(error)}")
    state, said = state_of(error), _quoted(str(error.args[0].get("M", "")), password)
    reason = f"{server} answered: {said} ({_quoted(state, '')})"
    if state.startswith(_OF_THE_RECORD):
        return Rejected(reason)
    advice = _ADVICE.get(state, "See the server's log.")
    return TryAgain(f"{reason}. {advice.format(table=table, user=user)}")


def _cause_of(error: BaseException) -> BaseException:
    return error.__cause__ if isinstance(error, InterfaceError) and error.__cause__ else error


def _explain(error: Exception) -> str:
    if isinstance(error, Unusable):
        return str(error)
    if isinstance(error, ConnectionRefusedError):
        return "connection refused. Check that the server is running, its listen_addresses, and the port."
    if is_hang_up(error):
        return "it hung up. Check that it is PostgreSQL, and see its log."
    cause = _cause_of(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return explain_certificate_error(cause)
    if isinstance(cause, InterfaceError) and "not supported" in str(cause):
        return "it wants a kind of login that this sink lacks. Use scram-sha-256 or cert in its pg_hba.conf."
    for kind, text in (
        (socket.gaierror, "the host name cannot be found. Check its spelling, the network and DNS."),
        (NoTls, "it offers no TLS. Set ssl = on in its postgresql.conf, or use no sslmode and no ca_file."),
        (ssl.SSLError, "TLS failed. Check cert_file and key_file, and see the server's log."),
        (OSError, NO_ANSWER),  # A dead route times out on one try and is "unreachable" on the next.
        (NotPostgres | KeyError, "it does not answer as PostgreSQL. Check the port."),
    ):
        if isinstance(cause, kind):
            return text
    return f"the driver raised {type(cause).__name__}. Check the port and the password, and see the server's log."


def _quoted(text: str, password: str) -> str:
    line = " ".join((text.replace(password, "***") if password else text).split())
    return "".join(each if each.isprintable() else "?" for each in line[:_MAX_QUOTED_CHARACTERS])
