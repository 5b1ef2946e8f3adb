"""A driver's declaration as plain data, for `tickgate drivers` and the docs."""

import dataclasses
import inspect
from contextlib import suppress
from typing import Any, cast

from tickgate.config.driver_files import load_model
from tickgate.config.sections.outputs import OutputOptions
from tickgate.config.sections.sources import SourceOptions
from tickgate.config.toml.tables import Key, keys_of
from tickgate.devices.buses.addresses import address_type
from tickgate.kit import Driver, Field, OutputDriver
from tickgate.kit.drivers import read_mode_of
from tickgate.readings.fields import MAX_MAGNITUDE


def describe_driver(name: str, driver: type[Driver]) -> dict[str, Any]:
    where = address_type(driver)
    output = cast(type[OutputDriver[Any]], driver) if read_mode_of(driver) == "output" else None
    common = keys_of(OutputOptions if output else SourceOptions)
    keys = [*keys_of(where).values(), *keys_of(driver).values()]
    defaults: dict[str, Any] = {"timeout": driver.default_timeout_s}
    if output:
        defaults["active"] = output.default_active
        keys += [common["timeout"]] if output.takes_number else [common["active"], common["timeout"]]
    elif read_mode_of(driver) != "feed":
        defaults["every"] = driver.default_every_s
        keys += [common["every"], common["timeout"]]
    has_defaults = all(key.default is not dataclasses.MISSING for key in keys_of(driver).values())
    default: Any = driver
    with suppress(ValueError):  # It may need one key or another.
        # Options can decide the fields and the line's settings.
        default = driver() if has_defaults else driver
    defaults |= where.defaults_from(default)
    summary, _, notes = inspect.cleandoc(driver.__doc__ or "").partition("\n")
    sim_keys = keys_of(load_model(driver))
    return {
        "name": name,
        "bus": where.bus_name,
        "summary": summary,
        "notes": notes.strip(),
        "checked_against": driver.checked_against,
        "options": [_option(key, defaults.get(key.name, key.default)) for key in keys],
        "fields": [_field(*item) for item in {**driver.fields, **default.fields}.items()],
        "sim": [_option(key, key.default) for key in sim_keys.values()],
    }


def _option(key: Key, default: Any) -> dict[str, Any]:
    required = default is dataclasses.MISSING
    shown = None if required or default is None else key.show(default)
    return {"name": key.name, "required": required, "default": shown, "help": key.metadata.get("help", "")}


def _field(name: str, field: Field) -> dict[str, Any]:
    low, high = (None if abs(limit) >= MAX_MAGNITUDE else limit for limit in (field.min, field.max))
    facts = {"name": name, "kind": field.kind, "unit": field.unit, "min": low, "max": high}
    return facts | {"optional": True} if field.optional else facts
