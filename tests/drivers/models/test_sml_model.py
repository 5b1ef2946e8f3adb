import re

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.sml.sim import SmlModel, crc, framed

MAKES = {
    "dzg_dvs74_unsigned_power_bug": {"make": "dzg_faulty"},
    "dzg_dvs74_true_negative": {"make": "dzg"},
    "holley_bare_time_long_list": {"make": "holley"},
    "iskra_mt631_locked": {"make": "iskra", "locked": True},
    "emh_ed300l_feeding_in": {"make": "emh"},
}


def entries(frame):
    """Unit, scaler and the value's bytes without leading zeros, by OBIS C.D.E."""
    found = {}
    pattern = rb"\x77\x07\x01\x00(.[\x07\x08].)\xff.{2,14}?\x62([\x1b\x1e\x21\x23\x2c])\x52(.)([\x52-\x69])"
    for entry in re.finditer(pattern, frame, re.DOTALL):
        value = frame[entry.end() :][: entry[4][0] % 16 - 1]
        found[entry[1]] = entry[2], entry[3], entry[4][0] >> 4, value.lstrip(b"\0")
    return found


@pytest.mark.parametrize("case", vectors("sml"))
def test_sends_a_real_meters_entries_and_id(case):
    real = bytes.fromhex(case["input"]["hex"])
    script = {name: value for name, value in case["expect"].items() if value is not None}
    sent = SmlModel(FakeWorld(script), **MAKES[case["name"]]).speak()
    assert len(entries(sent)) == len(script)
    assert entries(sent).items() <= entries(real).items()
    assert re.search(rb"\x0b(\x0a\x01|\x06E).{8}", real, re.DOTALL)[0] in sent


@pytest.mark.parametrize("case", vectors("sml"))
def test_frames_and_checks_as_a_real_meter_does(case):
    real = bytes.fromhex(case["input"]["hex"])
    messages = real[8 : -8 - real[-3]]
    assert framed(messages) == real
    closing = messages[messages.rindex(b"\x00\x76") + 1 :]
    assert closing[-4:] == b"\x63" + crc(closing[:-4]) + b"\x00"


def test_the_two_checksums_give_their_published_check_values():
    assert (crc(b"123456789"), crc(b"123456789", kermit=True)) == (b"\x6e\x90", b"\x21\x89")


def test_four_escape_bytes_in_a_value_are_sent_twice():
    assert b"\x65" + b"\x1b" * 8 + b"\x01" in SmlModel(FakeWorld({"energy_import": 0x1B1B1B1B / 10})).speak()


def test_an_old_emh_meter_shows_export_only_in_its_status():
    sent = SmlModel(FakeWorld({"power": -126.6}), make="emh").speak()
    assert bytes.fromhex("0100010800ff6301b0") in sent
    assert bytes.fromhex("01000f0700ff0101621b52ff55000004f2") in sent
