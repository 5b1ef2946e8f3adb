"""Structured logs on stderr: key=value on a terminal, JSON otherwise."""

import _pickle
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from tickgate.core._imports import leaving_out, standing_in

# structlog wants only an exception of pickle's, which its C half has too. The Python half costs 0.3 MiB.
# And it imports two parts of its own that nothing here uses, which cost 0.2 MiB.
with (
    standing_in("pickle", _pickle),
    leaving_out("structlog.stdlib", is_optional=False),
    leaving_out("structlog.threadlocal", is_optional=False),
):
    import structlog
    from structlog.typing import EventDict, Processor

__all__ = ["Logger", "get_logger", "with_context"]

_JOURNAL_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3}


class Logger:
    """`event` is a stable dotted name, for programs; `message` is for people."""

    def __init__(self) -> None:
        self._on_entry: Callable[[int, str, str], None] = lambda level, event, message: None
        self._configure("INFO", None)

    def debug(self, event: str, message: str = "", /, **fields: Any) -> None:
        self._log(logging.DEBUG, event, message, fields)

    def info(self, event: str, message: str = "", /, **fields: Any) -> None:
        self._log(logging.INFO, event, message, fields)

    def warning(self, event: str, message: str = "", /, **fields: Any) -> None:
        self._log(logging.WARNING, event, message, fields)

    warn = warning

    def error(self, event: str, message: str = "", /, **fields: Any) -> None:
        self._log(logging.ERROR, event, message, fields)

    def _configure(self, level: str, as_json: bool | None) -> None:
        self._level = logging.getLevelNamesMapping()[level.upper()]
        if as_json is None:
            as_json = not sys.stderr.isatty()
        processors: list[Processor] = [
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,  # Unlike the richer formats, it shows no local variables.
            _spell_non_finite,
            structlog.processors.JSONRenderer() if as_json else _for_a_terminal,
        ]
        self._bound = structlog.BoundLogger(_Stderr(_is_journal()), processors, {})

    def _log(self, level: int, event: str, message: str, fields: dict[str, Any]) -> None:
        self._on_entry(level, event, message)
        if level >= self._level:
            entry = {"message": message, **fields} if message else fields
            getattr(self._bound.bind(**entry), logging.getLevelName(level).lower())(event)


class _Stderr:
    def __init__(self, is_journal: bool) -> None:
        for level, priority in _JOURNAL_PRIORITIES.items():
            setattr(self, level, partial(self._write, f"<{priority}>" if is_journal else ""))

    @staticmethod
    def _write(prefix: str, line: str) -> None:
        with suppress(OSError):  # Nobody reading the logs is no reason to stop collecting.
            sys.stderr.write(f"{prefix}{line}\n")
            sys.stderr.flush()


def _is_journal() -> bool:
    """The variable alone may be inherited by a process whose stderr goes elsewhere."""
    with suppress(OSError, ValueError):
        stream = os.fstat(sys.stderr.fileno())
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False


class _StandardLogs(logging.Handler):
    """Brings in what the runtime and the libraries write through the standard `logging`."""

    def emit(self, record: logging.LogRecord) -> None:
        level = min(logging.ERROR, max(logging.DEBUG, record.levelno // 10 * 10))
        _logger._log(level, record.name, record.getMessage(), {"exc_info": record.exc_info} if record.exc_info else {})


def _spell_non_finite(_logger: object, _level: str, entry: EventDict) -> EventDict:
    return {k: str(v) if isinstance(v, float) and not math.isfinite(v) else v for k, v in entry.items()}


def _for_a_terminal(logger: object, level: str, entry: EventDict) -> str:
    """A traceback follows on lines of its own."""
    if not (traceback := entry.pop("exception", None)):
        return _KEY_VALUE(logger, level, entry)
    from tickgate.observability.tracebacks import safe_lines

    return f"{_KEY_VALUE(logger, level, entry)}\n{safe_lines(str(traceback))}"


_KEY_VALUE = structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"], bool_as_flag=False)
_logger = Logger()
_standard_logs = _StandardLogs()


def get_logger() -> Logger:
    return _logger


@contextmanager
def with_context(**fields: Any) -> Iterator[Logger]:
    """Add the fields to every entry that this thread or task logs inside the block."""
    with structlog.contextvars.bound_contextvars(**fields):
        yield _logger


@contextmanager
def _silenced() -> Iterator[None]:
    """For a gateway that a drill has crashed, which could say nothing more."""
    level, _logger._level = _logger._level, logging.CRITICAL
    try:
        yield
    finally:
        _logger._level = level


def _configure(level: str, as_json: bool | None) -> None:
    _logger._configure(level, as_json)
    logging.getLogger().addHandler(_standard_logs)
