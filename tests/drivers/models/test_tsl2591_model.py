"""The simulated TSL2591, held to the vectors' bytes."""

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.models import Refused
from tickgate_drivers.tsl2591.sim import Tsl2591Model


def ask(chip, request, count=2, wait_s=0.0):
    chip.write(bytes.fromhex(request))
    chip.world.time_s += wait_s
    return chip.read(count).hex()


@pytest.mark.parametrize("case", vectors("tsl2591"))
def test_it_sends_the_vectors_counts(case):
    real, lux = case["input"]["registers"], case["expect"]["illuminance"]
    chip = Tsl2591Model(FakeWorld({"illuminance": lux or 400_000}))
    chip.write(bytes.fromhex("a1" + real["0x01"]))
    chip.write(bytes.fromhex("a003"))
    assert ask(chip, "b3", 1, 0.1) == "00"
    size = 4 if lux else 2  # The saturated case's infrared count is made up.
    assert ask(chip, "b2", 2 + size, 0.26) == real["0x12"] + real["0x13"] + real["0x14"][: 2 * size]


def test_a_register_without_the_command_bits_is_refused():
    with pytest.raises(Refused, match="A0"):
        ask(Tsl2591Model(FakeWorld()), "12")


def test_a_count_of_the_old_gain_is_still_flagged_as_valid():
    chip = Tsl2591Model(FakeWorld({"illuminance": 408}), infrared_share=0)
    ask(chip, "a003", wait_s=0.12)
    chip.write(bytes.fromhex("a110"))
    assert (ask(chip, "b3", 3, 0.12), ask(chip, "b3", 3, 0.12)) == ("016400", "01c409")


def test_in_the_dark_infrared_can_exceed_all_light():
    chip = Tsl2591Model(FakeWorld({"illuminance": 0}), dark_infrared=2)
    chip.write(bytes.fromhex("a003"))
    assert ask(chip, "b4", 4, 0.12) == "00000200"
