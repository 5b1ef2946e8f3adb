"""`run` and `demo`."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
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
    from tickgate.service.process import Setting


def run_real(graph: Path, duration_s: float | None, state_dir: Path | None) -> None:
    folder = chosen_state_folder(state_dir) or default_state_folder()
    _run(graph, duration_s, folder, lambda plan: nullcontext((plan, Machine())))


def run_simulated(graph: Path, duration_s: float | None, seed: int, fast: bool, state_dir: Path | None) -> None:
    """It keeps state only if given a folder, and there apart from a real run's."""
    import_logging()
    from tickgate.sim.setting import simulated
    from tickgate.sim.virtual_time import VirtualLoop

    folder = state_dir / SIMULATED_FOLDER if state_dir and not fast else None
    setting = partial(simulated, seed=seed, fast=fast)
    _run(graph, duration_s, folder, setting, VirtualLoop if fast else None)


def _run(
    graph: Path,
    duration_s: float | None,
    folder: Path | None,
    setting: "Setting",
    loop_factory: Callable[[], asyncio.AbstractEventLoop] | None = None,
) -> None:
    import_logging()
    from tickgate.observability.config import ObservabilityConfig, configure_observability
    from tickgate.service.process import Process

    plan = load_or_exit(graph)
    configure_observability(ObservabilityConfig(plan.observability.log_level))
    try:
        with locked(folder) if folder else nullcontext(), asyncio.Runner(loop_factory=loop_factory) as runner:
            runner.run(Process(graph, plan, setting, folder).run(duration_s))
    except StateInUse as error:
        raise click.ClickException(str(error)) from None
