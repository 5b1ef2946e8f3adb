import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.models import Refused
from tickgate_drivers.hid_ups.sim import HidUpsModel


def named(name):
    return [case for case in vectors("hid_ups") if case.id in (None, f"hid_ups-{name}")]


def report(ups, report_id):
    return ups.get_report(0x0300 + report_id).hex()


@pytest.mark.parametrize("case", named("apc_cs500"))
def test_with_an_apcs_descriptor_it_gives_that_units_reports(case):
    ups = HidUpsModel(FakeWorld(case["expect"]), descriptor=case["input"]["descriptor"])
    real = {int(each[:2], 16): each for each in case["input"]["feature_reports"]}
    for report_id in (0x08, 0x09, 0x0B, 0x0C, 0x0D, 0x0E, 0x13, 0x14):
        assert report(ups, report_id) == real[report_id]
    assert report(ups, 0x06)[:6] == real[0x06][:6]  # Its last byte is the maker's own.


@pytest.mark.parametrize("case", named("cyberpower_descriptor"))
def test_with_a_cyberpowers_descriptor_it_packs_as_another_cyberpower_did(case):
    script = {"state_of_charge": 100, "runtime": 2343, "battery_voltage": 27.1, "ac_present": False}
    ups = HidUpsModel(FakeWorld(script), descriptor=case["input"]["descriptor"])
    assert [report(ups, 8)[:8], report(ups, 10), report(ups, 11)] == ["08642709", "0a0f01", "0b04"]


def test_its_own_layout_has_the_traps():
    script = {"battery_voltage": 256, "output_voltage": 120, "overload": True, "temperature": 26.85}
    ups = HidUpsModel(FakeWorld(script), rubbish=True)
    assert [report(ups, n) for n in (2, 3, 4, 7, 10)] == ["02646009", "0321", "047800000a0880", "077800", "0ab80b"]


def test_a_bare_one_stalls_a_report_that_it_lacks_and_any_write():
    ups = HidUpsModel(FakeWorld(), layout="bare")
    with pytest.raises(Refused):
        report(ups, 4)
    with pytest.raises(Refused):
        ups.control(0x21, 9, 0x030B, 0, b"\x0b\0\0")
    assert ups.writes == 1
