from binascii import crc_hqx

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.davis_vantage.sim import VantageModel

BOTH = [*range(3), 4, *range(7, 15), 16, 17, 33, *range(41, 46), 50, 51, 95, 96]
MODELLED = {0: [*BOTH, 15, 87, 88], 1: [*BOTH, 18, 19, 22, 23, 30, 31]}


def awake(script=None, **options):
    console = VantageModel(FakeWorld(script), missed_wakeups=0, **options)
    assert console.receive(b"\n") == b"\n\r"
    return console


@pytest.mark.parametrize("case", vectors("davis_vantage"))
def test_sends_a_real_consoles_bytes(case):
    real, expect = bytes.fromhex(case["input"]["hex"])[-99:], case["expect"]
    script = {name: value for name, value in expect.items() if value is not None}
    console = awake(script, outdoor_unit=expect["temperature"] is not None)
    ack, *packet = console.receive(b"LPS 2 1\n" if real[4] else b"LOOP 1\n")
    absent = {"uv_index": [43], "solar_radiation": [44, 45], "wind_direction": [16, 17]}
    unscripted = [at for name in absent if console.outdoor_unit and expect[name] is None for at in absent[name]]
    places = [at for at in MODELLED[real[4]] if at not in unscripted]
    assert (ack, len(packet), crc_hqx(bytes(packet), 0)) == (6, 99, 0)
    assert {at: packet[at] for at in places} == {at: real[at] for at in places}


def test_asleep_it_misses_a_command_and_its_line_feed():
    console = VantageModel(world := FakeWorld())
    assert [console.receive(data) for data in (b"LOOP 1\n", b"\n")] == [b"", b"\n\r"]
    world.time_s = 121
    assert console.receive(b"\n") == b""


def test_a_run_alternates_and_any_byte_ends_it():
    console = awake()
    assert [console.receive(b"LPS 3 9\n")[5], console.speak()[4], console.speak()[4]] == [0, 1, 0]
    assert console.receive(b"\n") + console.speak() == b""


def test_old_firmware_refuses_lps():
    assert awake(loop2=False).receive(b"LPS 2 1\n") == b"!"


@pytest.mark.parametrize(("click", "bits"), [("0.01in", 0), ("0.2mm", 1), ("0.1mm", 2)])
def test_the_eeprom_holds_the_rain_click(click, bits):
    reply = awake(rain_click=click).receive(b"EEBRD 2B 01\n")
    assert (reply[0], reply[1] >> 4 & 3, crc_hqx(reply[1:], 0)) == (6, bits, 0)


def test_counts_commands_that_change_it():
    console = awake()
    console.receive(b"CLRLOG\nSETTIME\nTEST\n")
    assert console.changes == 2
