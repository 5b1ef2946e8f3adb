"""A Modbus source's table whose `unit_id` lists many. It stands for one table for each unit, named NAME-ID."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tickgate.config import catalogue
from tickgate.config.plugins import BrokenPlugin
from tickgate.config.sections.parts import Tables, lists_units
from tickgate.config.toml.locate import fold
from tickgate.config.toml.problems import Problems, quote
from tickgate.kit.drivers import bus_name_of
from tickgate.readings.fields import MAX_NAME_CHARS

MAX_UNITS = 1000  # In all the ranges of a graph.

_ID = r"0x[0-9a-f]{1,2}|[0-9]{1,3}"
_RANGE = re.compile(rf"({_ID})(?:-({_ID}))?")
_FORM = 'give ids from 0 to 255, and ranges that rise, as in "1-12" or "1-4, 7"'


def spread_units(problems: Problems, sections: list[Tables], folder: Path) -> tuple[Tables, dict[str, list[str]]]:
    """The tables of all sources, and the names that each range has become. `sections` is as `named_tables` gives."""
    taken = {name for tables in sections for name in tables}
    sources: Tables = {}
    ranges: dict[str, list[str]] = {}
    for name, table in sections[0].items():
        sources[name] = table
        home = problems.home_of(("source", name))
        if not lists_units(table) or not _is_modbus(table, home[0].parent if home else folder):
            continue
        try:
            units = {f"{name}-{unit_id}": unit_id for unit_id in _ids(table["unit_id"])}
            _check(units, table, taken, sum(map(len, ranges.values())))
        except ValueError as fault:
            problems.error(("source", name, "unit_id"), str(fault))
            sources[name] = table | {"unit_id": 1, "enabled": False}  # Its other keys are still checked.
            continue
        del sources[name]
        sources |= {unit: table | {"unit_id": unit_id} for unit, unit_id in units.items()}
        problems.written_as |= {("source", unit): ("source", name) for unit in units}
        ranges[name] = list(units)
    _aim_controls(sections[1], ranges)
    return sources, ranges


def _is_modbus(table: Mapping[str, Any], folder: Path) -> bool:
    with suppress(LookupError, BrokenPlugin):
        return bus_name_of(catalogue.load_driver(str(table["driver"]), folder)) == "modbus"
    return True  # What is wrong with its driver will be told once, and `from` can still name its units.


def _ids(given: object) -> list[int]:
    text = ",".join(map(str, given)) if isinstance(given, list) else str(given)
    ids: set[int] = set()
    for part in re.sub(r" ?(?:-|–|\.\.) ?", "-", " ".join(text.lower().split())).replace(",", " ").split():
        found = _RANGE.fullmatch(part)
        ends = [int(end, 16 if "x" in end else 10) for end in found.groups(found[1])] if found else []
        if not ends or not ends[0] <= ends[1] <= 255:
            raise ValueError(f"{quote(part)}: {_FORM}")
        ids.update(range(ends[0], ends[1] + 1))
    if not ids:
        raise ValueError(_FORM)
    return sorted(ids)


def _check(units: Mapping[str, int], table: Mapping[str, Any], taken: set[str], earlier: int) -> None:
    if "replay" in table:
        raise ValueError("a recording is of one unit. To replay it, give that unit's id alone")
    if earlier + len(units) > MAX_UNITS:
        raise ValueError(f"the ranges of a graph have at most {MAX_UNITS:,} units in all")
    for name, unit_id in units.items():
        if name in taken:
            raise ValueError(
                f"unit {unit_id} would be {quote(name)}, which is taken. Leave it out, or rename the other"
            )
        if len(name) > MAX_NAME_CHARS:
            raise ValueError(
                f"a name has at most {MAX_NAME_CHARS} characters, with its unit's id. Shorten this table's"
            )


def _aim_controls(nodes: Tables, ranges: Mapping[str, list[str]]) -> None:
    for table in nodes.values():
        if fold(str(table.get("type")).strip()) == "control" and "to" in table:
            targets = table["to"] if isinstance(table["to"], list) else [table["to"]]
            if any(str(target) in ranges for target in targets):
                table["to"] = [unit for target in targets for unit in ranges.get(str(target), [target])]
