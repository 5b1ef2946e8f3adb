"""The simulated INA226, held to the vectors' bytes."""

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.ina226.sim import Ina226Model


def ask(chip, request, count=2, wait_s=0.0):
    chip.write(bytes.fromhex(request))
    chip.world.time_s += wait_s
    return chip.read(count).hex()


@pytest.mark.parametrize("case", vectors("ina226"))
def test_it_sends_the_vectors_bytes(case):
    real = {register[2:]: data for register, data in case["input"]["registers"].items()}
    script = {name: case["expect"][name] for name in ("current", "bus_voltage")}
    chip = Ina226Model(FakeWorld(script, options={"shunt_ohms": case["input"]["shunt_ohms"]}))
    ask(chip, "05" + real["05"])
    ask(chip, "00" + real["00"], wait_s=0.04)
    for register, data in real.items():  # The stated current is rounded to a milliamp, which is four counts.
        assert int(ask(chip, register), 16) == pytest.approx(int(data, 16), abs=register in ("01", "04"))


@pytest.mark.parametrize(("amps", "word"), [(0.9, "7fff"), (-0.9, "8000")])
def test_the_usual_shunt_saturates_below_an_amp(amps, word):
    assert ask(Ina226Model(FakeWorld({"current": amps})), "01", wait_s=0.003) == word


def test_reading_the_ready_flag_clears_it_and_a_chip_left_off_measures_nothing():
    chip = Ina226Model(FakeWorld())
    assert [ask(chip, "06", wait_s=wait_s) for wait_s in (0, 0.003, 0)] == ["0000", "0008", "0000"]
    assert ask(Ina226Model(FakeWorld(), config=0x4120), "02", wait_s=1) == "0000"
