"""The command line. A command's work is imported when it runs, so that `--help` is quick."""

import signal
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

import click

from tickgate.cli.arguments import DURATION, GRAPH, SEED, STATE_DIR
from tickgate.cli.modbus import modbus
from tickgate.sources.endings import ReplayFailed


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            with suppress(KeyboardInterrupt):  # Ctrl-C is an ordinary end, also before a run has its signal handlers.
                return super().invoke(ctx)
        except ReplayFailed as error:
            raise click.ClickException(str(error)) from None
        return None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="tickgate")
def main() -> None:
    """Read sensors over serial, USB and I2C, thin the readings, and deliver them through outages.

    Data goes to stdout and logs to stderr. Exit codes: 0 fine, 1 failure, 2 usage, 78 invalid graph.
    """


@main.command()
@DURATION
@SEED
@click.option("--fast", is_flag=True, help="Run on a virtual clock.")
def demo(duration: float | None, seed: int, fast: bool) -> None:
    """Run a simulated greenhouse; needs no file, broker or hardware."""
    from tickgate.cli.running import run_simulated

    run_simulated(Path(__file__).with_name("demo.toml"), duration, seed, fast, state_dir=None)


@main.command()
@GRAPH
@click.option("--simulate", is_flag=True, help="Use simulated devices. The uplinks stay real.")
@click.option("--fast", is_flag=True, help="With --simulate: run on a virtual clock, and print what the uplinks take.")
@SEED
@DURATION
@STATE_DIR
@click.option(
    "--fault", multiple=True, help='With --simulate: a fault, such as "unplug air at 10s for 30s". Repeatable.'
)
@click.option("--faults", type=click.File("rb"), metavar="FILE", help="With --simulate: faults, one a line.")
@click.option(
    "--random-faults", type=click.IntRange(0, 1000), metavar="N", help="With --simulate: N faults, drawn from --seed."
)
@click.option(
    "--books", type=click.Path(dir_okay=False, path_type=Path), help="With --simulate: write the books here, as JSON."
)
def run(
    graph: Path,
    simulate: bool,
    fast: bool,
    seed: int,
    duration: float | None,
    state_dir: Path | None,
    fault: tuple[str, ...],
    faults: BufferedIOBase | None,
    random_faults: int | None,
    books: Path | None,
) -> None:
    """Run a graph until SIGTERM or Ctrl-C. SIGHUP reloads it.

    \b
    tickgate run shed.toml
    tickgate run shed.toml --simulate --fast --duration 1h
    tickgate run shed.toml --simulate --fast --duration 1h --fault "cut cloud at 5m for 30m"

    \b
    A fault is ACTION TARGET [by TIME] [at TIME] [for TIME] [every TIME]:
      unplug, noise, hang                   a source
      cut, hang, slow, lose-acks, reject    a sink
      step, unsync                          clock
      fill, write-protect                   disk
    """
    for flag, value in {"fault": fault, "faults": faults, "random-faults": random_faults, "books": books}.items():
        if value and not simulate:
            raise click.UsageError(f"--{flag} needs --simulate: a drill is run on simulated devices")
    if random_faults and not duration:
        raise click.UsageError("--random-faults needs --duration, to spread them over")
    if fast and not simulate:
        raise click.UsageError("--fast needs --simulate: real devices keep real time")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Until the run has handlers of its own.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from tickgate.cli.running import DrillFlags, run_real, run_simulated
    from tickgate.service.state_folder import chosen_state_folder

    if simulate:
        flags = DrillFlags(fault, faults, random_faults or 0, books)
        run_simulated(graph, duration, seed, fast, chosen_state_folder(state_dir), flags)
    else:
        run_real(graph, duration, state_dir)


@main.command()
@GRAPH
def check(graph: Path) -> None:
    """Report every error in a graph file. Opens no device or connection."""
    from tickgate.cli.arguments import load_or_exit

    plan = load_or_exit(graph)
    for warning in plan.warnings:
        click.echo(warning, err=True)
    parts = {"source": len(plan.sources), "node": len(plan.nodes), "sink": len(plan.sinks)}
    counts = ", ".join(f"{count} {kind}{'' if count == 1 else 's'}" for kind, count in parts.items())
    click.echo(f"{graph}: ok ({counts})")


@main.command()
@click.argument("driver")
@click.argument("file", type=click.File("rb"))
@click.option("-o", "--option", "options", multiple=True, metavar="KEY=VALUE", help="A key of the source's table.")
def decode(driver: str, file: BufferedIOBase, options: tuple[str, ...]) -> None:
    """Turn a streaming serial device's raw bytes into records. FILE may be - for stdin.

    \b
    tickgate decode nmea track.nmea
    tickgate decode lines log.csv -o 'columns=["temp", "rh"]'
    """
    from tickgate.cli.decoding import decode_file

    decode_file(driver, file, options)


@main.command()
@GRAPH
@click.argument("source")
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The new file.")
@DURATION
@click.option("--max-size", metavar="SIZE", default="10MB", show_default=True, help="Stop before the file is larger.")
@click.option("--force", is_flag=True, help="Overwrite the file if it exists.")
@click.option("--simulate", is_flag=True, help="Record the simulated device.")
@click.option("--fast", is_flag=True, help="With --simulate: run on a virtual clock.")
@SEED
def record(
    graph: Path,
    source: str,
    output: Path,
    duration: float | None,
    max_size: str,
    force: bool,
    simulate: bool,
    fast: bool,
    seed: int,
) -> None:
    """Save one source's raw traffic, for its `replay` key. Prints its records meanwhile.

    \b
    tickgate record shed.toml meter -o fault.tgr --duration 10m
    """
    if fast and not simulate:
        raise click.UsageError("--fast needs --simulate: real devices keep real time")
    from tickgate.cli.arguments import import_logging

    import_logging()
    from tickgate.cli.recording import record_source

    record_source(graph, source, output, duration, max_size, force, seed if simulate else None, fast)


@main.command()
@click.argument("action", type=click.Choice(["list", "retry", "clear"], case_sensitive=False), default="list")
@click.option("--sink", help="Only this sink's.")
@click.option("--most", type=click.IntRange(1, 2000), default=20, show_default=True, help="How many to list.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@STATE_DIR
def rejected(action: str, sink: str | None, most: int, as_json: bool, state_dir: Path | None) -> None:
    """List, retry or clear the records that a server refused.

    \b
    tickgate rejected
    tickgate rejected retry --sink cloud
    """
    from tickgate.cli.rejected import handle_rejected
    from tickgate.service.state_folder import folder_in_use

    handle_rejected(folder_in_use(state_dir), action, sink, most, as_json)


@main.command()
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def drivers(name: str | None, as_json: bool) -> None:
    """List the drivers, or show one driver's options and fields."""
    from tickgate.cli.catalogue import show_drivers

    show_drivers(name, as_json)


main.add_command(modbus)
