import re

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.iec62056_21.sim import Iec62056Model, data_block

MAKES = {"easymeter": "q3d", "iskra": "mt174", "emh": "ehz", "landis": "e350"}


def acknowledged(meter, acknowledgement, after_s=0.3):
    name = meter.receive(b"/?!\r\n")
    meter.world.time_s += after_s
    return name + meter.receive(acknowledgement)


def data_sets(data):
    return set(re.findall(rb"[\w:.*-]+\([^)]*\)", data))


@pytest.mark.parametrize("case", vectors("iec62056_21"))
def test_sends_a_real_meters_lines(case):
    given, make = case["input"], MAKES[case["name"].partition("_")[0]]
    script = {name: value for name, value in case["expect"].items() if name in case["units"]}
    meter = Iec62056Model(FakeWorld(script), make=make)
    if meter.period_s:
        assert meter.speak() == (bytes.fromhex(given["hex"]) if "hex" in given else given["text"].encode())
        return
    real = "".join(step["text"] for step in given.get("exchange", [given])).encode()
    sent = acknowledged(meter, b"\x060%c0\r\n" % real[4])
    assert sent.split()[0] == real.split()[0]
    assert len([line for line in data_sets(sent) & data_sets(real) if re.search(rb"\*[kVA]", line)]) >= len(script)
    if "exchange" in given:
        block = real[real.index(b"\x02") :]
        assert (data_block(block[1:].decode().split("\r\n")[:-2]), meter.baud) == (block, case["expect"]["baud"])


@pytest.mark.parametrize(("after_s", "readouts"), [(0.1, 0), (0.2, 1), (1.4, 1), (1.6, 0)])
def test_hears_an_acknowledgement_only_in_its_time(after_s, readouts):
    meter = Iec62056Model(FakeWorld(), make="e350")
    acknowledged(meter, b"\x06000\r\n", after_s)
    assert (meter.readouts, meter.baud) == (readouts, 300)


def test_counts_a_request_for_programming_mode_and_echoes_what_it_hears():
    meter = Iec62056Model(FakeWorld(), echo=True)
    assert acknowledged(meter, b"\x06051\r\n") == b"/?!\r\n/ISk5MT174-0001\r\n\x06051\r\n"
    assert meter.programming_requests == 1


def test_a_heat_meter_sleeps_until_it_has_heard_forty_nuls():
    meter = Iec62056Model(FakeWorld({"volume": 12.5}), make="uh50")
    assert meter.receive(b"/?!\r\n") + meter.receive(bytes(40)) == b""
    assert b"6.26(00012.50*m3)" in meter.receive(b"/?!\r\n")
