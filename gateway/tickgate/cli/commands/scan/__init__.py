"""`tickgate scan`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tickgate.cli.arguments import GRAPH_OPTION, JSON, LOCAL_GRAPH, STATE_DIR, found_graph, load_or_exit, seconds
from tickgate.cli.views.terminal import columns, show_progress

if TYPE_CHECKING:
    from tickgate.devices.buses.setup import Found

_BENCH_GRAPH = Path(__file__).with_name("bench.toml")
_POWER_UP_S = 1.0  # Real devices have been on for a while.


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
    import asyncio

    from tickgate.cli.commands.scan.new_sources import add_sources
    from tickgate.cli.machines import on_machine
    from tickgate.cli.setup.drivers import drivers_on, name_broken_drivers
    from tickgate.cli.setup.scan import scan_every_bus
    from tickgate.devices.buses.setup import Search
    from tickgate.devices.host import Host
    from tickgate.devices.machine import Machine

    if devices and not simulate:
        raise click.UsageError("--devices needs --simulate")
    graph = found_graph(graph)
    plan = load_or_exit(graph) if graph and graph.exists() else None
    sources, outputs = (plan.sources, plan.outputs) if plan else ([], [])
    bench = load_or_exit(devices or _BENCH_GRAPH) if simulate else None
    name_broken_drivers()

    async def search(machine: Machine) -> list["Found"]:
        if bench:
            await asyncio.sleep(_POWER_UP_S)
        probes = {"i2c": buses} if i2c or buses else {}
        wish = Search(machine, None if bench else Host(), drivers_on, probes, listen, show_progress)
        return await scan_every_bus(wish, [*sources, *outputs])

    try:
        found = on_machine(search, bench)
    finally:
        show_progress("")
    new = [device for device in found if device.driver and not device.source]
    if add and new:
        add_sources(new, graph or LOCAL_GRAPH, state_dir)
    if as_json:
        click.echo(json.dumps([asdict(device) for device in found], indent=2))
        return
    switched = {output.name for output in outputs}
    click.echo(columns((d.bus, d.place, d.product, _verdict(d, switched)) for d in found) or "No device was found.")
    hints = [f"`tickgate scan --add` adds the {len(new)} identified."] if new and not add else []
    hints += [] if i2c or buses else ["--i2c probes the I2C addresses too."]
    if hints:
        click.echo(" ".join(hints), err=True)


def _verdict(device: "Found", outputs: set[str]) -> str:
    if device.driver:
        kind = "output" if device.source in outputs else "source"
        if device.source:
            return f'{device.driver}, as {kind} "{device.source}"'
        return f"{device.driver}, {device.note}" if device.note else device.driver
    if not device.candidates:
        return device.note
    where = " ".join(_as_typed(device.keys))
    driver = device.candidates[0] if len(device.candidates) == 1 else "DRIVER"
    command = f"tickgate add source NAME {driver} {where}".rstrip()
    return f"perhaps {' or '.join(device.candidates)}; {device.note}. If so: {command}"


def _as_typed(keys: dict[str, Any]) -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield from (f"{key}.{each}" for each in _as_typed(value))
        else:
            yield f"{key}={value:#04x}" if key == "address" and isinstance(value, int) else f"{key}={value}"
