"""What the conformance suite must be told about each driver, from drivers/NAME.toml. A driver with no file fails it.

checksum        A kind from seals.py. Unless it is "none", a flipped bit must be caught.
header_bytes    The bytes that open a frame. With one of them damaged it is noise, which need not be counted.
lead_bytes      Bytes before a reply's frame, such as an acknowledgement, which the driver does without.
damaged_by      Where the kernel checks the checksum: the `sim` options that damage every frame.
twin_of         The driver whose other socket this file is for.
options, sim    The source's table in the graph file.
variants        Changes to these facts, which between them show every field in the round trip.
within          How far the round trip may be out, by field or "*": the device's resolution. Otherwise 0.011.
samples         The round trip's values for a field, where its declared range does not give them.
brief           Its many optional fields share one decoder, so the round trip gives each just one value.
derived         Fields that cannot be scripted, and why. A * in a name stands for anything.
unitless        Numbers that have no unit.
unbounded       Numbers that have no valid range.

vectors         The file of vectors; or no_vectors, and why.
on_this_machine Fields that any Linux machine has, and so are read from the real kernel.
by_register     A case gives a Modbus unit's registers, which the driver may ask for in any groups.
word_registers  Each register address holds a word, not a byte.
command_bits    What the host adds to a register's number.
sent_as         The request that the driver sends in the place of a case's, for the same reply.
request         What the host sends first, where a case does not say.
asks_for        The request that another key of a case's input answers.
results         The register (`at`) that holds another key of a case's input, once a write has started with `after`.
inputs          The option that a key of a case's input sets; or, for each of its values, the options.
keys            The field that an `expect` key stands for, and perhaps its `values`, or `times`. Units are converted.
                For a list that is given as text: `joined_by` and `if_empty`. For one of readings in turn: `last`.
rounds_to       The step to which the driver rounds a field, where a case's tolerance is finer.
excused         Keys of `input` or `expect` that are not checked, and why.
cases           Changes to these facts for one case; or skip, and why.
captures        How many readings each capture holds, and the options that it needs.
"""

import json
import tomllib
from dataclasses import dataclass, field, replace
from fnmatch import filter as matching
from functools import cache
from pathlib import Path

import pytest

from tickgate.config import catalogue
from tickgate.config.graph import parse_graph
from tickgate.kit import SerialStreamDriver, UsbStreamDriver
from tickgate.kit.drivers import SerialDevice, twin_of

PORT = "/dev/conformance"
TABLE = {file.stem: tomllib.loads(file.read_text()) for file in Path(__file__).with_name("drivers").glob("*.toml")}
INSTALLED = sorted(catalogue.DRIVERS.ours().keys() - catalogue.DEVICELESS_DRIVERS)


@cache
def driver_type(name):
    first = TABLE.get(name, {}).get("twin_of")
    return twin_of(catalogue.load_driver(first)) if first else catalogue.load_driver(name)


@dataclass(frozen=True)
class Facts:
    name: str
    checksum: str
    twin_of: str = ""
    header_bytes: int = 0
    lead_bytes: int = 0
    damaged_by: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    sim: dict = field(default_factory=dict)
    variants: list = field(default_factory=lambda: [{}])
    within: dict = field(default_factory=dict)
    rounds_to: dict = field(default_factory=dict)
    samples: dict = field(default_factory=dict)
    brief: bool = False
    derived: dict = field(default_factory=dict)
    unitless: list = field(default_factory=list)
    unbounded: list = field(default_factory=list)
    vectors: str = ""
    no_vectors: str = ""
    on_this_machine: list = field(default_factory=list)
    by_register: bool = False
    word_registers: bool = False
    command_bits: int = 0
    sent_as: dict = field(default_factory=dict)
    request: str = ""
    asks_for: dict = field(default_factory=dict)
    results: dict = field(default_factory=dict)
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

    def derived_among(self, names):
        return {name for pattern in self.derived for name in matching(names, pattern)}

    @property
    def is_serial(self):
        return issubclass(driver_type(self.name), SerialDevice)

    @property
    def streams(self):
        return isinstance(self.source.driver, SerialStreamDriver | UsbStreamDriver)

    @property
    def watches_pin(self):
        return self.source.read_mode == "edges"

    @property
    def graph(self):
        table = {"driver": self.twin_of or self.name} | ({"port": PORT} if self.is_serial else {})
        table |= self.options | {"sim": self.sim}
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


DRIVERS = [Facts(name, **TABLE[name]) for name in sorted(TABLE) if TABLE[name].get("twin_of", name) in INSTALLED]


def each_driver(wanted=lambda facts: True):
    return pytest.mark.parametrize("facts", [pytest.param(facts, id=facts.name) for facts in DRIVERS if wanted(facts)])
