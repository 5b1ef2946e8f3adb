"""The named tables of a graph file, and the plug-in that each asks for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tickgate.config import catalogue
from tickgate.config.plugins import BrokenPlugin, UnknownPlugin
from tickgate.config.toml.locate import fold
from tickgate.config.toml.problems import Problems, quote, with_article
from tickgate.config.toml.tables import Reader

SECTIONS = ("source", "node", "sink", "output")
_NAME = re.compile(r"\w[\w -]{0,63}")

Tables = dict[str, dict[str, Any]]


def named_tables(reader: Reader, document: Mapping[str, Any]) -> list[Tables]:
    sections: list[Tables] = []
    taken: dict[str, str] = {}
    for section in SECTIONS:
        sections.append({})
        tables = document.get(section, {})
        named = {name: t for name, t in tables.items() if isinstance(t, dict)} if isinstance(tables, dict) else {}
        if named != tables:
            reader.problems.error((section,), f"each {section} is a table with a name of its own: [{section}.NAME]")
        for name, table in named.items():
            if not _NAME.fullmatch(name):
                reader.problems.error((section, name), "a name has 1 to 64 letters, digits, spaces, _ and -")
            if taken.setdefault(name, section) != section:
                reader.problems.error(
                    (section, name), f"{quote(name)} is already the name of {with_article(taken[name])}"
                )
            sections[-1][name] = reader.table(table, (section, name))
    return sections


def lists_units(table: Mapping[str, Any]) -> bool:
    """Whether its `unit_id` is a list or a range, though it may hold only one."""
    given = table.get("unit_id")
    return isinstance(given, list) or (isinstance(given, str) and not re.fullmatch(r"[+-]?\w*(\.0)?", given.strip()))


def find_plugin(reader: Reader, path: tuple[str, str], table: Mapping[str, Any], folder: Path = Path()) -> Any:
    """The class that the table's `driver` or `type` names, or None."""
    plugins = catalogue.BY_SECTION[path[0]]
    key = plugins.key
    if key not in table:
        reader.problems.error(path, f'key "{key}" is missing; it is one of: {", ".join(plugins.names())}')
        return None
    written, folder = str(table[key]), reader.folder_of(path, folder)
    try:
        if plugins is catalogue.OUTPUTS:
            return catalogue.load_output(written, folder)
        return catalogue.load_driver(written, folder) if plugins is catalogue.DRIVERS else plugins.load(written)
    except UnknownPlugin:
        reader.problems.unknown(path, key, written, plugins.names(), at=(*path, key))
    except BrokenPlugin as errors:
        for line in str(errors).split("\n"):
            reader.problems.error((*path, key), line)
    return None


def warn_of_clashes(problems: Problems, section: str, tables: Tables) -> None:
    plugins = catalogue.BY_SECTION[section]
    hidden = plugins.hidden()
    for name, table in tables.items():
        if warning := hidden.get(fold(str(table[plugins.key]).strip())):
            problems.warn((section, name, plugins.key), warning)
