import struct

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.models import Refused
from tickgate_drivers.scd30.sim import Scd30Model


def ask(chip, command, count=0, wait_s=0.02):
    chip.write(bytes.fromhex(command))
    chip.world.time_s += wait_s
    return chip.read(count) if count else b""


def floats(reply):
    return struct.unpack(">3f", bytes(byte for at, byte in enumerate(reply) if at % 3 < 2))


@pytest.mark.parametrize("case", vectors("scd30"))
def test_sends_a_real_modules_bytes(case):
    real, world, offset = bytes.fromhex(case["input"]["hex"]), FakeWorld(), case["expect"].get("temperature_offset", 0)
    if "co2" in case["expect"]:
        world.script = dict(zip(("co2", "temperature", "humidity"), floats(real), strict=True))
        assert world.script == pytest.approx(case["expect"], abs=0.01)
    chip = Scd30Model(world, temperature_offset=offset)
    ask(chip, "001003e8d4", wait_s=6)
    assert ask(chip, case["input"]["request"], len(real)) == real


def test_its_first_co2_is_zero_and_the_next_is_low():
    chip, seen = Scd30Model(FakeWorld({"co2": 1000.0}), measuring=True), []
    for _ in range(3):
        chip.world.time_s += 2
        seen.append(floats(ask(chip, "0300", 18))[0])
    assert seen == [0, 600, 1000]


def test_a_read_at_once_has_a_bad_crc_and_a_recalibration_is_refused():
    chip = Scd30Model(FakeWorld())
    assert ask(chip, "d100", 3).hex() == "0342f3"
    assert ask(chip, "d100", 3, wait_s=0).hex() == "ffffff"
    chip.world.time_s += 1
    with pytest.raises(Refused, match="cannot be set"):
        ask(chip, "520401c250")
