import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.bmp388.sim import Bmp388Model


def get(chip, register, count=1):
    chip.write(bytes([register]))
    return chip.read(count)


def send(chip, pairs, wait_s=0.0):
    chip.write(bytes.fromhex(pairs))
    chip.world.time_s += wait_s


def registers(case):
    return {int(start, 16): bytes.fromhex(data) for start, data in case["input"]["registers"].items()}


@pytest.mark.parametrize("case", vectors("bmp388"))
def test_gives_a_real_chips_counts(case, monkeypatch):
    real = registers(case)
    monkeypatch.setattr(Bmp388Model, "_trim", real[0x31])
    chip = Bmp388Model(FakeWorld(case["expect"]), chip="bmp388" if real[0] == b"\x50" else "bmp390")
    if case["expect"]["pressure"] is not None:
        send(chip, "1c001b13", 0.005)
    assert (get(chip, 0), get(chip, 0x31, 21)) == (real[0], real[0x31])
    for at in (0, 3):
        expected = int.from_bytes(real[4][at : at + 3], "little")
        assert int.from_bytes(get(chip, 4 + at, 3), "little") == pytest.approx(expected, abs=4)


def test_is_ready_only_between_the_conversion_and_the_read():
    chip = Bmp388Model(FakeWorld())
    send(chip, "1c031b13", 0.018)
    assert get(chip, 3, 7).hex() == "10000080000080"
    chip.world.time_s += 0.001
    assert (get(chip, 3, 7)[0], get(chip, 3), get(chip, 0x1B)) == (0x70, b"\x10", b"\x03")
