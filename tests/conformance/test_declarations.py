import fnmatch
import inspect
import re
import statistics
from pathlib import Path

import pytest

from conformance.seals import SEALS
from conformance.table import DRIVERS, INSTALLED, TABLE, driver_type, each_driver
from support.shared import ROOT
from tickgate.config.describe import describe_driver
from tickgate.readings.fields import MAX_MAGNITUDE

SNAKE_CASE = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
UNITS = {
    *("µS/cm", "µT", "rpm"),
    "Ω",
    *("°C", "%", "Pa", "ppm", "µg/m³", "lx", "°", "°/s", "g", "m", "m/s", "m³", "s", "1/0.1L", "B", "GJ"),
    *("mm", "mm/h", "W/m²", "µS/cm", "PSU", "mg/L", "mV"),
    *("V", "A", "W", "Wh", "Ah", "VA", "var", "varh", "Hz"),
    *("Ω", "1/cm³", "µm"),
    *("K", "kg", "m³/h"),
}
UNIT_OF = {"temperature": "°C", "humidity": "%", "pressure": "Pa", "co2": "ppm", "voltage": "V", "current": "A"}


def test_each_driver_of_ours_has_a_file_of_facts_and_no_file_is_left_over():
    assert sorted({facts.get("twin_of", name) for name, facts in TABLE.items()}) == INSTALLED


def test_every_driver_in_the_tree_is_installed():
    folders = {path.parent.name for name in ("driver.py", "profile.toml") for path in ROOT.glob(f"drivers/*/*/{name}")}
    assert folders
    assert folders <= set(INSTALLED)


@each_driver()
def test_the_table_speaks_only_of_what_exists(facts):
    fields = {name for variant in facts.variants for name in facts.but(**variant).source.fields}
    assert {*facts.within, *facts.samples, *facts.unitless, *facts.unbounded} - {"*"} <= fields
    assert all(fnmatch.filter(fields, pattern) for pattern in facts.derived)
    assert facts.checksum in SEALS
    assert bool(facts.vectors) != bool(facts.no_vectors)
    assert all(facts.derived.values())


@pytest.mark.parametrize("name", INSTALLED)
def test_a_driver_describes_itself_and_its_options(name):
    driver = driver_type(name)
    described = describe_driver(name, driver)
    assert SNAKE_CASE.fullmatch(name)
    assert re.fullmatch(r"\S.{10,118}\.", described["summary"])
    assert not described["summary"].startswith(f"{driver.__name__}(")  # What a dataclass without a docstring gets.
    assert driver.simulator
    for option in described["options"]:
        assert SNAKE_CASE.fullmatch(option["name"])
        assert option["help"], option["name"]


@each_driver()
def test_fields_have_plain_names_the_usual_units_and_ranges(facts):
    fields = {name: field for variant in facts.variants for name, field in facts.but(**variant).source.fields.items()}
    assert fields
    for name, field in fields.items():
        assert SNAKE_CASE.fullmatch(name)
        assert field.min < field.max, name
        if field.kind in ("state", "event"):
            continue
        assert field.unit == "" if name in facts.unitless else field.unit in UNITS, (name, field.unit)
        assert field.unit == UNIT_OF.get(re.sub(r"_l\d$", "", name).rpartition("_")[2], field.unit), name
        is_bounded = field.min > -MAX_MAGNITUDE and (field.kind == "counter" or field.max < MAX_MAGNITUDE)
        assert is_bounded != (name in facts.unbounded), name


def test_the_typical_python_driver_is_under_80_lines():
    files = {Path(inspect.getfile(driver_type(facts.name))) for facts in DRIVERS}
    ours = [file for file in files if file.name == "driver.py" and file.parents[1].name == "tickgate_drivers"]
    assert statistics.median(len(file.read_text().splitlines()) for file in ours) < 80
