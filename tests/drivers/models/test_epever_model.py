import pytest

from support.epever_model import EpeverModel
from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.modbus_frames import READ, rtu_frame


def controller(script=None, **keys):
    return EpeverModel(FakeWorld(script, options={"unit_id": 1}), **keys)


def read(model, address, count, function=4):
    return model.receive(rtu_frame(1, READ.pack(function, address, count)))[1:-2].hex()


@pytest.mark.parametrize("case", vectors("epever"))
def test_answers_with_a_real_controllers_bytes(case):
    for step in case["input"].get("exchange", [case["input"]]):
        reply, real = controller(case["expect"]).receive(bytes.fromhex(step["request"])), bytes.fromhex(step["hex"])
        if len(real) > 21:  # That model repeats the battery's voltage in 3108, where others have a hole.
            reply, real = (each[:19] + each[21:-2] for each in (reply, real))
        assert reply == real


def test_frost_and_discharge_are_twos_complement_with_the_low_word_first():
    model = controller({"battery_temperature": -0.5, "battery_current": -1.5})
    assert (read(model, 0x3110, 1), read(model, 0x331B, 2)) == ("0402ffce", "0404ff6affff")


def test_it_may_refuse_a_read_across_a_hole_and_counts_writes():
    model = controller(refuse_gaps=True)
    assert (read(model, 0x3100, 15), read(model, 0x9000, 1, function=6), model.writes) == ("8402", "8602", 1)
