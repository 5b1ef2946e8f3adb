import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.bme680.sim import Bme680Model


def get(chip, register, count=1):
    chip.write(bytes([register]))
    return chip.read(count)


def send(chip, pairs, wait_s=0.0):
    chip.write(bytes.fromhex(pairs))
    chip.world.time_s += wait_s


def registers(case):
    return {int(start, 16): bytes.fromhex(data) for start, data in case["input"]["registers"].items()}


def shoot(chip, run_gas):
    send(chip, f"7201 5a74 6465 71{run_gas} 7425", 0.16)  # The heater is on for 148 ms.


@pytest.mark.parametrize("case", vectors("bme680"))
def test_gives_a_real_chips_counts(case, monkeypatch):
    real, expect = registers(case), case["expect"]
    monkeypatch.setattr(Bme680Model, "_trim", {start: real[start] for start in (0x8A, 0xE1, 0x00)})
    world = FakeWorld({"pressure": 100977.52, "humidity": 25.2} | expect)
    world.script["gas_resistance"] = expect["gas_resistance"] or 3503.63
    is_688 = real[0xF0] == b"\x01"
    chip = Bme680Model(world, chip="bme688" if is_688 else "bme680", unstable_shots=int(not expect["gas_resistance"]))
    if expect["temperature"] is not None:
        shoot(chip, "20" if is_688 else "10")
        counts = real.pop(0x1F)
        assert get(chip, 0x1F, 6) == counts[:6]
        assert int.from_bytes(get(chip, 0x25, 2)) == pytest.approx(int.from_bytes(counts[6:]), abs=10)
    if is_688:
        del real[0x2A]
        assert chip.heater_celsius == pytest.approx(case["input"]["heater_temperature"], abs=5)
    assert {start: get(chip, start, len(data)) for start, data in real.items()} == real


def test_a_bme688_driven_as_a_bme680_gives_weather_and_no_gas():
    chip = Bme680Model(FakeWorld(), chip="bme688", unstable_shots=0)
    shoot(chip, "10")
    assert (get(chip, 0x1D), get(chip, 0x2A, 4).hex()) == (b"\x80", "00040004")


def test_only_the_first_gas_result_is_unstable():
    chip, flags = Bme680Model(FakeWorld()), []
    for _ in range(2):
        shoot(chip, "10")
        flags.append(get(chip, 0x2B)[0] & 0x30)
    assert flags == [0x20, 0x30]
