import asyncio
import warnings
from random import Random

import pytest

from conformance.rig import play
from conformance.table import DRIVERS
from support.shared import vectors
from tickgate.cli.setup.drivers import drivers_on
from tickgate.cli.setup.udev import rules_text
from tickgate.config.graph import parse_graph
from tickgate.devices.buses.setup import Search
from tickgate.devices.buses.usb.setup import UsbSetup
from tickgate.devices.host import Host
from tickgate.kit import DeviceError, NoReply
from tickgate.sim.setting import simulated
from tickgate_drivers.hid_ups import descriptor, usages
from tickgate_drivers.hid_ups.descriptor import FEATURE, INPUT, Item
from tickgate_drivers.hid_ups.driver import HidUps
from tickgate_drivers.hid_ups.sim import _DESCRIPTORS

(FACTS,) = [facts for facts in DRIVERS if facts.name == "hid_ups"]
UPS = "0584 0904 a101 0924 a100 8501 1500 26ff00 7508 9501 "  # Opens a summary, with bytes in report 1.
VOLTS = "6721d1f000 5506 "


def named(*names):
    cases = [case for case in vectors("hid_ups") if not case.id or case.id.removeprefix("hid_ups-") in names]
    return pytest.mark.parametrize("case", cases)


class Ups:
    """Answers for the reports that it is given, by kind and id. It has no way to be written to."""

    def __init__(self, layout, reports):
        self.layout, self.reports, self.counts = bytes.fromhex(layout), reports, []

    async def report_descriptor(self):
        return self.layout

    async def usb_id(self):
        return "051d:0002"

    async def get_report(self, value, count):
        self.counts.append(count)
        if value not in self.reports:
            raise NoReply("stalled")
        return bytes.fromhex(self.reports[value])[:count]


async def read(ups):
    await (driver := HidUps()).setup(ups)
    return await driver.read(ups)


def polled(script=None, options=None, **sim):
    async def run(rig):
        rig.script.update(script or {})
        await rig.outcome()

    rig = play(FACTS.but(sim=sim, options=options or {}), run)
    assert rig.device.model.writes == 0
    assert len(rig.requests) == len(set(rig.requests))
    return rig


@named("cyberpower_packed_report")
def test_values_are_packed_from_the_lowest_bit(case):
    items = [Item(int(each["usage"], 16), each["offset"], each["size"]) for each in case["input"]["fields"]]
    data = bytes.fromhex(case["input"]["hex"])[1:]
    assert {name: item.raw(data, 8) for name, (item,) in usages.locate(items).items()} == case["expect"]


@named("rubbish_in_high_bits")
def test_rubbish_above_the_range_is_dropped(case):
    (given,) = case["input"]["fields"]
    item = Item(0, given["offset"], given["size"], (given["logical_min"], given["logical_max"]))
    assert item.raw(bytes.fromhex(case["input"]["hex"])[1:], 16) == case["expect"]["value"]


@named("cyberpower_descriptor")
def test_a_cyberpowers_layout_is_found_though_it_is_flagged_constant(case):
    places = usages.locate(descriptor.parse(bytes.fromhex(case["input"]["descriptor"])).items)
    best, expect = {name: items[0] for name, items in places.items()}, case["expect"]
    assert {name: best[name].report - FEATURE for name in expect["report_ids"]} == expect["report_ids"]
    assert best["runtime"].offset == expect["runtime_offset"]
    assert best["discharging"].offset == expect["discharging_offset"]
    assert best["battery_voltage"].scaled(1) == pytest.approx(expect["battery_volts_per_count"])


@named("cyberpower_descriptor")
def test_a_cyberpowers_volts_are_not_held_to_the_limits_that_they_inherit(case):
    script = {"input_voltage": 262, "output_voltage": 261, "load": 130, "output_power": 300, "runtime": 2343}
    assert polled(script, descriptor=case["input"]["descriptor"]).readings[0].items() >= script.items()


@named("apc_cs500", "cyberpower_descriptor")
def test_another_parser_puts_each_value_in_the_same_place(case):
    import hid_parser

    data = bytes.fromhex(case["input"]["descriptor"])
    with warnings.catch_warnings(action="ignore"):
        theirs = hid_parser.ReportDescriptor(data)
    places = {
        (FEATURE + report_id, int(item.offset), int(item.size), int(item.usage))
        for report_id in theirs.feature_report_ids
        for item in theirs.get_feature_items(report_id)
        if isinstance(item, hid_parser.VariableItem)
    }
    ours = [item for items in usages.locate(descriptor.parse(data).items).values() for item in items]
    assert len(ours := {(i.report, i.offset, i.size, i.usage) for i in ours if i.report >= FEATURE}) > 10
    assert ours <= places


def test_a_bare_ups_gives_what_it_has_and_misses_nothing():
    rig = polled({"ac_present": False, "state_of_charge": 8}, layout="bare")
    assert rig.readings[0].items() >= {"discharging": True, "battery_low": True, "runtime": 192}.items()
    assert "load" not in rig.readings[0]
    assert not rig.counts.omitted_fields


def test_a_short_report_gives_the_values_that_fit():
    (values,) = polled(longest_report=3, rubbish=True).readings
    assert values.keys() & {"state_of_charge", "runtime", "battery_voltage"} == {"state_of_charge"}


def test_mains_outranks_a_claim_to_be_discharging():
    assert polled(always_discharging=True).readings[0]["discharging"] is False


@pytest.mark.parametrize(
    ("usb_id", "gain", "volts"),
    [("0764:0501", 1.5, 13.6), ("0764:0501", 1, 13.6), ("09ae:2012", 10, 13.6), ("051d:0002", 1.5, 20.4)],
)
def test_battery_volts_are_corrected_only_on_units_known_to_overstate_them(usb_id, gain, volts):
    rig = polled({"battery_voltage": 13.6}, {"usb_id": usb_id}, battery_gain=gain, rubbish=True)
    assert rig.readings[0]["battery_voltage"] == volts


def test_a_descriptor_beyond_what_linux_passes_on_is_read_as_far_as_it_goes():
    assert polled(descriptor=_DESCRIPTORS["full"] + "0600ff" * 1500).readings[0]["state_of_charge"] == 100


def test_another_kind_of_device_is_named_as_such():
    assert "describes no UPS" in polled(descriptor="0501 0906 a101 7508 9501 0930 b102 c0").failures[0]


@pytest.mark.parametrize(
    ("items", "reports", "values"),
    [
        pytest.param(
            "0585 0966 b102 8502 0966 b102", {0x302: "0232"}, {"state_of_charge": 50}, id="the first report stalls"
        ),
        pytest.param("0585 0966 8102", {INPUT + 1: "0132"}, {"state_of_charge": 50}, id="only an input report"),
        pytest.param("8500 0585 0966 b102", {0x300: "32"}, {"state_of_charge": 50}, id="no report ids"),
        pytest.param("0585 2564 0966 b102", {0x301: "01b2"}, {"state_of_charge": 178}, id="a byte is kept whole"),
        pytest.param("0585 0966 b102", {0x301: "0166"}, {"state_of_charge": 100}, id="102 % is full"),
        pytest.param("0585 092c 0966 0967 9503 b102", {0x301: "010032c8"}, {"state_of_charge": 25}, id="mAh"),
        pytest.param("0585 0964 b102", {0x301: "0132"}, {"state_of_charge": 50}, id="relative charge"),
        pytest.param(
            "0935 b102 0585 7510 27feff0000 0968 b102", {0x301: "0105ffff"}, {"load": 5}, id="an unknown runtime"
        ),
        pytest.param("3500 46fe01 0935 b102", {0x301: "0105"}, {"load": 10}, id="a physical range"),
        pytest.param("1580 257f 0935 b102", {0x301: "01ff"}, {"load": -1}, id="signed"),
        pytest.param("25ff 550f 0935 b102", {0x301: "01c8"}, {"load": 20}, id="255 in one byte"),
        pytest.param("a4 7510 550e b101 b4 0935 b102", {0x301: "01000005"}, {"load": 5}, id="push and pop"),
        pytest.param("fe0200aabb 1934 2935 9502 b102", {0x301: "010005"}, {"load": 5}, id="a range of usages"),
        pytest.param(
            VOLTS + "0920 a100 0930 b102 c0 0930 b102", {0x301: "01e688"}, {"battery_voltage": 13.6}, id="an outlet"
        ),
        pytest.param(
            "0903 a102 0585 09d0 b102 c0 09d0 b102", {0x301: "010001"}, {"ac_present": True}, id="changed status"
        ),
        pytest.param("0902 a102 09d0 b102", {0x301: "0101"}, {"ac_present": True}, id="Tripp Lite's page"),
        pytest.param("0585 2501 09d0 b102", {0x301: "01fe"}, {"ac_present": False}, id="rubbish above a flag"),
        pytest.param(
            "0935 b102 8502 0585 09d0 b102",
            {0x301: "0105", 0x302: "0101"},
            {"load": 5, "ac_present": None},
            id="another report in answer",
        ),
    ],
)
def test_other_makers_layouts(items, reports, values):
    assert asyncio.run(read(ups := Ups(UPS + items, reports))) == values
    assert min(ups.counts) >= 8


@pytest.mark.parametrize(("reports", "cause"), [({}, "answers no request"), ({0x301: "01"}, "none of the values")])
def test_a_ups_with_no_values_is_a_failure(reports, cause):
    with pytest.raises(DeviceError, match=cause):
        asyncio.run(read(Ups(UPS + "0935 b102", reports)))


def test_any_descriptor_and_reports_give_declared_fields_or_a_failure():
    async def try_many():
        random, readings = Random(1), 0
        for _ in range(200):
            layout = bytearray.fromhex(_DESCRIPTORS["full"])
            for _ in range(random.randrange(1, 8)):
                at, new = random.randrange(len(layout)), random.choice(["97ffffffff", "1900 2bffffffff", "b4", "c0"])
                layout[at : at + 1] = bytes.fromhex(new) if random.random() < 0.3 else random.randbytes(1)
            reports = {FEATURE + n: f"{n:02x}{random.randbytes(random.randrange(9)).hex()}" for n in range(14)}
            try:
                values = await read(ups := Ups(layout.hex(), reports))
            except DeviceError:
                continue
            assert values.keys() <= HidUps.fields.keys()
            assert max(ups.counts) <= 1024
            readings += 1
        return readings

    assert asyncio.run(try_many()) > 100


def test_scan_knows_a_ups_by_its_id_or_its_descriptor_and_udev_opens_both(tmp_path):
    tables = ['driver = "hid_ups"', 'driver = "hid_ups"\nusb_id = "1234:0001"', 'driver = "voltronic_pi30"']
    tables.append('driver = "hid_ups"\nusb_id = "1234:0002"')
    plan = parse_graph("".join(f'[source.s{n}]\n{table}\nsocket = "1-{n}"\n' for n, table in enumerate(tables, 1)))
    for place, start in [("1-2/1-2:1.2", "05840904a101"), ("1-4/1-4:1.0", "05010906a101")]:
        (folder := tmp_path / f"sys/bus/usb/devices/{place}/0003:1234:0001.0001").mkdir(parents=True)
        (folder / "report_descriptor").write_bytes(bytes.fromhex(start))

    async def scan():
        with simulated(plan, seed=0, fast=False) as (_, machine):
            return await UsbSetup().scan([], Search(machine, Host(tmp_path), drivers_on, {}, 1, print))

    known, by_class, shared, keyboard = asyncio.run(scan())
    assert (known.driver, by_class.driver, keyboard.driver) == ("hid_ups", "hid_ups", None)
    assert by_class.keys == {"socket": "1-2", "usb_id": "1234:0001", "interface": 2}
    assert (shared.driver, shared.candidates) == (None, ["megatec_ups", "voltronic_pi30"])
    assert shared.note == "they have the same USB id, so see its label"
    rules = rules_text(Host(tmp_path), plan.sources)
    for vendor, product in [("051d", "0002"), ("0463", "ffff"), ("1234", "0001"), ("0665", "5161")]:
        assert f'ATTR{{idVendor}}=="{vendor}", ATTR{{idProduct}}=="{product}"' in rules
