import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.bmp180.sim import Bmp180Model


def get(chip, register, count=1):
    chip.write(bytes([register]))
    return chip.read(count)


def send(chip, pairs, wait_s=0.0):
    chip.write(bytes.fromhex(pairs))
    chip.world.time_s += wait_s


def registers(case):
    return {int(start, 16): bytes.fromhex(data) for start, data in case["input"]["registers"].items()}


@pytest.mark.parametrize("case", vectors("bmp180"))
def test_gives_a_real_chips_counts(case, monkeypatch):
    given, real = case["input"], registers(case)
    monkeypatch.setattr(Bmp180Model, "_trim", real[0xAA])
    chip = Bmp180Model(FakeWorld(case["expect"]))
    assert {start: get(chip, start, len(data)) for start, data in real.items()} == real
    send(chip, "f42e", 0.0045)
    # A tenth of a degree, to which the published value is rounded, is about 14 counts.
    assert int.from_bytes(get(chip, 0xF6, 2)) == pytest.approx(int(given["temperature_hex"], 16), abs=8)
    send(chip, f"f4{0x34 + (given['oss'] << 6):02x}", 0.0255)
    assert int.from_bytes(get(chip, 0xF6, 3)) / 256 == pytest.approx(int(given["pressure_hex"], 16) / 256, abs=4)


def test_an_early_read_gives_8000_and_later_the_other_quantity():
    chip = Bmp180Model(FakeWorld())
    send(chip, "f42e", 0.004)
    assert get(chip, 0xF4, 5).hex() == "2e00800000"
    chip.world.time_s += 0.0005
    temperature = get(chip, 0xF6, 3)
    send(chip, "f4f4", 0.025)
    assert get(chip, 0xF6, 3) == temperature != b"\x80\0\0"
