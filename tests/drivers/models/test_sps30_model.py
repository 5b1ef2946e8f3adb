import re
import struct

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.sps30.sim import Sps30I2CModel, Sps30Model

START, READ = bytes.fromhex("7e0000020103f97e"), bytes.fromhex("7e000300fc7e")


def ask(chip, command, count=0, wait_s=0.02):
    chip.write(bytes.fromhex(command))
    chip.world.time_s += wait_s
    return chip.read(count) if count else b""


def world_of(case, data):
    """The published values are rounded, so the exact ones are scripted."""
    exact = dict(zip(case["expect"], struct.unpack(">10f", data), strict=True))
    assert exact == pytest.approx(case["expect"], abs=0.051)
    return FakeWorld(exact)


@pytest.mark.parametrize("case", vectors("sps30"))
def test_sends_a_real_modules_bytes(case):
    real, request = bytes.fromhex(case["input"]["hex"]), bytes.fromhex(case["input"]["request"])
    if request != READ:
        chip = Sps30I2CModel(world_of(case, bytes(byte for at, byte in enumerate(real) if at % 3 < 2)))
        ask(chip, "00100300ac", wait_s=3)
        assert ask(chip, request.hex(), 60) == real
        return
    data = re.sub(rb"\x7d(.)", lambda found: bytes([found[1][0] ^ 0x20]), real)[5:-2]
    chip = Sps30Model(world_of(case, data) if data else FakeWorld())
    assert chip.receive(START).hex() == "7e00000000ff7e"
    chip.world.time_s += 3 if data else 0.5
    assert b"".join(chip.receive(bytes([byte])) for byte in request) == real


def test_a_second_start_gets_state_43_and_the_first_values_are_zero():
    chip = Sps30Model(FakeWorld())
    assert chip.receive(START + START).hex() == "7e00000000ff7e7e00004300bc7e"
    chip.world.time_s += 1
    assert chip.receive(READ)[5:-2] == bytes(40)


def test_a_damaged_request_gets_no_answer():
    assert Sps30Model(FakeWorld()).receive(bytes.fromhex("7e000300fd7e")) == b""
