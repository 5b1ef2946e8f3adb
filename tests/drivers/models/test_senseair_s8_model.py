import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.modbus_frames import rtu_frame
from tickgate_drivers.senseair_s8.sim import SenseairS8Model


def sensor(script):
    return SenseairS8Model(FakeWorld(script, options={"unit_id": 0xFE}))


@pytest.mark.parametrize("case", vectors("senseair_s8"))
def test_answers_with_a_real_sensors_bytes(case):
    model = sensor({name: value for name, value in case["expect"].items() if value is not None})
    assert model.receive(bytes.fromhex(case["input"]["request"])).hex() == case["input"]["hex"]


def test_a_calibration_is_echoed_and_spoils_the_readings():
    model, command = sensor({"co2": 900}), rtu_frame(0xFE, bytes.fromhex("0600017c06"))
    assert (model.receive(command), model.writes) == (command, 1)
    assert int.from_bytes(model.receive(bytes.fromhex("fe0400030001d5c5"))[3:5]) == 400
