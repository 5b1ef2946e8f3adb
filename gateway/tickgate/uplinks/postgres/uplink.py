"""Writing to PostgreSQL or TimescaleDB. A batch is one transaction, and a row that is already there is left alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from tickgate.kit.blocking import Hung
from tickgate.kit.options import OptionError
from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.readings import Record
from tickgate.uplinks.postgres.options import PostgresOptions
from tickgate.uplinks.postgres.table import Table, encode


@dataclass
class Postgres(PostgresOptions, Uplink):
    """Writes each field of each record as a row in PostgreSQL or TimescaleDB."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._table = Table(self.table)
        if find_spec("pg8000") is None:
            raise OptionError("type", "needs the postgres extra. In the clone, run: pip install '.[postgres]'")
        from tickgate.uplinks.postgres.session import Session

        self._session = Session(self, self._table)

    @property
    def max_batch_records(self) -> int:
        return self.max_records

    @property
    def flush_interval_s(self) -> float:
        return 1.0  # Each transaction costs the server a write to its disk.

    def wire_bytes(self, records: Sequence[Record], context: UplinkContext, idle_s: float) -> int:
        from tickgate.net.traffic import postgres_bytes
        from tickgate.uplinks.postgres.session import MAX_IDLE_S

        if not records:
            return 0
        sizes = len(self._table.insert_sql()), len(encode(records).encode())
        return postgres_bytes(*sizes, uses_tls=self.address.uses_tls, connects=idle_s >= MAX_IDLE_S)

    def wire(self, records: Sequence[Record], context: UplinkContext) -> list[dict[str, object]]:
        place = {"server": str(self.address), "database": self.database} if self.url else {"server": "***"}
        return [{**place, "sql": self._table.insert_sql(), "parameters": [encode(records).encode()]}]

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        return await self._connect(context, keeps_table=True)

    async def probe(self, context: UplinkContext) -> Outcome:
        return await self._connect(context, keeps_table=False)

    async def send(self, records: Sequence[Record]) -> Outcome:
        try:
            batch = encode(records)
        except (ValueError, OverflowError) as error:
            return Rejected(f"it cannot be put in this sink's format: {error}")
        return await self._run(self._session.insert_job(batch), len(batch.encode()))

    async def disconnect(self) -> None:
        self._session.close()

    async def _connect(self, context: UplinkContext, *, keeps_table: bool) -> Accepted | TryAgain:
        self._context = context
        outcome = await self._run(self._session.connect_job(keeps_table=keeps_table))
        return TryAgain(f"{outcome.reason}. See the server's log.") if isinstance(outcome, Rejected) else outcome

    async def _run(self, job: Callable[[], Outcome], request_bytes: int = 0) -> Outcome:
        try:
            return await self._context.run_blocking(job, self._session.longest_s(request_bytes))
        except Hung:
            return TryAgain(f"{self.address}: looking it up, or reading a secret, hangs. Check DNS and the disk.")
