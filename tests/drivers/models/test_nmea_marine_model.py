from datetime import UTC, datetime

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.nmea.sim_marine import MarineModel

# What makes the model send a case's very bytes: more script, and options. In the other cases, cells are compared.
EXACT = {
    "mwv_apparent": ({}, {}),
    "mwd": ({}, {}),
    "dpt": ({}, {}),
    "hdg": ({}, {}),
    "hdt": ({}, {}),
    "mtw": ({}, {}),
    "mda_airmar": ({"wind_direction_magnetic": 128.6}, {}),
    "xdr_broken_groups": ({"airtemp": 10.7, "heel": 0.5, "baro": 102_600}, {"broken_groups": True}),
    "dbt_tag_block": ({}, {"tag_source": "2573345"}),
}
OPTIONS = {"mwv_invalid": {"wind_valid": False}, "mwv_numeric_talker_no_status": {"converter": True}}


def cells(line):
    return line.partition("*")[0].split(",")


@pytest.mark.parametrize("case", vectors("nmea0183_marine"))
def test_sends_real_instruments_bytes(case):
    real = case["input"]["text"]
    script, options = EXACT.get(case["name"], ({}, OPTIONS.get(case["name"], {})))
    script = {name: value for name, value in case["expect"].items() if value is not None} | script
    world = FakeWorld(script, start=datetime(2023, 4, 24, 0, 9, 2, tzinfo=UTC))
    kind = real.partition("$")[2][2:5]
    sent = MarineModel(world, instruments=[kind], **options).speak().decode().splitlines(keepends=True)[0]
    if case["name"] in EXACT.keys() - {"dbt_tag_block", "mda_airmar"}:
        assert sent == real
    assert sent.partition("$")[0] == real.partition("$")[0]
    for ours, theirs in zip(cells(sent.partition("$")[2][2:]), cells(real.partition("$")[2][2:]), strict=True):
        assert theirs in ("", ours) or float(ours) == pytest.approx(float(theirs), abs=0.08)


def test_the_compass_reads_magnetic_less_its_deviation():
    world = FakeWorld({"heading_magnetic": 359.0, "magnetic_variation": -4.0})
    sent = MarineModel(world, instruments=["HDG", "HDT"], deviation=-2.5).speak().decode().split()
    assert [cells(line)[1:] for line in sent] == [["1.5", "2.5", "W", "4.0", "W"], ["355.00", "T"]]
