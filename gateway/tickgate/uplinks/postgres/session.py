"""One connection to the server, which is kept open. The jobs that it gives out block: run them on a worker."""

import ssl
import threading
import time
from collections.abc import Callable
from functools import partial

from pg8000.exceptions import DatabaseError
from pg8000.native import Connection

from tickgate.kit.secrets import read_secret
from tickgate.kit.uplinks import Accepted, Outcome, Rejected
from tickgate.net.http.deadline import longest_exchange_s
from tickgate.net.tls import client_context
from tickgate.net.url import read_address
from tickgate.uplinks.postgres.faults import Unusable, is_hang_up, judge, state_of
from tickgate.uplinks.postgres.options import PostgresOptions
from tickgate.uplinks.postgres.stream import Stream
from tickgate.uplinks.postgres.table import COLUMNS, KEY, Table

MAX_IDLE_S = 120.0  # A router may have forgotten an older connection, and would drop its packets in silence.

_CONNECT_S = 5.0
_LOOKUP_S = 10.0
_STATEMENT_SHARE = 0.8  # Of the timeout, so that the server gives up first and says why.
_KIND = "SELECT relkind FROM pg_class WHERE oid = to_regclass(:name)"
_TIMESCALE = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'timescaledb'"
_UNIQUE_KEYS = (
    "SELECT array_agg(attname::text) FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey) "
    "WHERE indrelid = to_regclass(:name) AND indisunique GROUP BY indexrelid"
)


class Session:
    def __init__(self, options: PostgresOptions, table: Table) -> None:
        self._options, self._table = options, table
        self._insert_sql = table.insert_sql().replace("$1", ":records")
        self._connect_s = max(min(_CONNECT_S, options.timeout), options.timeout / 2)
        self._stream: Stream | None = None
        self._tls: ssl.SSLContext | None = None
        self._connection: Connection
        self._password = ""
        self._used_at = 0.0
        self._in_use = threading.Lock()
        self._closes = self._closes_before_job = 0

    def longest_s(self, request_bytes: int = 0) -> float:
        """A call that takes longer is stuck in DNS or on the disk. It may try, log in afresh, and try again."""
        timeout_s = self._options.timeout
        return _LOOKUP_S + self._connect_s + timeout_s + 2 * longest_exchange_s(timeout_s, request_bytes)

    def connect_job(self, *, keeps_table: bool) -> Callable[[], Outcome]:
        """Log in, make the table if it is absent, and see that it takes rows."""
        return partial(self._attempt, partial(self._prepare, keeps_table), self._closes)

    def insert_job(self, records: str) -> Callable[[], Outcome]:
        return partial(self._attempt, partial(self._insert, records), self._closes)

    def close(self) -> None:
        """From any thread. A job that was given out is cut short, and closes the connection as it ends."""
        self._closes += 1
        self._close()

    @property
    def _close_wanted(self) -> bool:
        return self._closes != self._closes_before_job

    def _close(self) -> None:
        if self._in_use.acquire(blocking=False):
            self._hang_up()
            self._in_use.release()
        elif stream := self._stream:
            stream.interrupt()

    def _attempt(self, work: Callable[[], None], closes: int) -> Outcome:
        self._closes_before_job = closes
        with self._in_use:
            outcome: Outcome = Accepted()
            try:
                work()
            except Exception as error:  # The driver raises errors of any type at bytes that it does not expect.
                options = self._options
                outcome = judge(error, str(options.address), self._table.name, options.user, self._password)
                if not (isinstance(outcome, Rejected) and self._rolls_back()):
                    self._hang_up()
                if isinstance(error, ssl.SSLError) or self._used_at:
                    self._tls = None  # Certificates are slow to load, so not while the server is out of reach.
        if self._close_wanted:
            self._close()
        return outcome

    def _log_in(self) -> None:
        self._hang_up()
        options, self._used_at = self._options, 0.0
        options.address = address = read_address(options)
        self._password = read_secret("password", options.password_file, options.password_env) or address.password or ""
        if address.uses_tls and self._tls is None:
            self._tls = client_context(options.ca_file, options.cert_file, options.key_file)
        self._stream = Stream(address, self._tls if address.uses_tls else None, self._connect_s, options.timeout)
        self._used_at = time.monotonic()
        if self._close_wanted:
            raise ConnectionError
        self._connection = Connection(
            options.user,
            database=options.database,
            password=self._password,
            application_name="tickgate",
            startup_params={"client_encoding": "UTF8"},
            sock=self._stream,
            ssl_context=False,
        )

    def _prepare(self, keeps_table: bool) -> None:
        self._log_in()
        self._begin()
        run, name = self._connection.run, self._table.quoted
        if is_absent := not (kind := run(_KIND, name=name)):
            self._create()
        run(self._insert_sql, records="[]")
        if kind in ([["r"]], [["p"]]):  # A view has no index of its own.
            self._check_key([set(columns) for (columns,) in run(_UNIQUE_KEYS, name=name)])
        run("COMMIT" if is_absent and keeps_table else "ROLLBACK")

    def _create(self) -> None:
        run, table = self._connection.run, self._table
        try:
            run(table.create_sql())
        except DatabaseError as error:
            if state_of(error) != "42501":
                raise
            raise Unusable(
                f'table {table.name} does not exist, and role "{self._options.user}" may not make it. Check its name, '
                "make it as docs/reference/sinks/postgres.md shows, or grant the role CREATE on the schema."
            ) from None
        if timescale := run(_TIMESCALE):
            run(f"SELECT {timescale[0][0]}.create_hypertable('{table.quoted}', 'time')")
        else:
            run(f"CREATE INDEX ON {table.quoted} USING brin (time)")

    def _check_key(self, unique_keys: list[set[str]]) -> None:
        """With no key, a resend is stored twice. With a narrower one, new readings are taken for resends."""
        ours = [key for key in unique_keys if key <= COLUMNS.keys()]
        if not ours or any(key != set(KEY) for key in ours):
            raise Unusable(
                f"table {self._table.name} cannot tell a resend from a new reading. "
                f"Give it PRIMARY KEY ({', '.join(KEY)}), and no other unique index on this sink's columns."
            )

    def _insert(self, records: str) -> None:
        if self._stream is not None and time.monotonic() - self._used_at < MAX_IDLE_S:
            try:
                return self._commit(records)
            except Exception as error:  # A server or a pooler may close an idle connection at any moment.
                if self._close_wanted or not is_hang_up(error):
                    raise
        self._log_in()
        return self._commit(records)

    def _commit(self, records: str) -> None:
        self._begin(len(records.encode()))
        self._connection.run(self._insert_sql, records=records)
        self._connection.run("COMMIT")
        self._used_at = time.monotonic()

    def _begin(self, request_bytes: int = 0) -> None:
        """The server has limits too. Else each attempt on a locked table would leave a process waiting there, and a
        transaction whose link has died would lock its rows against our resend for hours."""
        assert self._stream is not None
        self._stream.begin(request_bytes)
        timeout_s = self._options.timeout
        self._connection.run(
            f"BEGIN; SET LOCAL statement_timeout = {1000 * timeout_s * _STATEMENT_SHARE:.0f}; SET LOCAL "
            f"idle_in_transaction_session_timeout = {1000 * longest_exchange_s(timeout_s, request_bytes):.0f}"
        )

    def _rolls_back(self) -> bool:
        try:
            self._connection.run("ROLLBACK")
        except Exception:
            return False
        return True

    def _hang_up(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.close(politely=True)
