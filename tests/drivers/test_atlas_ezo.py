import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.rig import play
from conformance.table import Facts
from support.meters import hear
from support.shared import vectors
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit import BadFrame
from tickgate.uplinks.homeassistant.classes import describe
from tickgate_drivers.atlas_ezo.driver import AtlasEzo

TRUE = {"ph": 6.5, "conductivity": 400, "tds": 200, "salinity": 0.2, "specific_gravity": 1, "orp": -20}
TRUE |= {"dissolved_oxygen": 8, "saturation": 90, "temperature": -5}


def circuit(options, wire=None, readings=1, **sim):
    async def script(rig):
        rig.script.update(TRUE)
        rig.wire = wire or rig.wire
        for _ in range(readings):
            await rig.outcome()

    return play(Facts("atlas_ezo", "none", options=options, sim=sim), script)


@pytest.mark.parametrize(
    ("options", "sim", "names"),
    [
        ({}, {"high_bits": True, "slowness": 2}, "ph"),
        ({"address": 0x64}, {"outputs": "EC"}, "conductivity"),
        ({"model": "EC", "address": 0x10}, {"outputs": "TDS,SG"}, "tds specific_gravity"),
        ({"model": "DO"}, {"firmware": "1.7"}, "dissolved_oxygen saturation"),
        ({"model": "DO"}, {"outputs": "%"}, "saturation"),
        ({"model": "ORP"}, {"firmware": "1.7"}, "orp"),
        ({"model": "RTD"}, {"scale": "f"}, "temperature"),
        ({"model": "RTD"}, {"scale": "k"}, "temperature"),
    ],
)
def test_each_number_gets_its_own_name_and_unit_and_nothing_stored_is_changed(options, sim, names):
    rig = circuit(options, **sim)
    assert (rig.readings, rig.device.model.changes) == ([{name: TRUE[name] for name in names.split()}], 0)


@pytest.mark.parametrize(
    ("options", "sim", "cause"),
    [
        ({}, {"circuit": "EC"}, 'set model = "EC"'),
        ({"model": "EC"}, {"outputs": ""}, "every output off"),
        ({}, {"slowness": 4}, 'does not finish "R"'),
    ],
)
def test_a_failure_names_its_cause(options, sim, cause):
    assert cause in circuit(options, **sim).failures[0]


@pytest.mark.parametrize("case", [each for each in vectors("atlas_ezo") if each.id in (None, "atlas_ezo-rtd_identity")])
def test_a_real_circuits_name_is_understood(case):
    real = bytes.fromhex(case["input"]["hex"])
    rig = circuit({}, lambda request, reply: real if request == b"i" else reply)
    assert f"It is an EZO-{case['expect']['model']}" in rig.failures[0]


def test_no_probe_is_no_number_even_where_the_range_would_allow_it():
    async def script(rig):
        assert not await rig.reading(patience_s=25)

    options = {"model": "RTD", "fields": {"temperature": {"min": -2000}}}
    assert play(Facts("atlas_ezo", "none", options=options, sim={"probe": False}), script).counts.omitted_fields


def test_the_waters_temperature_is_sent_before_each_reading():
    assert circuit({"water_temperature": 12.5}, readings=2).requests[-4:] == [b"T,12.50", b"R"] * 2
    with pytest.raises(InvalidGraph, match="takes none"):
        circuit({"model": "RTD", "water_temperature": 12.5})


def test_home_assistant_knows_its_quantities():
    fields = AtlasEzo().fields | AtlasEzo(model="EC").fields
    for name in ("ph", "conductivity"):
        assert describe(name, fields[name], 1.0, False)["device_class"] == name


def test_in_uart_mode_lines_reads_it_as_the_guide_says():
    driver = Facts("lines", "none", options={"columns": ["ph"]}).source.driver
    assert hear(driver, b"*RS\r*RE\r6.536\r*OK\r6.540\r").readings == [{"ph": 6.536}, {"ph": 6.54}]


class Saying:
    """A circuit that answers every command with one text."""

    def __init__(self, text):
        self.reply = b"\1" + text.encode() + b"\0" + b"7"

    async def write(self, data):
        pass

    sleep = write

    async def read(self, count):
        return self.reply


@settings(max_examples=60)
@given(st.text("0123456789.,-enaif ", max_size=8))
def test_any_text_is_its_own_plain_number_or_a_bad_frame(text):
    try:
        values = asyncio.run(AtlasEzo().read(Saying(text)))
    except BadFrame:
        assert not text.isdigit()
    else:
        assert values == {"ph": float(text)}
        assert not set(text) & set("enaif")
