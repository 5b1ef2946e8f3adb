"""The simulated soil sensor, held to the vectors' bytes."""

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.models import Refused
from tickgate_drivers.seesaw_soil.sim import SeesawSoilModel


def ask(chip, request, count=2, wait_s=0.0):
    chip.write(bytes.fromhex(request))
    chip.world.time_s += wait_s
    return chip.read(count).hex()


@pytest.mark.parametrize("case", vectors("seesaw_soil"))
def test_it_sends_the_vectors_bytes(case):
    request, reply = case["input"]["request"], case["input"]["hex"]
    if None in case["expect"].values():  # The real unit had been asked with one byte.
        request = request[:2]
    assert ask(SeesawSoilModel(FakeWorld(case["expect"])), request, len(reply) // 2, 0.005) == reply


def test_an_early_read_is_all_ones_and_a_glitch_sets_the_first_bit():
    chip = SeesawSoilModel(FakeWorld({"moisture": 750}), glitch_every=2)
    assert [ask(chip, "0f10", wait_s=wait_s) for wait_s in (0.004, 0.005, 0.005)] == ["ffff", "82ee", "02ee"]


def test_it_names_itself_and_is_deaf_after_a_reset():
    chip = SeesawSoilModel(FakeWorld())
    assert (ask(chip, "0001", 1, 0.005), ask(chip, "0002", 2, 0.005)) == ("55", "0fba")
    with pytest.raises(Refused, match="resetting"):
        ask(chip, "007fff", wait_s=0.4)
