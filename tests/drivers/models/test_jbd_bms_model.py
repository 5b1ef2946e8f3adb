import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.jbd_bms.sim import JbdBmsModel

BASIC = bytes.fromhex("dda50300fffd77")


def flat(expect):
    lists = {f"{k}_{n}": each for k, v in expect.items() if isinstance(v, list) for n, each in enumerate(v, 1)}
    return expect | lists


@pytest.mark.parametrize("case", vectors("jbd_bms"))
def test_answers_with_a_real_boards_bytes_however_the_request_arrives(case):
    real, script = bytes.fromhex(case["input"]["hex"]), flat(case["expect"])
    if real[1] == 3:
        data = real[4:]
        unstated = {"current": 0, "remaining_capacity": 0, "nominal_capacity": int.from_bytes(data[6:8]) / 100}
        unstated |= {"cycles": int.from_bytes(data[8:10]), "state_of_charge": data[19]}
        unstated |= {"charge_enabled": bool(data[20] & 1), "discharge_enabled": bool(data[20] & 2)}
        board = JbdBmsModel(FakeWorld(unstated | script), cells=data[21], probes=data[22])
        board.made_on, board.version = int.from_bytes(data[10:12]), data[18]
    else:
        board = JbdBmsModel(FakeWorld(script))
    request = b"\xdd\x00" + bytes.fromhex(case["input"]["request"])
    assert b"".join(board.receive(bytes([byte])) for byte in request) == real


def test_ignores_a_bad_check_and_refuses_an_unknown_command():
    board = JbdBmsModel(FakeWorld())
    assert board.receive(bytes.fromhex("dda50300fffc77")) == b""
    assert board.receive(bytes.fromhex("dda50900fff777")).hex() == "dd098000ff8077"


def test_a_sleeping_board_misses_one_request():
    board = JbdBmsModel(world := FakeWorld(), sleeps_after=5)
    for world.time_s in (0, 10):
        assert [bool(board.receive(BASIC)) for _ in range(2)] == [False, True]


def test_a_write_switches_the_pack_off():
    board = JbdBmsModel(FakeWorld({"current": -5}))
    board.receive(bytes.fromhex("dd5ae1020003ff1a77"))
    data = board.receive(BASIC)[4:]
    assert (board.writes, data[20], data[2:4]) == (1, 0, b"\0\0")
