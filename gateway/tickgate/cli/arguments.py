"""Arguments that several commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tickgate.config.plan import GraphPlan

EXIT_INVALID_GRAPH = 78


def _duration(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    from tickgate.kit.quantities import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


GRAPH = click.argument("graph", type=click.Path(path_type=Path, readable=False))
DURATION = click.option("--duration", metavar="TIME", callback=_duration, help="Stop after this long, such as 10s.")
SEED = click.option("--seed", type=int, default=0, help="Seeds the simulated devices.")
STATE_DIR = click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the spool is kept. By default $STATE_DIRECTORY, else ~/.local/state/tickgate.",
)


def load_or_exit(graph: Path) -> "GraphPlan":
    from tickgate.config.graph import load_graph
    from tickgate.config.problems import InvalidGraph

    try:
        return load_graph(graph)
    except InvalidGraph as errors:
        click.echo(errors, err=True)
        sys.exit(EXIT_INVALID_GRAPH)


def import_logging() -> None:
    """structlog imports rich wherever it is installed, which costs 4 MiB and gives us nothing."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        import structlog  # noqa: F401

        del sys.modules["rich"]
