import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate_drivers.mbus.sim import MbusModel, long_frame

ACK = b"\xe5"


def short(control, address):
    return bytes([0x10, control, address, (control + address) % 256, 0x16])


def select(pattern):
    return long_frame(bytes.fromhex("73 fd 52" + pattern))


@pytest.mark.parametrize("case", vectors("mbus"))
def test_sends_a_real_meters_telegram(case):
    real, make = bytes.fromhex(case["input"]["hex"]), case["name"].partition("_")[0]
    zeros = dict.fromkeys(("energy", "volume", "volume_flow"), 0)
    meter = MbusModel(FakeWorld(zeros | case["expect"]), make=make, address=real[5])
    assert meter.receive(short(0x40, real[5])) == ACK
    sent = meter.receive(short(0x7B, real[5]))
    assert long_frame(real[4:-2]) == real
    same = {"kamstrup": 130, "elster": 89}.get(make, len(real) - 2)  # These two send fewer stored records.
    assert (sent[4:15], sent[16:same]) == (real[4:15], real[16:same])


def test_the_flipped_bit_asks_for_the_next_telegram_and_a_reset_for_the_first():
    meter = MbusModel(FakeWorld({"temperature": 20, "humidity": 50}), make="elvaco")
    unreset = meter.receive(short(0x7B, 0))
    meter.receive(short(0x40, 0))
    first, repeat, second = (meter.receive(short(control, 0xFE)) for control in (0x7B, 0x7B, 0x5B))
    assert (first, first[-3]) == (repeat, 0x1F)
    assert second[19:-2] == unreset[19:-2] != first[19:-2]


def test_answers_as_the_selected_meter_only_while_it_is():
    meter = MbusModel(FakeWorld(), address=5)
    assert meter.receive(short(0x5B, 0xFD) + short(0x5B, 4) + select("79563412 ffff ff ff")) == b""
    assert meter.receive(select("ff563412 2d2c ff 04")) == ACK
    assert meter.receive(short(0x5B, 0xFD))[4:7] == b"\x08\x05\x72"
    assert meter.receive(short(0x40, 0xFD) + short(0x5B, 0xFD)) == ACK


def test_ignores_a_wrong_sum_and_counts_a_change_of_address():
    meter = MbusModel(FakeWorld())
    assert meter.receive(b"\x10\x5b\x00\x5c\x16" + long_frame(bytes.fromhex("53 00 51 017a 09"))) == b""
    assert (meter.changes_refused, meter.reads) == (1, 0)


def test_a_battery_meter_rations_its_reads():
    meter = MbusModel(FakeWorld(), make="water", reads_per_day=1)
    assert [bool(meter.receive(short(0x5B, 0))) for _ in range(2)] == [True, False]
    meter.world.time_s += 86_400
    assert meter.receive(short(0x5B, 0))
