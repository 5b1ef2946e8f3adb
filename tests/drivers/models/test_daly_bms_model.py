import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.daly_bms.sim import DalyBmsModel


def ask(board, command, first=0):
    body = bytes((0xA5, 0x40, command, 8, first)) + bytes(7)
    return b"".join(board.receive(bytes([byte])) for byte in b"\xa5" + body + bytes([sum(body) % 256]))


@pytest.mark.parametrize("case", vectors("daly_bms"))
def test_answers_with_a_real_boards_bytes_and_its_leftovers(case):
    real, script = bytes.fromhex(case["input"]["hex"]), dict(case["expect"])
    script |= {f"cell_voltages_{n}": volts for n, volts in enumerate(script.get("cell_voltages", []), 1)}
    board = DalyBmsModel(FakeWorld(script), cells=case["input"].get("cells", 4))
    fresh = {0x90: 8, 0x91: 6, 0x92: 4, 0x95: 7}[real[2]]
    board._data = b"\xee" * fresh + real[4 + fresh : 12]
    assert ask(board, real[2]) == real


def test_spare_bytes_come_from_the_reply_before():
    board = DalyBmsModel(FakeWorld({"state_of_charge": 88.8}))
    ask(board, 0x90)
    assert ask(board, 0x91)[10:12].hex() == "0378"


@pytest.mark.parametrize(("options", "raw"), [({}, 29950), ({"inverted": True}, 30050), ({"waking": 1}, 0)])
def test_the_current_of_a_discharge(options, raw):
    board = DalyBmsModel(FakeWorld({"current": -5}), **options)
    assert (int.from_bytes(ask(board, 0x90)[8:10]), ask(board, 0x93)[4]) == (raw, 2)


def test_unpadded_it_sends_only_the_frames_that_it_needs():
    assert len(ask(DalyBmsModel(FakeWorld(), cells=7, padded=False), 0x95)) == 3 * 13


def test_a_write_switches_the_pack_off_and_it_falls_asleep():
    board = DalyBmsModel(FakeWorld({"current": -5}), sleeps=True)
    assert ask(board, 0xD9, 0)
    assert (board.writes, ask(board, 0x90)) == (1, b"")
