"""Records as JSON lines on standard output."""

import math
import select
from collections.abc import Sequence
from dataclasses import dataclass

from tickgate.kit.uplinks import Accepted, Outcome, TryAgain, Uplink, UplinkContext
from tickgate.observability.log_stream import write_fully
from tickgate.readings import Record

_STDOUT = 1


@dataclass
class Stdout(Uplink):
    """Prints each record as a line of JSON."""

    spools_by_default = False
    uses_network = False

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        self._context = context
        return Accepted()

    async def send(self, records: Sequence[Record]) -> Outcome:
        return await self._print([f"{self._format(record)}\n".encode() for record in records])

    async def _print(self, lines: list[bytes]) -> Outcome:
        try:
            await self._context.run_blocking(lambda: _write(lines), math.inf)  # A pager may hold it for any time.
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                self._context.give_up()
            return TryAgain(f"cannot write to standard output: {error.strerror}")
        return Accepted()

    def _format(self, record: Record) -> str:
        return record.to_json()


def _write(lines: list[bytes]) -> None:
    """In whole lines and pieces that a pipe takes at once, so that two sinks' lines never mix."""
    piece = b""
    for line in lines:
        if len(piece) + len(line) > select.PIPE_BUF:
            write_fully(_STDOUT, piece)
            piece = b""
        piece += line
    write_fully(_STDOUT, piece)
