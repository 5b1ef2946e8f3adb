"""Running a drill to its end, and reporting its books and checks."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TextIO

import click

from tickgate.cli.process import run_process
from tickgate.cli.views.terminal import show_progress, spell_span
from tickgate.config.plan import GraphPlan
from tickgate.observability.logging import get_logger
from tickgate.service.process import state_folder
from tickgate.service.process.lifecycle import Process
from tickgate.sim.drills.drill import Drill
from tickgate.sim.drills.report import AuditReport
from tickgate.sim.virtual_time import VirtualLoop

_PROGRESS_EVERY_S = 0.25


def drive_drill(
    new_process: Callable[[GraphPlan], Process],
    plan: GraphPlan,
    drill: Drill,
    duration_s: float | None,
    folder: Path | None,
    fast: bool,
    *,
    books_file: TextIO | None = None,
    around: AbstractContextManager[object] | None = None,
) -> None:
    """A restart takes a new process."""

    async def live(plan: GraphPlan, left_s: float | None) -> None:
        process = new_process(plan) if hasattr(first, "gateway") else first
        process.socket_folder, process.on_gateway, process.on_signal = first.socket_folder, drill.watch, drill.end
        process.claim_folder, drill.stop_gateway = first.claim_folder, process.stop
        await process.run(left_s)
        first.is_over_budget |= process.is_over_budget

    first = new_process(plan)
    with ExitStack() as stack:
        stack.enter_context(around or nullcontext())
        if fast and sys.stderr.isatty():
            stack.enter_context(_showing_progress(first, duration_s))
        elif not fast and not folder and (spare := state_folder.stateless_folder()):
            with suppress(state_folder.StateInUse):  # Then `status` shows the other run.
                stack.enter_context(state_folder.locked(spare))
                first.socket_folder = spare
        run_process(first, duration_s, folder, VirtualLoop if fast else None, lambda: drill.run(plan, duration_s, live))
    if drill._has_seen_a_rename and not drill.books.faults and books_file is None:
        get_logger().warning("books.unkept", "a part was renamed during the run, so its books are not checked")
        return
    _report(drill.books, books_file)
    if drill.books.all_errors:
        raise SystemExit(1)


@contextmanager
def _showing_progress(process: Process, duration_s: float | None) -> Iterator[None]:
    """From a thread, since a timer on the virtual clock could change what the run prints."""

    def show() -> None:
        while not ended.wait(_PROGRESS_EVERY_S):
            done_s = process.gateway.machine.clock.monotonic() if hasattr(process, "gateway") else 0.0
            share = f" of {spell_span(duration_s)} ({min(1, done_s / duration_s):.0%})" if duration_s else ""
            show_progress(f"simulated {spell_span(done_s)}{share}")

    ended, thread = threading.Event(), threading.Thread(target=show)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        show_progress("")


def _report(books: AuditReport, file: TextIO | None) -> None:
    """A table on a terminal. Elsewhere stderr is a log, so there it is entries."""
    try:
        if sys.stderr.isatty():
            click.echo(books.to_table(), err=True)
        else:
            _log(books)
        sys.stderr.flush()
    except OSError:  # As after `2>&1 | head`. Python exits with 120 if its last flush fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    if file is not None:
        try:
            file.write(json.dumps(books.to_dict(), indent=2) + "\n")
            file.flush()
        except OSError as error:
            with suppress(OSError):
                file.close()
            raise click.ClickException(f"--books {file.name}: {error.strerror}") from None


def _log(books: AuditReport) -> None:
    for kind, pages in books.pages().items():
        for name, page in pages.items():
            counts = {column: count for column, count in page.totals().items() if count}
            reasons = {"dropped_for": page.reasons()} if page.reasons() else {}
            terminal = books.terminals[name].to_dict() if kind == "output" else {}
            get_logger().info(f"books.{kind}", **{kind: name, **counts, **reasons, **terminal})
    for text in books.other_problems:
        get_logger().info("check.other_problem", text)
    for name, (verdict, words) in books.verdicts().items():
        if verdict.failures:
            get_logger().error(f"check.{name}_failed", words, errors=verdict.errors)
        else:
            get_logger().info(f"check.{name}_passed", words, checked=verdict.checked)
    if books.is_balanced:
        get_logger().info("books.balanced", "the books balance", unchecked=books.unchecked)
    else:
        get_logger().error("books.unbalanced", "the books do not balance", errors=books.errors)
