"""`tickgate run`."""

import signal
from io import BufferedIOBase
from pathlib import Path

import click

from tickgate.cli.arguments import DURATION, GRAPH, LISTEN, SEED, STATE_DIR, importing_the_gateway
from tickgate.service.process.state_folder import chosen_state_folder


@click.command()
@GRAPH
@click.option("--simulate", is_flag=True, help="Use simulated devices. The uplinks stay real.")
@click.option("--fast", is_flag=True, help="With --simulate: run on a virtual clock, and print what the uplinks take.")
@click.option("--wire", is_flag=True, help="With --fast: print each request or message as it would be sent.")
@SEED
@DURATION
@STATE_DIR
@click.option("--last-good", is_flag=True, help="If the file is invalid, run the last graph that ran, as a problem.")
@LISTEN
@click.option("--allow-anonymous", is_flag=True, help="With --listen: serve beyond loopback with no $TICKGATE_TOKEN.")
@click.option(
    "--fault", multiple=True, help='With --simulate: a fault, such as "unplug air at 10s for 30s". Repeatable.'
)
@click.option("--faults", type=click.File("rb"), metavar="FILE", help="With --simulate: faults, one a line.")
@click.option(
    "--random-faults", type=click.IntRange(0, 1000), metavar="N", help="With --simulate: N faults, drawn from --seed."
)
@click.option("--all-faults", is_flag=True, help="With --random-faults: draw from every kind, restarts too.")
@click.option(
    "--books", type=click.Path(dir_okay=False, path_type=Path), help="With --simulate: write the books here, as JSON."
)
def run(
    graph: Path,
    simulate: bool,
    fast: bool,
    wire: bool,
    seed: int,
    duration: float | None,
    state_dir: Path | None,
    last_good: bool,
    listen: str | None,
    allow_anonymous: bool,
    fault: tuple[str, ...],
    faults: BufferedIOBase | None,
    random_faults: int | None,
    all_faults: bool,
    books: Path | None,
) -> None:
    """Run a graph until SIGTERM or Ctrl-C. SIGHUP reloads it.

    \b
    tickgate run shed.toml --listen 8080
    tickgate run shed.toml --simulate --fast --duration 1h
    tickgate run shed.toml --simulate --fast --duration 1h --fault "cut cloud at 5m for 30m"

    \b
    A fault is ACTION TARGET [by TIME] [at TIME] [for TIME] [every TIME]:
      unplug, noise, hang                   a source or an output
      stick, override                       OUTPUT on|off|NUMBER
      lose-writes, flip                     an output
      kill, mute                            SOURCE.FIELD
      cut, hang, slow, lose-acks            a sink
      reject, fail                          a sink
      deny                                  SINK.SOURCE
      step, unsync                          clock
      fill, write-protect, freeze           disk
      reload, restart, crash                gateway [with KEY=VALUE]
      set                                   SOURCE.FIELD=VALUE
    """
    for flag, value in {"fault": fault, "faults": faults, "random-faults": random_faults, "books": books}.items():
        if value and not simulate:
            raise click.UsageError(f"--{flag} needs --simulate: a drill is run on simulated devices")
    if random_faults and not duration:
        raise click.UsageError("--random-faults needs --duration, to spread them over")
    if all_faults and not random_faults:
        raise click.UsageError("--all-faults needs --random-faults, to say how many")
    if fast and not simulate:
        raise click.UsageError("--fast needs --simulate: real devices keep real time")
    if wire and not fast:
        raise click.UsageError("--wire needs --simulate --fast: any other run sends to the real servers")
    if (fast and listen) or (allow_anonymous and not listen):
        raise click.UsageError(
            "--listen needs real time, so not --fast" if listen else "--allow-anonymous needs --listen"
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Until the run has handlers of its own.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with importing_the_gateway():
        from tickgate.cli.commands.run.real import run_real
        from tickgate.cli.page import PageFlags
        from tickgate.observability.log_stream import guard_stderr

    if not fast:  # Virtual time can wait for its reader.
        guard_stderr()
    page = PageFlags(listen, allow_anonymous)
    if simulate:
        from tickgate.cli.commands.run.simulated import DrillFlags, run_simulated

        flags = DrillFlags(fault, faults, random_faults or 0, books, all_faults, wire)
        run_simulated(graph, duration, seed, fast, chosen_state_folder(state_dir), flags, page, last_good)
    else:
        run_real(graph, duration, state_dir, page, last_good)
