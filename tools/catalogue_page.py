"""Writes docs/reference/drivers.md from the drivers' declarations. With --check, it only says if that is needed."""

import argparse
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from tickgate.config import catalogue
from tickgate.config.describe import describe_driver
from tickgate.config.toml.tables import keys_of
from tickgate.devices.buses.addresses import address_type

PAGE = Path(__file__).parents[1] / "docs/reference/drivers.md"

_OPENING = """\
<!-- Generated from the drivers' declarations by `make docs`. Do not edit. -->
# Drivers

A driver reads or switches one kind of device. This page lists each driver's options, and the fields (values) that it
gives. To use one, name it as the `driver` of a source or an output in the [graph file](graph-file.md).
`tickgate drivers NAME` prints the same facts. To find a driver, give words in place of the name, as in
`tickgate drivers solar charger`, or a quantity, as in `tickgate drivers --measures co2`.

**None of these drivers has been tried with a real device by this project.** Each is tested against a simulation of its
device. The last column gives the best further evidence that it is right:

- *real bytes*: what a real device sent, as recorded and published by other people.
- *a document's example*: a worked example in a datasheet, a manual or a write-up.
- *the simulator alone*: no further evidence, so the driver and its simulator could share a mistake.
"""

_READING_THE_ENTRIES = """\
In the entries below:

- A value outside its field's valid range is left out and counted.
- A field with no [kind](graph-file.md#sourcename) is a gauge, an ordinary measurement that can be averaged.
- An *optional* field comes and goes, so its being [stale](../guide/health.md#stale-fields) is no problem.
- The fields and ranges are those for the default options. Other options, such as another `model`, may change them.
- Options that start with `sim.` set up the [simulated device](../guide/simulation.md).
"""

_OUTPUTS = """\
These drivers are for outputs. [Output devices](output-devices.md) says how to wire each, and what to beware of. The
evidence is about the bytes alone: it cannot show that a relay moved.
"""

Described = dict[str, Any]


def render() -> str:
    """Only this package's drivers, whatever else is installed."""
    names = sorted(catalogue.DRIVERS.ours().keys() - catalogue.FEED_DRIVERS)
    drivers = [(name, name, catalogue.load_driver(name)) for name in names]
    drivers += [(name, f"{name} output", catalogue.load_output(name)) for name in sorted(catalogue.OUTPUTS.ours())]
    overview, entries = [], []
    buses_with: dict[tuple[str, str], set[str]] = defaultdict(set)
    for name, title, driver in drivers:
        described, bus_keys = describe_driver(name, driver), keys_of(address_type(driver))
        for option in described["options"]:
            if option["name"] in bus_keys:
                buses_with[f"`{option['name']}`", option["help"]].add(described["bus"])
        link = f"[`{name}`](#{title.replace(' ', '-')})"
        overview.append([link, described["bus"], described["summary"], _evidence(described)])
        entries.append(_entry(title, described, {*bus_keys, "every", "timeout", *["active"] * (title != name)}))
    shared = sorted(([", ".join(sorted(buses)), *option] for option, buses in buses_with.items()), key=itemgetter(0))
    headings = ["Driver", "Bus", "Device", "Checked against"]
    parts = [_OPENING, _table(headings, overview[: len(names)]), _OUTPUTS, _table(headings, overview[len(names) :])]
    parts.append("## Options of each bus\n")
    return "\n".join([*parts, _table(["Bus", "Option", "Meaning"], shared), _READING_THE_ENTRIES, *entries])


def _evidence(driver: Described) -> str:
    return "" if driver["bus"] == "gateway" else str(driver["checked_against"])


def _entry(title: str, driver: Described, shared: set[str]) -> str:
    own = [option for option in driver["options"] if option["name"] not in shared]
    defaults = [
        f"`{option['name']} = {_written(option['default'])}`"
        for option in driver["options"]
        if option["name"] in shared and option["default"] is not None
    ]
    parts = [
        f"## {title}\n",
        driver["summary"] + (f" Checked against {_evidence(driver)}.\n" if _evidence(driver) else "\n"),
        *([driver["notes"] + "\n"] if driver["notes"] else []),
        f"Defaults: {', '.join(defaults)}.\n",
    ]
    own += [option | {"name": f"sim.{option['name']}"} for option in driver["sim"]]
    if own:
        rows = [[f"`{option['name']}`", _default(option), option["help"]] for option in own]
        parts.append(_table(["Option", "Default", "Meaning"], rows))
    return "\n".join([*parts, _fields(driver["fields"])] if title == driver["name"] else parts)


def _fields(fields: list[Described]) -> str:
    if not fields:
        return "Its fields depend on its options, or on what the device sends.\n"
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for field in fields:
        kind = [field["kind"]] * (field["kind"] != "gauge") + ["optional"] * ("optional" in field)
        alike[field["unit"], _range(field), ", ".join(kind)].append(field["name"])
    rows = [[", ".join(f"`{name}`" for name in names), *facts] for facts, names in alike.items()]
    return _table(["Field", "Unit", "Valid range", "Kind"], rows)


def _range(field: Described) -> str:
    low, high = (None if limit is None else f"{limit:.12g}" for limit in (field["min"], field["max"]))
    if low and high:
        return f"{low} to {high}"
    return f"from {low}" if low else f"up to {high}" if high else ""


def _default(option: Described) -> str:
    return "required" if option["required"] else "" if option["default"] is None else f"`{_written(option['default'])}`"


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(re.sub(r"[|<]", r"\\\g<0>", cell) for cell in line) + " |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", nargs="?", type=Path, default=PAGE)
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_args()
    page, text = arguments.page, render()
    if not arguments.check:
        page.write_text(text, encoding="utf-8")
    elif not page.exists() or page.read_text(encoding="utf-8") != text:
        sys.exit(f"{page} does not match the drivers' declarations. Run `make docs`.")


if __name__ == "__main__":
    main()
