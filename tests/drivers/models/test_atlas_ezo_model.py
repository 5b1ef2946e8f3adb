import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.atlas_ezo.sim import EzoModel


def ask(circuit, command, wait_s=0.9, count=40):
    circuit.write(command)
    circuit.world.time_s += wait_s
    return circuit.read(count)


@pytest.mark.parametrize("case", vectors("atlas_ezo"))
def test_answers_with_real_bytes(case):
    given, reply = case["input"], bytes.fromhex(case["input"]["hex"])
    script = {name: value for name, value in case["expect"].items() if value is not None}
    circuit = EzoModel(FakeWorld(script), circuit=given["model"], probe=case["name"] != "rtd_no_probe")
    wait_s = 0.5 if case["name"] == "still_working" else 0.9
    assert ask(circuit, bytes.fromhex(given["request"]), wait_s, len(reply)) == reply


@pytest.mark.parametrize(
    ("options", "command", "reply"),
    [
        ({"circuit": "DO"}, b"O,?", b"\x01?,O,%,mg"),
        ({"circuit": "DO", "firmware": "1.98"}, b"i", b"\x01?I,D.O.,1.98"),
        ({"circuit": "EC", "outputs": "S,EC"}, b"O,?", b"\x01?O,EC,S"),
        ({"circuit": "EC", "outputs": ""}, b"R", b"\x01no output"),
        ({"circuit": "RTD", "scale": "f"}, b"R", b"\x0164.400"),
        ({"circuit": "RTD"}, b"T,19.5", b"\x02"),
        ({"high_bits": True}, b"R", b"\x01\xb7\xae\xb2\xb0\xb0"),
    ],
)
def test_shows_its_traps(options, command, reply):
    assert ask(EzoModel(FakeWorld(), **options), command).rstrip(b"\0") == reply


def test_an_answer_is_read_once_and_changes_are_counted():
    circuit = EzoModel(FakeWorld())
    ask(circuit, b"T,19.5")
    ask(circuit, b"Cal,mid,7.00")
    assert (circuit.read(1), circuit.changes, circuit.compensation_c) == (b"\xff", 1, 19.5)
