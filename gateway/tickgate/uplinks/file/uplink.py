"""The `file` sink."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tickgate.kit.blocking import Hung
from tickgate.kit.options import OptionError, Size, option
from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.observability.logging import get_logger
from tickgate.readings import Record
from tickgate.readings.fields import Field, _Unlikely, usual
from tickgate.readings.local_time import LocalTime
from tickgate.uplinks.file.disk import NotOurs
from tickgate.uplinks.file.formats import Csv, JsonLines, TooLarge
from tickgate.uplinks.file.writer import Limits, RotatingWriter

if TYPE_CHECKING:
    from tickgate.uplinks.file.table import Table
    from tickgate.uplinks.file.table_writer import TableWriter

DISK_TIMEOUT_S = 30.0
MAX_CHOSEN_COLUMNS = 256

_DEFAULT_FILE_BYTES = 10_000_000
_MAX_NAME_BYTES = 200  # Leaves room for a day and a number.
_MAX_COLUMNS_AHEAD = 64  # A source that declares more lists a whole protocol, of which one device sends little.
_CLOSE_TIMEOUT_S = 1.0
_FIXES = {
    errno.ENOSPC: "Free some space, or lower max_size.",
    errno.EDQUOT: "Free some space, or lower max_size.",
    errno.ENOENT: "Mount its disk, or make the folder.",
    errno.EROFS: "Check the disk. Under systemd, use a relative path, or add the folder to ReadWritePaths=.",
    errno.EACCES: "Let the gateway's user write to the folder, or use a relative path.",
}


@dataclass
class File(Uplink):
    """Appends records to a file of JSON lines or CSV."""

    path: str = option(help='The file, such as "readings.csv". A relative path starts from the working folder.')
    format: Literal["jsonl", "csv"] | None = option(None, help="default: csv if path ends in .csv, else jsonl")
    separator: Literal[",", ";"] | None = option(None, help='for csv; ";" also gives numbers a decimal comma')
    max_size: Size = option(256_000_000, help="the most for all its files; the oldest are deleted", min=4000)
    rotate_size: Size | None = option(None, help="the most for one file; default: 10MB, or max_size / 4", min=1000)
    rotate_daily: bool = option(True, help="begin a new file each day")
    columns: list[str] | None = option(None, help='for csv: one row for each time, of these, as in "air.temperature"')

    uses_network = False

    def __post_init__(self) -> None:
        path = Path(self.path.strip())
        if path.name in ("", "..") or self.path.strip().endswith("/") or len(path.name.encode()) > _MAX_NAME_BYTES:
            raise OptionError("path", f'must end in a file name of up to {_MAX_NAME_BYTES} bytes, such as "air.csv"')
        if path.parts[0].startswith("~"):
            raise OptionError("path", 'the service has no home folder; write the path from "/"')
        self._is_csv = self.format == "csv" if self.format else path.suffix.lower() == ".csv"
        if self.separator and not self._is_csv:
            raise OptionError("separator", 'is only for CSV; set format = "csv"')
        if self.columns is not None:
            self._check_columns(self.columns)
        if self.rotate_size and self.rotate_size > self.max_size // 2:
            raise OptionError("rotate_size", "must be at most half of max_size, or one deletion would take most of it")
        self._path = path
        self._context: UplinkContext | None = None

    def _check_columns(self, columns: list[str]) -> None:
        if not self._is_csv:
            raise OptionError("columns", 'is only for CSV; set format = "csv"')
        if not 1 <= len(columns) <= MAX_CHOSEN_COLUMNS:
            raise OptionError(
                "columns", f"takes 1 to {MAX_CHOSEN_COLUMNS} names; leave the key out to take every field"
            )

    @property
    def flush_interval_s(self) -> float:
        """As long as it can be without the spool writing the same records too."""
        commit_every_s = self._context.commit_every_s if self._context else 0.0
        return commit_every_s - min(2.0, commit_every_s / 2)

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        if self._context is not context:
            self._context, self._run, self._writer = context, context.run_blocking, self._make_writer(context)
            message = f'sink "{context.sink}" writes to {self._writer.path}'
            get_logger().info("sink.file", message, sink=context.sink, path=str(self._writer.path))
        try:
            await self._run(self._writer.open, DISK_TIMEOUT_S)
        except (OSError, NotOurs) as error:
            return TryAgain(self._explain(error))
        return Accepted()

    async def send(self, records: Sequence[Record]) -> Outcome:
        writer, ids = self._writer, frozenset(record.id for record in records)
        if not isinstance(writer, RotatingWriter) and self._context:
            writer.table = self._table(self._context)
        try:
            await self._run(lambda: writer.write(records), DISK_TIMEOUT_S)
        except TooLarge as error:
            return Rejected(str(error))
        except Hung as error:  # The write may yet finish; the writer then skips the repeat.
            return TryAgain(self._explain(error))
        except (OSError, NotOurs) as error:
            delivered = ids & writer.synced
            writer.synced -= delivered
            return TryAgain(self._explain(error), delivered=delivered)
        writer.synced -= ids
        return Accepted()

    async def disconnect(self) -> None:
        if self._context is not None:
            await self._run(self._writer.close, _CLOSE_TIMEOUT_S)

    def _make_writer(self, context: UplinkContext) -> "RotatingWriter | TableWriter":
        local, path = LocalTime(context.timezone), self._path.absolute()
        # A missing folder elsewhere may be an unmounted disk, and making it would fill the SD card instead.
        makes_folder = not self._path.is_absolute()
        usual_bytes = self.max_size if self.columns and self.rotate_daily else _DEFAULT_FILE_BYTES
        limits = Limits(self.max_size, self.rotate_size or min(usual_bytes, self.max_size // 4), self.rotate_daily)
        if self.columns:
            from tickgate.uplinks.file.table_writer import TableWriter

            repeat_s = 2 * context.commit_every_s + DISK_TIMEOUT_S
            return TableWriter(path, self._table(context), limits, makes_folder, local, repeat_s)
        declared = [
            name
            for fields in map(usual, context.fields.values())
            for name, field in fields.items()
            if len(fields) <= _MAX_COLUMNS_AHEAD or _is_expected(field)
        ]
        layout = Csv(self.separator or ",", declared, local) if self._is_csv else JsonLines()
        return RotatingWriter(path, layout, limits, makes_folder, local)

    def _table(self, context: UplinkContext) -> "Table":
        from tickgate.uplinks.file.table import Table

        return Table(self.columns or [], self.separator or ",", context, LocalTime(context.timezone))

    def _explain(self, error: OSError | NotOurs) -> str:
        if isinstance(error, NotOurs):
            return str(error)
        cause = "the disk does not answer" if isinstance(error, Hung) else error.strerror
        return f"cannot write {self._writer.path}: {cause}. {_FIXES.get(error.errno or 0, 'Check the disk.')}"


def _is_expected(field: Field) -> bool:
    return field.optional is False if isinstance(field, _Unlikely) else not field.optional
