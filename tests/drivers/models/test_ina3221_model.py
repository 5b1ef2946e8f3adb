"""The simulated INA3221, held to the vectors' bytes."""

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.ina3221.sim import Ina3221Model


def ask(chip, request, count=2, wait_s=0.0):
    chip.write(bytes.fromhex(request))
    chip.world.time_s += wait_s
    return chip.read(count).hex()


@pytest.mark.parametrize("case", vectors("ina3221"))
def test_it_sends_the_vectors_bytes(case):
    real = {register[2:]: data for register, data in case["input"]["registers"].items()}
    chip = Ina3221Model(FakeWorld(case["expect"]))
    chip.world.time_s = 0.008
    assert {register: ask(chip, register) for register in real} == real


def test_it_is_signed_saturates_and_does_not_advance_its_pointer():
    chip = Ina3221Model(FakeWorld({"current_1": -0.8, "current_2": 2.0, "current_3": -2.0}))
    assert [ask(chip, register, 4, 0.008) for register in ("01", "03", "05")] == ["c180ffff", "7ff8ffff", "8000ffff"]


def test_a_channel_that_was_left_off_measures_nothing():
    chip = Ina3221Model(FakeWorld({"bus_voltage_1": 8.0, "bus_voltage_2": 8.0}), config=0x5127)
    assert (ask(chip, "02", wait_s=1), ask(chip, "04")) == ("1f40", "0000")
