import csv
from contextlib import suppress
from random import Random

import meterbus
import pytest

from conformance.rig import play
from conformance.table import Facts
from support.shared import capture, vectors
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit import DeviceError
from tickgate.kit.drivers import listen_for_skips
from tickgate.testing import simulate
from tickgate_drivers.mbus.driver import Mbus
from tickgate_drivers.mbus.quantities import named_values
from tickgate_drivers.mbus.sim import long_frame
from tickgate_drivers.mbus.telegram import parse

METER = Facts("mbus", "mbus", options={"every": "2s"})
HEADER = {"id", "manufacturer", "medium", "status", "more_records_follow"}


def reply(records, header="72 78563412 2d2c 08 04 00 00 0000"):
    return long_frame(bytes.fromhex(f"08 01 {header} {records}"))


def measured(frame, driver=None):
    return {name: value for name, value in (driver or Mbus()).decode(frame).items() if name not in HEADER}


@pytest.mark.parametrize("name", ["filler", "gwf_mtkcoder", "kamstrup_multical_601", "nzr_dhz_5_63", "sen_pollutherm"])
def test_a_capture_gives_the_records_that_libmbus_found(name):
    path = capture(f"../more/captures/mbus_{name}.bin")
    expected = {}
    for row in csv.DictReader(path.with_suffix(".expected.csv").read_text().splitlines()):
        if row["unit"] not in ("", "-"):
            places = (("_t", row["tariff"]), ("_subunit_", row["subunit"]), ("_storage_", row["storage"]))
            field = row["quantity"].lower().replace(" ", "_") + "_max" * (row["function"] == "maximum")
            expected.setdefault(field + "".join(word + n for word, n in places if n != "0"), float(row["value"]))
    (frame,) = Mbus().framer().feed(path.read_bytes())
    assert named_values(parse(frame).records) == expected
    assert measured(frame) == {name: value for name, value in expected.items() if name in Mbus.fields} != {}


def test_pymeterbus_finds_the_same_for_every_code_and_coding():
    random, factors = Random(0), {"J": 1 / 3600, "J/h": 1 / 3600, "m^3/min": 60, "m^3/s": 3600, "bar": 1e5}
    codes = [f"{vif:02x}" for vif in (*range(0x50), *range(0x58, 0x6C))] + [f"fd{vif:x}" for vif in range(0x40, 0x60)]
    for code in [*codes, "fb00", "fb01", "fb10", "fb11", "fb18", "fb1a", "fb28", "fb29"]:
        dif, size = random.choice([(1, 1), (2, 2), (3, 3), (4, 4), (6, 6), (9, 1), (10, 2), (12, 4), (14, 6)])
        data = random.randbytes(size).hex() if dif < 9 else "".join(random.choices("0123456789", k=2 * size))
        frame = reply(f"{dif:02x} {code} {data}")
        (theirs,) = meterbus.load(frame).records
        expected = float(theirs.parsed_value) * factors.get(theirs.unit, 1)
        assert list(measured(frame).values()) == [pytest.approx(expected, rel=1e-12, abs=1e-9)], code


@pytest.mark.parametrize("case", vectors("mbus"))
def test_any_change_to_a_real_telegram_gives_a_reading_or_a_failure(case):
    random, body, read = Random(case["name"]), bytes.fromhex(case["input"]["hex"])[4:-2], 0
    for _ in range(100):
        at = random.randrange(2, len(body))
        with suppress(DeviceError):
            values = measured(long_frame((body[:at] + random.randbytes(random.randrange(4)) + body[at + 1 :])[:255]))
            assert all(name in Mbus.fields and isinstance(value, float | None) for name, value in values.items())
            read += 1
    assert read


@pytest.mark.parametrize(
    ("records", "values"),
    [
        ("4406 09000000  1406 08000000  0406 07000000", {"energy": 7000}),
        ("0a5a 1ef0", {"flow_temperature": None}),
        ("3422 01000000  0422 02000000", {"on_time": 7200}),
        ("0406 00000080", {"energy": None}),
        ("04ad6f 1a2f6511  027b 3412  0dfd11 03434241  2f  025b 1400", {"flow_temperature": 20}),
        ("02ab75 6400  02937d 0100", {"power": 10, "volume": 1}),
        ("02ab15 6400  028400 0100", {"power": None, "energy": 10}),
        ("04863b 01000000  04863c 02000000", {"energy": 1000, "energy_backward": 2000}),
        ("04947f 05000000  0414 1a000000", {"volume": 0.26}),
        ("02acff01 0100  02acff02 0200  02acff00 0300", {"power_l1": 10, "power_l2": 20, "power": 30}),
        ("02fdc9ff8100 e600  02fdc9ff8200 e700  02fdc9ff8500 9001", {"voltage_l1": 230, "voltage_l2": 231}),
        ("055b 0000c07f  055f 9a99a941", {"flow_temperature": None, "return_temperature": 21.2}),
        ("052f 95bfd633", {"power": 0.001}),
        ("0d2b d2 3412  01fd17 80", {"power": -1234, "error_flags": 128}),
        ("025b 1400  0f 025f 1400", {"flow_temperature": 20}),
    ],
)
def test_what_records_mean(records, values):
    assert measured(reply(records)) == values


def test_the_old_fixed_layout():
    values = Mbus().decode(reply("31650000 69000000", header="73 78563412 10 00 05 69"))
    assert values.items() >= {"id": "12345678", "medium": 4, "energy": 6_531_000, "volume": 0.069}.items()


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (reply("0406 0100"), "runs past the end"),
        (reply("84" + "80" * 12), "more than 11 extensions"),
        (reply("", header="70 08"), "busy"),
        (reply("a1b2", header="72 78563412 2d2c 08 04 00 00 1005"), "encrypts"),
    ],
)
def test_a_telegram_that_cannot_be_read_says_why(frame, cause):
    with pytest.raises(DeviceError, match=cause):
        Mbus().decode(frame)


def test_a_value_with_no_usual_field_is_named_and_can_be_declared():
    frame, skipped = reply("4c13 92408310  142b 05000000  042b 01000000"), []
    listen_for_skips(driver := Mbus(), lambda what, sample, advice: skipped.append(sample))
    assert (measured(frame, driver), skipped) == ({"power": 1}, ["volume_storage_1"])
    source = parse_graph(METER.graph + "fields = { volume_storage_1 = {}, power_max = {} }").sources[0]
    assert measured(frame, source.driver) == {"volume_storage_1": 10834.092, "power_max": 5, "power": 1}
    assert source.fields["volume_storage_1"].unit == "m³"


@pytest.mark.parametrize("options", [{}, {"address": 7}, {"id": "87654321"}, {"id": "8765FFFF2D2CFF04"}])
@pytest.mark.parametrize("echo", [False, True])
def test_several_telegrams_make_one_reading_and_nothing_is_changed(options, echo):
    async def script(rig):
        for _ in range(2):
            values = await rig.outcome()
            assert ({"energy", "volume_subunit_1"} <= values.keys(), values["more_records_follow"]) == (True, False)
        assert (rig.device.model.reads, rig.device.model.changes_refused) == (4, 0)

    play(METER.but(options=options, sim={"split": True, "echo": echo, "oddities": True}), script)


def test_a_meter_that_always_says_more_and_acknowledges_nothing_is_read_once():
    async def script(rig):
        rig.wire = lambda request, _: b"" if request[1] == 0x40 else reply("025b 1400 1f")
        assert (await rig.outcome())["flow_temperature"] == 20
        assert len(rig.requests) == 3

    play(METER, script)


def test_a_meter_with_no_usual_value_is_a_failure_that_names_what_it_has():
    async def script(rig):
        rig.wire = lambda request, usual: usual if len(usual) == 1 else reply("4c13 92408310  01fd17 00")
        assert await rig.outcome() is None

    assert "set fields.volume_storage_1 = {}" in play(METER, script).failures[0]


@pytest.mark.parametrize("options", [{"address": 2}, {"id": 42}])
def test_another_meters_reply_is_never_taken(options):
    async def script(rig):
        rig.wire = lambda request, usual: usual if len(usual) == 1 else reply("025b 1400")
        assert await rig.outcome() is None

    assert "another meter's" in play(METER.but(options=options), script).failures[0]


def test_meters_on_one_line_keep_their_own_values_and_a_dead_one_costs_the_others_nothing(tmp_path):
    keys = {"a": "address = 1", "b": 'id = "11111111"', "dead": "address = 3", "c": "id = 22222222"}
    table = '[source.{}]\ndriver = "mbus"\nport = "/dev/ttyUSB0"\nevery = "10s"\nsim.split = true\n{}\n'
    (graph := tmp_path / "graph.toml").write_text("".join(table.format(*each) for each in keys.items()))
    energies = {"a": 1000, "b": 2000, "c": 3000}
    run = simulate(graph, "58s", values={f"{n}.energy": wh for n, wh in energies.items()}, faults="unplug dead")
    assert {name: run.values("stdout", "energy", name) for name in energies} == {
        n: [wh] * 6 for n, wh in energies.items()
    }


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        (['address = 1\nid = "12345678"'], "not both"),
        (["address = 253"], "give `id`"),
        (['id = "123456789"'], "8 digits"),
        (["fields.enrgy = {}"], "energy"),
        (["address = 1", ""], "would answer"),
    ],
)
def test_a_graph_that_cannot_work_is_refused(sources, cause):
    table = '[source.m{}]\ndriver = "mbus"\nport = "/dev/ttyUSB0"\n{}\n'
    with pytest.raises(InvalidGraph, match=cause):
        parse_graph("".join(table.format(*each) for each in enumerate(sources)))
