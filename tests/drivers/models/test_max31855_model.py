"""The simulated MAX31855, held to a real chip's bytes."""

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.max31855.sim import Max31855Model


def read(chip, after_s=0.1, mode=0):
    chip.world.time_s += after_s
    return chip.transfer(bytes(4), mode, 1_000_000).hex()


@pytest.mark.parametrize("case", vectors("max31855"))
def test_it_sends_the_vectors_bytes(case):
    script = {name: value for name, value in case["expect"].items() if value is not None}
    chip = Max31855Model(FakeWorld(script), fault="none" if "temperature" in script else "open")
    assert read(chip) == case["input"]["hex"]
    assert read(chip, mode=1) != case["input"]["hex"]


def test_a_spike_has_no_fault_bit_and_is_repeated_to_a_host_that_does_not_wait():
    chip = Max31855Model(FakeWorld({"temperature": 27.5, "internal_temperature": 27.4375}), spike_every=2)
    assert [read(chip, wait_s) for wait_s in (0.1, 0.1, 0.09, 0.1)] == ["01b81b70", "ffd81b70", "ffd81b70", "01b81b70"]
