"""The facts in drivers.toml, which says what each key means, joined to the installed drivers."""

import json
import tomllib
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import pytest

from tickgate.config import catalogue
from tickgate.config.graph import parse_graph
from tickgate.kit import SerialStreamDriver, UsbStreamDriver
from tickgate.kit.drivers import SerialDevice

PORT = "/dev/conformance"
TABLE = tomllib.loads(Path(__file__).with_name("drivers.toml").read_text())
INSTALLED = [name for name in catalogue.installed_drivers() if name not in catalogue.FEED_DRIVERS]


@cache
def driver_type(name):
    return catalogue.load_driver(name)


@dataclass(frozen=True)
class Facts:
    name: str
    checksum: str
    header_bytes: int = 0
    damaged_by: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    sim: dict = field(default_factory=dict)
    variants: list = field(default_factory=lambda: [{}])
    within: dict = field(default_factory=dict)
    rounds_to: dict = field(default_factory=dict)
    samples: dict = field(default_factory=dict)
    derived: dict = field(default_factory=dict)
    unitless: list = field(default_factory=list)
    unbounded: list = field(default_factory=list)
    vectors: str = ""
    no_vectors: str = ""
    on_this_machine: list = field(default_factory=list)
    word_registers: bool = False
    request: str = ""
    asks_for: dict = field(default_factory=dict)
    inputs: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)
    excused: dict = field(default_factory=dict)
    skip: str = ""
    cases: dict = field(default_factory=dict)
    captures: dict = field(default_factory=dict)

    def but(self, **changes):
        """Tables are merged, and anything else is replaced."""
        merged = {key: getattr(self, key) | new if isinstance(new, dict) else new for key, new in changes.items()}
        return replace(self, **merged)

    @property
    def is_serial(self):
        return issubclass(driver_type(self.name), SerialDevice)

    @property
    def streams(self):
        return isinstance(self.source.driver, SerialStreamDriver | UsbStreamDriver)

    @property
    def graph(self):
        table = {"driver": self.name} | ({"port": PORT} if self.is_serial else {}) | self.options | {"sim": self.sim}
        return "[source.device]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in table.items())

    @property
    def source(self):
        return _source(self.graph)


@cache
def _source(graph):
    return parse_graph(graph).sources[0]


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


DRIVERS = [Facts(name, **TABLE[name]) for name in INSTALLED if name in TABLE]


def each_driver(wanted=lambda facts: True):
    return pytest.mark.parametrize("facts", [pytest.param(facts, id=facts.name) for facts in DRIVERS if wanted(facts)])
