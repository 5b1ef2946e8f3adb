"""The simulated HTU21D and its kin, held to the vectors' bytes."""

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.models import Refused
from tickgate_drivers.htu21d.sim import Htu21dModel


def ask(chip, request, count=2, wait_s=0.0):
    chip.write(bytes.fromhex(request))
    chip.world.time_s += wait_s
    return chip.read(count).hex()


@pytest.mark.parametrize("case", vectors("htu21d"))
def test_it_sends_the_vectors_bytes(case):
    script = {"humidity": 100.445} if case["name"] == "over_100_percent" else case["expect"]
    chip = Htu21dModel(FakeWorld(script), chip="sht21", stretching=True)
    assert ask(chip, case["input"]["request"], 3, 0.085) == case["input"]["hex"]


@pytest.mark.parametrize(("chip", "command", "wait_s"), [("si7021", "f5", 0.016), ("sht21", "f3", 0.05)])
def test_an_htu21ds_waits_are_too_short_for_its_kin(chip, command, wait_s):
    assert len(ask(Htu21dModel(FakeWorld()), command, 3, wait_s)) == 6
    with pytest.raises(Refused, match="busy"):
        ask(Htu21dModel(FakeWorld(), chip=chip), command, 3, wait_s)


@pytest.mark.parametrize("command", ["e3", "e5", "e0", "00"])
def test_it_refuses_to_hold_the_clock_and_what_it_does_not_know(command):
    with pytest.raises(Refused):
        Htu21dModel(FakeWorld()).write(bytes.fromhex(command))


def test_the_heater_outlasts_a_reset():
    chip = Htu21dModel(FakeWorld(), chip="sht21", heater=True)
    chip.write(b"\xfe")
    chip.world.time_s += 0.015
    assert ask(chip, "e7", 1) == "3e"
