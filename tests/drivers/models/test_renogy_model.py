import pytest

from support.renogy_model import RenogyModel
from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.modbus_frames import READ, rtu_frame

KNOWN = [*range(10), 0x1C, 0x1D, 0x20]  # The others hold the day's records, which the vector does not state.


def controller(script=None):
    return RenogyModel(FakeWorld(script, options={"unit_id": 0xFF}))


def read(model, address, count, function=3):
    return model.receive(rtu_frame(0xFF, READ.pack(function, address, count)))[1:-2].hex()


@pytest.mark.parametrize("case", vectors("renogy"))
def test_answers_with_a_real_controllers_registers(case):
    reply = controller(case["expect"]).receive(bytes.fromhex(case["input"]["request"]))
    real = bytes.fromhex(case["input"]["hex"])
    if "model" not in case["expect"]:
        reply, real = ([len(each), *(each[3 + 2 * at : 5 + 2 * at] for at in KNOWN)] for each in (reply, real))
    assert reply == real


def test_frost_is_sign_and_magnitude_and_a_write_is_counted():
    model = controller({"controller_temperature": 3, "battery_temperature": -1})
    assert (read(model, 0x103, 1), read(model, 0x10A, 1, function=6), model.writes) == ("03020381", "8601", 1)
