"""The simulated MCP3008, held to the vectors' bytes."""

from types import SimpleNamespace

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.mcp3008.sim import Mcp3008Model


def count(chip, request="018000", mode=0, speed_hz=1_000_000):
    return int.from_bytes(chip.transfer(bytes.fromhex(request), mode, speed_hz)) & 0x3FF


@pytest.mark.parametrize("case", vectors("mcp3008"))
def test_it_sends_the_vectors_bytes(case):
    given = case["input"]
    world = FakeWorld(case["expect"], options={"channel": given["channel"]})
    chip = Mcp3008Model(world, undriven="high" if given["hex"].startswith("ff") else "low")
    assert chip.transfer(bytes.fromhex(given["request"]), 0, 1_000_000).hex() == given["hex"]


def test_a_pair_a_wrong_mode_and_a_fast_clock_each_give_another_number():
    chip = Mcp3008Model(FakeWorld({"voltage_0": 1.65, "count_1": 100}, options={"channel": [0, 1]}))
    assert (count(chip), count(chip, "010000")) == (512, 412)
    assert 512 not in (count(chip, mode=1), count(chip, speed_hz=125_000_000))


@pytest.mark.parametrize(("direction", "fault", "expected"), [(0, "none", 786), (90, "none", 93), (0, "open", 1023)])
def test_a_vane_is_the_lower_half_of_a_divider(direction, fault, expected):
    vane = SimpleNamespace(channel=0, pullup_ohms=10_000, series_ohms=0, counts=(), offset=0)
    world = FakeWorld({"direction": direction}, options={"vane": vane})
    assert count(Mcp3008Model(world, vane_fault=fault)) == expected
