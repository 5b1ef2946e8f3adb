"""The simulated MAX31865, held to the datasheet's table."""

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.max31865.sim import Max31865Model


def send(chip, request, wait_s=0.0, mode=1):
    reply = chip.transfer(bytes.fromhex(request), mode, 1_000_000)
    chip.world.time_s += wait_s
    return reply[1:].hex()


def measure(chip, bias_s=0.010, wait_s=0.055):
    send(chip, "8080", bias_s)
    send(chip, "80a0", wait_s)
    return send(chip, "010000")


def at_boiling(**options):
    return Max31865Model(FakeWorld({"temperature": 100}, options={"reference_ohms": 400}), **options)


@pytest.mark.parametrize("case", vectors("max31865"))
def test_it_sends_the_vectors_bytes(case):
    fault = "shorted" if case["expect"]["temperature"] is None else "none"
    chip = Max31865Model(FakeWorld(case["expect"], options=case["input"]), fault=fault)
    assert (
        abs(int(measure(chip), 16) - int(case["input"]["registers"]["0x01"], 16)) <= 2
    )  # The table rounds ohms first.


def test_haste_mode_0_and_the_wrong_pads_each_spoil_the_result():
    good = measure(at_boiling())
    assert measure(at_boiling(), bias_s=0.001) != good
    assert measure(at_boiling(), wait_s=0.05) == "0000"
    assert measure(at_boiling(pads=3)) == "ffff"
    assert (send(at_boiling(), "030000"), send(at_boiling(), "030000", mode=0)) == ("ffff", "0000")


def test_a_broken_wire_shows_only_after_a_fault_test_and_stays_until_it_is_cleared():
    chip = at_boiling(fault="force_open")
    assert int(measure(chip), 16) & 1 == 0
    send(chip, "8084", 0.001)
    assert (int(measure(chip), 16) & 1, send(chip, "0700")) == (1, "10")
    send(chip, "8002")
    assert send(chip, "0700") == "00"
