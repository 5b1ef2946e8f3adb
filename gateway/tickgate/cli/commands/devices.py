"""Finding devices, and looking at one."""

from io import BufferedIOBase
from pathlib import Path

import click

from tickgate.cli.arguments import DURATION, GRAPH_OPTION, JSON, SEED, STATE_DIR, importing_the_gateway, seconds
from tickgate.cli.completion import driver_names, source_names


@click.command()
@click.option("--i2c", is_flag=True, help="Probe I2C addresses too. It can upset a few chips, so it is never unasked.")
@click.option("--bus", "buses", type=click.IntRange(0), multiple=True, help="Probe this I2C bus, and not the usual.")
@click.option("--listen", metavar="TIME", default="4s", callback=seconds, help="To a serial port, at each baud: 4s.")
@click.option("--add", is_flag=True, help="Add a source for each device that was identified.")
@click.option("--simulate", is_flag=True, help="Scan a simulated bench.")
@click.option("--devices", type=click.Path(path_type=Path), help="With --simulate: those of this graph file.")
@GRAPH_OPTION
@STATE_DIR
@JSON
def scan(
    i2c: bool,
    buses: tuple[int, ...],
    listen: float,
    add: bool,
    simulate: bool,
    devices: Path | None,
    graph: Path | None,
    state_dir: Path | None,
    as_json: bool,
) -> None:
    """List serial ports, USB devices and I2C chips, and say what each is.

    It sends nothing to a serial port, and leaves alone the devices that the graph has.

    \b
    tickgate scan
    tickgate scan --i2c --add
    tickgate scan --i2c --simulate
    """
    if devices and not simulate:
        raise click.UsageError("--devices needs --simulate")
    from tickgate.cli.scanning import BENCH_GRAPH, Wanted, scan_devices

    wanted = Wanted(i2c, buses, listen, (devices or BENCH_GRAPH) if simulate else None)
    scan_devices(wanted, graph, state_dir, add, as_json)


@click.command()
@click.argument("source", shell_complete=source_names)
@click.option("--timeout", metavar="TIME", default="30s", callback=seconds, help="How long to wait for it: 30s.")
@click.option("--simulate", is_flag=True, help="Read the simulated device.")
@SEED
@GRAPH_OPTION
@STATE_DIR
@JSON
def read(
    source: str, timeout: float, simulate: bool, seed: int, graph: Path | None, state_dir: Path | None, as_json: bool
) -> None:
    """Take one reading now. If the gateway is running, it takes it.

    \b
    tickgate read air
    tickgate read air --simulate --json
    """
    from tickgate.cli.reading import read_source

    read_source(source, timeout, seed if simulate else None, graph, state_dir, as_json)


@click.command()
@click.argument("name", required=False, shell_complete=driver_names)
@JSON
def drivers(name: str | None, as_json: bool) -> None:
    """List the drivers, or show one driver's options and fields.

    \b
    tickgate drivers
    tickgate drivers bme280
    """
    from tickgate.cli.catalogue import show_drivers

    show_drivers(name, as_json)


@click.command()
@click.argument("driver", shell_complete=driver_names)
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


@click.command()
@click.argument("graph", type=click.Path(path_type=Path, readable=False))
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
    with importing_the_gateway():
        from tickgate.cli.recording import record_source

    record_source(graph, source, output, duration, max_size, force, seed if simulate else None, fast)
