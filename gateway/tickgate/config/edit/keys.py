"""The keys that a table of a graph file may have, and what a value typed for one of them means."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args, get_origin

import tomlkit

from tickgate.config import catalogue
from tickgate.config.graph import SinkOptions, type_name
from tickgate.config.plan import GatewayOptions
from tickgate.config.plugins import BrokenPlugin
from tickgate.config.sections.observability import ObservabilityOptions
from tickgate.config.sections.page import PageOptions
from tickgate.config.sections.sources import SourceOptions
from tickgate.config.sections.wiring import Inputs
from tickgate.config.toml.locate import fold
from tickgate.config.toml.tables import Key, choices_of, keys_of
from tickgate.devices.buses.addresses import address_type

PARTS = ("source", "node", "sink", "output")
SETTINGS = {"gateway": GatewayOptions, "observability": ObservabilityOptions, "page": PageOptions}


def declared_keys(section: str, table: Mapping[str, Any], folder: Path) -> dict[str, Key]:
    """Those of its driver or type too, if the table names one that exists."""
    common: dict[str, list[Any]] = {"source": [SourceOptions], "node": [Inputs], "sink": [Inputs, SinkOptions]}
    classes: list[Any] = [*common.get(section, [SETTINGS.get(section)])]
    table = {fold(key): value for key, value in table.items()}
    with suppress(LookupError, BrokenPlugin):
        if section == "output":
            from tickgate.config.sections.outputs import OutputOptions

            classes = [Inputs, OutputOptions]
            output = catalogue.load_output(str(table["driver"]), folder)
            classes += [address_type(output), output]
        elif section == "source":
            driver = catalogue.load_driver(str(table["driver"]), folder)
            classes += [address_type(driver), driver]
        elif section in PARTS:
            classes.append(catalogue.BY_SECTION[section].load(type_name(table)))
    return {name: key for cls in classes for name, key in keys_of(cls).items()}


def typed_value(typed: str, path: Sequence[str], keys: Mapping[str, Key]) -> Any:
    """TOML where it is that and the key wants more than text. A list may be parted by commas."""
    key, typed = keys.get(fold(path[0])), typed.strip()
    choices = choices_of(key.annotation) if key else []
    for _ in path[1:]:
        choices = [get_args(choice)[1] for choice in choices if get_origin(choice) is dict]
    if typed.startswith("{vars."):
        return typed
    if typed[:1] not in ('"', "'", "[", "{"):
        if any(get_origin(choice) is list for choice in choices):
            return [_scalar(item.strip()) for item in typed.split(",") if item.strip()]
        if choices and all(choice in (str, Path) for choice in choices):
            return typed
    return _scalar(typed)


def _scalar(typed: str) -> Any:
    with suppress(ValueError, RecursionError):
        (value,) = tomllib.loads(f"value = {typed}").values()
        if isinstance(value, str | int | float | list | dict):
            return tomlkit.value(typed)  # It keeps the spelling of 0x76.
    return typed
