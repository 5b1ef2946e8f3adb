import struct
from datetime import UTC, datetime

import pytest

from support.shared import DEVICES, vectors
from support.world import FakeWorld
from tickgate.kit.modbus_frames import READ, rtu_frame
from tickgate_drivers.sunspec.sim import SunspecModel

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
# For each real device: its maker, and for each model, the registers that its expected values and their scales fill.
INVERTER = [0, 4, 8, 9, 11, 12, 13, 14, 15, 22, 23, 24, 31, 32, 35, 36]
SAME = {
    "sma_sb36_day": ("sma", {101: INVERTER, 124: [6, 8, 9], 160: [0, 1, 2, 6, 8, *range(17, 29), 37, 38, 39, 117]}),
    "sma_sb36_night": ("sma", {101: [0, 8, 12, 14, 22, 23, 24, 25, 27, 29, 31, 36], 160: [17, 18, 19]}),
    "solaredge_se33k": ("solaredge", {103: [*INVERTER, *range(25, 31)]}),
    "fronius_symo_float": ("fronius", {113: [0, 1, 14, 16, 20, 22, 30, 31, 32, 34, 36, 38, 40, 46], 160: [17, 18, 19]}),
    "veris_e51_meter": ("veris", {203: [0, 4, 6, 7, 13, 14, 15, 16, 17, 20, 36, 37, 44, 45, 52]}),
}


def device(script=None, start=NOON, **keys):
    return SunspecModel(FakeWorld(script, options={"unit_id": 1}, start=start), **keys)


def chain(image):
    at, models = 4, []
    while (head := struct.unpack_from(">HH", image, at))[0] not in (0, 0xFFFF):
        models.append((head[0], struct.unpack_from(f">{head[1]}H", image, at + 4)))
        at += 4 + 2 * head[1]
    return models


def read(model, address, count, function=3):
    return model.receive(rtu_frame(1, READ.pack(function, address, count)))[1:-2]


@pytest.mark.parametrize("case", [case for case in vectors("sunspec") if "meter_body" not in (case.id or "")])
def test_holds_a_real_devices_registers(case):
    given, (maker, places) = case["input"], SAME[case["name"]]
    real = (DEVICES / "more/captures" / given["file"]).read_bytes() if "file" in given else None
    real = dict(chain(real or bytes.fromhex(given["registers"]["40000"])))
    script = {name: value for name, value in case["expect"].items() if value is not None}
    ours = dict(chain(device({"power": 0, "energy_export": 0} | script, maker=maker).image()))
    assert ours[1][:32] == real[1][:32]
    assert {number: len(body) for number, body in ours.items()}.items() <= {n: len(b) for n, b in real.items()}.items()
    for number, offsets in places.items():
        assert {at: ours[number][at] for at in offsets} == {at: real[number][at] for at in offsets}


@pytest.mark.parametrize("base", [0, 40000, 50000])
def test_answers_only_within_its_chain(base):
    model = device(base=base)
    answers = {address: read(model, address, 2) for address in (0, 40000, 50000)}
    assert answers == {address: b"\x03\x04SunS" if address == base else b"\x83\x02" for address in answers}
    assert read(model, base + len(model.image()) // 2 - 2, 3) == b"\x83\x02"
    assert (read(model, base, 126), read(model, base, 2, function=4)) == (b"\x83\x03", b"\x84\x01")


def test_a_write_is_counted_and_refused():
    model = device()
    assert (read(model, 40100, 1, function=6), model.writes) == (b"\x86\x01", 1)


def test_a_scale_factor_from_another_request_is_wrong_tenfold():
    model = device({"power": 1200}, restless_scales=True)
    assert {struct.unpack(">hh", read(model, 40083, 2)[2:]) for _ in range(2)} == {(1200, 0), (12000, -1)}


def test_a_meter_has_a_second_common_model():
    image = device(meter=True, battery=True, both_formats=True, ends_with_zero=True).image()
    assert [number for number, _ in chain(image)] == [1, 103, 113, 124, 1, 203]
    assert image.endswith(bytes(4))


def test_the_lifetime_energy_can_be_zero_at_night():
    assert dict(chain(device(start=NOON.replace(hour=0), forgets_energy=True).image()))[103][22:24] == (0, 0)
