"""`scan --add`: a source in the graph file for each device that was identified."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from tickgate.cli.graph_file import editing, start_graph
from tickgate.devices.buses.setup import Found


def add_sources(devices: Sequence[Found], graph: Path, state_dir: Path | None) -> None:
    if not graph.exists():
        start_graph(graph, None)
    with editing(graph, state_dir) as draft:
        for device in devices:
            device.source = _free_name(str(device.driver), draft.parts())
            draft.add("source", device.source, {"driver": device.driver, **_spelt(device.keys)})


def _free_name(driver: str, taken: Collection[str]) -> str:
    names = itertools.chain([driver], (f"{driver}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _spelt(keys: dict[str, Any]) -> dict[str, Any]:
    spelt = dict(keys)
    for key, value in keys.items():
        if key == "address" and isinstance(value, int):
            spelt[key] = tomlkit.value(f"{value:#04x}")
        elif isinstance(value, dict):
            spelt[key] = tomlkit.inline_table()
            spelt[key].update(_spelt(value))
    return spelt
