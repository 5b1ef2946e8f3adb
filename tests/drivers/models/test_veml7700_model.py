"""The simulated VEML7700, held to the vectors' bytes."""

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.veml7700.sim import Veml7700Model


def ask(chip, request, count=2, wait_s=0.0):
    chip.write(bytes.fromhex(request))
    chip.world.time_s += wait_s
    return chip.read(count).hex()


@pytest.mark.parametrize("case", vectors("veml7700"))
def test_it_sends_the_vectors_count(case):
    real, lux = case["input"]["registers"], case["expect"]["illuminance"]
    chip = Veml7700Model(FakeWorld({"illuminance": lux or 150_000}), linear=lux is None)
    chip.write(bytes.fromhex("00" + real["0x00"]))
    sent, wanted = (int.from_bytes(bytes.fromhex(x), "little") for x in (ask(chip, "04", wait_s=0.2), real["0x04"]))
    assert sent == pytest.approx(wanted, abs=2)  # The note's 1658 lx is rounded.


def test_it_starts_shut_down_and_keeps_the_old_count_after_a_change():
    chip = Veml7700Model(FakeWorld({"illuminance": 53.76}))
    assert (ask(chip, "00"), ask(chip, "04", wait_s=1)) == ("0100", "0000")
    chip.write(bytes.fromhex("000010"))
    assert ask(chip, "04", wait_s=0.14) == "6400"
    chip.write(bytes.fromhex("000000"))
    assert (ask(chip, "04", wait_s=0.2), ask(chip, "04", wait_s=0.04)) == ("6400", "2003")
