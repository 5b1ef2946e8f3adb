"""`run` and `demo`."""

import asyncio
import faulthandler
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tickgate.buses.machine import Machine
from tickgate.cli.arguments import import_logging, load_or_exit
from tickgate.service.state_folder import (
    SIMULATED_FOLDER,
    StateInUse,
    chosen_state_folder,
    default_state_folder,
    locked,
)

if TYPE_CHECKING:
    from tickgate.config.plan import GraphPlan
    from tickgate.service.process import Process, Setting

DEMO_GRAPH = Path(__file__).with_name("demo.toml")


@dataclass(frozen=True)
class DrillFlags:
    faults: Sequence[str] = ()
    faults_file: BufferedIOBase | None = None
    random_faults: int = 0
    books_file: Path | None = None


def run_real(graph: Path, duration_s: float | None, state_dir: Path | None) -> None:
    folder = chosen_state_folder(state_dir) or default_state_folder()
    faulthandler.enable(2)  # The watchdog kills with SIGABRT, and the log then shows where it froze.
    import_logging()
    _run(_process(graph, load_or_exit(graph), lambda plan: nullcontext((plan, Machine())), folder), duration_s, folder)


def run_simulated(
    graph: Path,
    duration_s: float | None,
    seed: int,
    fast: bool,
    state_dir: Path | None,
    flags: DrillFlags | None = None,
) -> None:
    """It keeps state only if given a folder, and there apart from a real run's."""
    import_logging()
    from tickgate.cli.drills import choose_faults, open_books_file, report
    from tickgate.sim.drill import Drill
    from tickgate.sim.virtual_time import VirtualLoop

    plan, flags = load_or_exit(graph), flags or DrillFlags()
    faults = choose_faults(flags.faults, flags.faults_file, flags.random_faults, plan, duration_s, seed)
    drill = Drill(faults, seed=seed, prints_records=fast)
    folder = state_dir / SIMULATED_FOLDER if state_dir and not fast else None
    process = _process(graph, plan, drill.setting, folder)
    process.on_gateway = drill.watch
    with open_books_file(flags.books_file, graph) if flags.books_file else nullcontext() as books_file:
        _run(process, duration_s, folder, VirtualLoop if fast else None)
        report(drill.books, books_file)
    if not drill.books.is_balanced:
        raise SystemExit(1)


def _process(graph: Path, plan: "GraphPlan", setting: "Setting", folder: Path | None) -> "Process":
    from tickgate.observability.config import ObservabilityConfig, configure_observability
    from tickgate.service.process import Process

    configure_observability(ObservabilityConfig(plan.observability.log_level))
    return Process(graph, plan, setting, folder)


def _run(
    process: "Process",
    duration_s: float | None,
    folder: Path | None,
    loop_factory: Callable[[], asyncio.AbstractEventLoop] | None = None,
) -> None:
    try:
        with locked(folder) if folder else nullcontext(), asyncio.Runner(loop_factory=loop_factory) as runner:
            runner.run(process.run(duration_s))
    except StateInUse as error:
        raise click.ClickException(str(error)) from None
    if process.is_over_budget:
        raise SystemExit(1)
