import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.sdi12.sim import Sdi12Model

SETUPS = {  # The model's options, and the command that came before the case's own.
    "teros12_measurement": ({}, b""),
    "standard_crc_two_pages": ({"wait": 0, "page": 6}, b"0MC!"),
    "standard_crc_no_data": ({}, b"0MC!"),  # Asked too soon.
    "teros21_identity": ({"identity": "13METER   TER21 389631800001"}, b""),
    "exo_negative_with_echo": ({"wait": 0, "echo": True}, b"0M!"),
}


@pytest.mark.parametrize("case", vectors("sdi12"))
def test_answers_with_real_bytes(case):
    options, before = SETUPS[case["name"]]
    values, exchange = case["expect"].get("values", []), case["input"]["exchange"]
    script = {f"values_{number}": value for number, value in enumerate(values, 1)}
    world = FakeWorld(script, options={"address": exchange[0]["request"][0]})
    sensor = Sdi12Model(world, count=len(values), **options)
    sensor.receive(before)
    for step in exchange:
        reply = b"".join(sensor.receive(bytes([byte])) for byte in step["request"].encode())
        world.time_s += 1
        assert (reply + sensor.speak()).decode() == step["text"]


def test_talk_on_the_bus_aborts_a_measurement_but_not_a_concurrent_one():
    for command, data in [(b"0M!", b"0\r\n"), (b"0C!", b"0+1837.02+19.1+0\r\n")]:
        sensor = Sdi12Model(world := FakeWorld())
        sensor.receive(command + b"5!")
        world.time_s = 1
        assert sensor.receive(b"0D0!") == data


def test_an_unread_ready_line_comes_before_the_data():
    sensor = Sdi12Model(world := FakeWorld())
    sensor.receive(b"0M!")
    world.time_s = 1
    assert sensor.receive(b"0D0!") == b"0\r\n0+1837.02+19.1+0\r\n"


def test_the_adapter_is_deaf_at_first_and_the_sensor_may_miss_commands():
    sensor = Sdi12Model(world := FakeWorld(), missed_commands=2)
    sensor.boot()
    assert sensor.receive(b"0!0!0!") == b""
    world.time_s = 2.5
    assert [sensor.receive(b"0!") for _ in range(3)] == [b"", b"", b"0\r\n"]


def test_a_change_of_address_lasts():
    sensor = Sdi12Model(FakeWorld())
    assert (sensor.receive(b"0A3!0!?!"), sensor.changes) == (b"3\r\n3\r\n", 1)
