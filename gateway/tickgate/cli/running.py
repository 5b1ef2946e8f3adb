"""`run`."""

import asyncio
import faulthandler
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from tickgate.buses.machine import Machine
from tickgate.cli.arguments import load_or_exit
from tickgate.config.plan import GraphPlan
from tickgate.observability.logging import get_logger
from tickgate.service import state_folder
from tickgate.service.process import Process

if TYPE_CHECKING:
    from tickgate.config.page import PageOptions
    from tickgate.sim.drill import Drill

_TOKEN_VARIABLE = "TICKGATE_TOKEN"
_PROGRESS_EVERY_S = 0.25


@dataclass(frozen=True)
class DrillFlags:
    faults: Sequence[str]
    faults_file: BufferedIOBase | None
    random_faults: int
    books_file: Path | None


@dataclass(frozen=True)
class PageFlags:
    listen: str | None
    allow_anonymous: bool

    def apply(self, page: "PageOptions | None") -> "PageOptions | None":
        """They go before the graph file's [page]."""
        if self.listen is None:
            return page
        from tickgate.config.page import PageOptions

        keys: dict[str, Any] = {"listen": self.listen}
        if self.allow_anonymous or os.environ.get(_TOKEN_VARIABLE):
            variable = None if self.allow_anonymous else _TOKEN_VARIABLE
            keys |= {"allow_anonymous": self.allow_anonymous, "token_file": None, "token_env": variable}
        try:
            return replace(page or PageOptions(), **keys)
        except ValueError:
            fix = f"Set a token in ${_TOKEN_VARIABLE} or under [page], or give --allow-anonymous"
            raise click.UsageError(f"anyone who reaches {self.listen} could read the page. {fix}") from None


def run_real(graph: Path, duration_s: float | None, state_dir: Path | None, page: PageFlags) -> None:
    faulthandler.enable(2)  # The watchdog kills with SIGABRT, and the log then shows where it froze.
    folder = state_folder.chosen_state_folder(state_dir) or state_folder.default_state_folder()
    plan = load_or_exit(graph)
    page.apply(plan.page)
    process = Process(graph, plan, lambda plan: nullcontext((plan, Machine())), folder)
    serve_page(process, page.apply)
    _run(process, duration_s, folder)


def run_simulated(
    graph: Path,
    duration_s: float | None,
    seed: int,
    fast: bool,
    state_dir: Path | None,
    flags: DrillFlags,
    page: PageFlags,
) -> None:
    """It keeps state only if given a folder, and there apart from a real run's."""
    from tickgate.cli.drills import choose_faults, open_books_file
    from tickgate.sim.drill import Drill

    plan = load_or_exit(graph)
    page.apply(plan.page)
    faults = choose_faults(flags.faults, flags.faults_file, flags.random_faults, plan, duration_s, seed)
    drill = Drill(faults, seed=seed, prints_records=fast)
    folder = state_dir / state_folder.SIMULATED_FOLDER if state_dir and not fast else None
    process = Process(graph, plan, drill.setting, folder)
    if not fast:
        serve_page(process, page.apply)
    with open_books_file(flags.books_file, graph) if flags.books_file else nullcontext() as books_file:
        drive_drill(process, drill, duration_s, folder, fast, books_file=books_file)


def drive_drill(
    process: Process,
    drill: "Drill",
    duration_s: float | None,
    folder: Path | None,
    fast: bool,
    *,
    books_file: TextIO | None = None,
    around: AbstractContextManager[object] | None = None,
) -> None:
    from tickgate.cli.drills import report
    from tickgate.sim.virtual_time import VirtualLoop

    process.on_gateway = drill.watch
    with ExitStack() as stack:
        stack.enter_context(around or nullcontext())
        if fast and sys.stderr.isatty():
            stack.enter_context(_showing_progress(process, duration_s))
        elif not fast and not folder and (spare := state_folder.stateless_folder()):
            with suppress(state_folder.StateInUse):  # Then `status` shows the other run.
                stack.enter_context(state_folder.locked(spare))
                process.socket_folder = spare
        _run(process, duration_s, folder, VirtualLoop if fast else None)
    report(drill.books, books_file)
    if not drill.books.is_balanced:
        raise SystemExit(1)


def serve_page(process: Process, choose: "Callable[[PageOptions | None], PageOptions | None]") -> None:
    """`choose` gets the graph file's options, at the start and after each reload."""

    async def follow_the_graph_file() -> None:
        site, serving, served = None, None, None
        try:
            while True:
                process.reloaded.clear()
                wanted = _chosen_page(choose, process.gateway.plan)
                if wanted != served and serving:
                    serving.cancel()
                    await asyncio.wait([serving])
                if wanted != served and wanted:
                    from tickgate.page.site import Site

                    site = site or Site(process.gateway, process.status)
                    serving = asyncio.create_task(site.serve(wanted))
                served = wanted
                await process.reloaded.wait()
        finally:
            if serving:
                serving.cancel()

    process.companions.append(follow_the_graph_file)


def _chosen_page(choose: "Callable[[PageOptions | None], PageOptions | None]", plan: GraphPlan) -> "PageOptions | None":
    try:
        return choose(plan.page)
    except click.UsageError as error:  # A reload has taken the token away.
        get_logger().error("page.closed", error.message)
        return None


@contextmanager
def _showing_progress(process: Process, duration_s: float | None) -> Iterator[None]:
    """From a thread, since a timer on the virtual clock could change what the run prints."""
    from tickgate.cli.terminal import show_progress, spell_span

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


def _run(
    process: Process,
    duration_s: float | None,
    folder: Path | None,
    loop_factory: Callable[[], asyncio.AbstractEventLoop] | None = None,
) -> None:
    try:
        with (
            state_folder.locked(folder) if folder else nullcontext(),
            asyncio.Runner(loop_factory=loop_factory) as runner,
        ):
            runner.run(process.run(duration_s))
    except state_folder.StateInUse as error:
        raise click.ClickException(str(error)) from None
    if process.is_over_budget:
        raise SystemExit(1)
