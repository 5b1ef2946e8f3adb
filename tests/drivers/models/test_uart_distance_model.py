import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.uart_distance.sim import DistanceModel


@pytest.mark.parametrize("case", vectors("uart_distance"))
def test_sends_a_real_sensors_bytes(case):
    sensor, sent = DistanceModel(world := FakeWorld()), b""
    for world.script["distance"] in case["expect"]["distances"]:
        sent += sensor.speak()
    real = bytes.fromhex(case["input"]["hex"])
    assert sent in real
    assert len(real) - len(sent) < 4


def test_a_triggered_one_answers_only_its_own_byte():
    sensor = DistanceModel(FakeWorld({"distance": 1.953}, options={"trigger": 0x55}))
    assert (sensor.period_s, sensor.receive(b"\x01"), sensor.receive(b"\x55").hex()) == (None, b"", "ff07a1a7")


@pytest.mark.parametrize(
    ("metres", "options", "raw"),
    [(9, {}, 0), (0.1, {"blind_zone": 0.22}, 220), (0.01, {"blind_reads": 4}, 4000)],
)
def test_shows_its_traps(metres, options, raw):
    assert int.from_bytes(DistanceModel(FakeWorld({"distance": metres}), **options).speak()[1:3]) == raw
