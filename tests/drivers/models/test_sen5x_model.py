import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.sen5x.sim import Sen5xModel


def ask(chip, command, count=0, wait_s=0.02):
    chip.write(bytes.fromhex(command))
    chip.world.time_s += wait_s
    return chip.read(count) if count else b""


@pytest.mark.parametrize("case", vectors("sen5x"))
def test_sends_a_real_modules_bytes(case):
    chip, real = Sen5xModel(FakeWorld(case["expect"])), bytes.fromhex(case["input"]["hex"])
    ask(chip, "0021", wait_s=10 if case["expect"].get("nox_index") else 1)
    assert ask(chip, case["input"]["request"], len(real)) == real


@pytest.mark.parametrize(("model", "unknown"), [("sen55", 0), ("sen54", 1), ("sen50", 4)])
def test_a_lesser_model_sends_7fff_for_what_it_lacks(model, unknown):
    chip = Sen5xModel(FakeWorld(), chip=model, measuring=True)
    assert ask(chip, "03c4", 24).hex().count("7fff8f") == unknown
