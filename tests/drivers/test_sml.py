from random import Random

import pytest
from smllib import SmlStreamReader
from smllib.crc import kermit

from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit import BadFrame
from tickgate_drivers._obis import OPTICAL
from tickgate_drivers.sml.driver import Sml
from tickgate_drivers.sml.sim import SmlModel, framed


def readings(data, **options):
    driver = Sml(**options)
    return [frame if isinstance(frame, BadFrame) else driver.decode(frame) for frame in driver.framer().feed(data)]


def sent(script=None, **keys):
    return SmlModel(FakeWorld(script), **keys).speak()


def with_entries(*entries):
    listed = f"{0x70 + len(entries):x}" + "".join(f"7707{entry}01" for entry in entries)
    return framed(bytes.fromhex(f"76 01 6200 6200 72 630701 77 01 01 01 01 {listed} 01 01 6200 00"))


def second_opinion(frame, crc="x25"):
    (reader := SmlStreamReader(crc=crc)).add(frame)
    found = {"{}.{}.{}".format(*bytes.fromhex(entry.obis)[2:5]): entry for entry in reader.get_frame().get_obis()}
    return {OPTICAL[code][0]: entry.get_value() for code, entry in found.items() if code in OPTICAL}


@pytest.mark.parametrize("case", vectors("sml"))
def test_smllib_finds_the_same_in_real_frames(case):
    frame = bytes.fromhex(case["input"]["hex"])
    theirs, (ours,) = second_opinion(frame), readings(frame, unsigned_power=False)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs)
    assert len(theirs) >= 2


def test_smllib_finds_the_same_at_any_width_and_sign():
    random = Random(0)
    for _ in range(60):
        script = {"energy_import": random.getrandbits(random.randint(1, 40)), "power": random.uniform(-9, 9) ** 5}
        frame = sent(script, make=random.choice(["iskra", "dzg", "holley"]))
        assert readings(frame) == [pytest.approx(second_opinion(frame))]


def test_any_messages_under_a_good_crc_give_a_reading_or_a_bad_frame():
    random, messages, refused = Random(0), sent(make="holley")[8:-8], 0
    for _ in range(500):
        at = random.randrange(len(messages))
        odd = random.choice([random.randbytes(2), b"\x71" * 40, b"\xff" * 9, b"\x52\x7f", b""])
        try:
            (values,) = readings(framed(messages[:at] + odd + messages[at + random.randrange(3) :]))
            assert all(isinstance(value, float | None) for value in (values or {}).values())
        except BadFrame:
            refused += 1
    assert 0 < refused < 500


def test_width_and_scaler_are_taken_from_each_frame_when_the_pin_is_entered():
    script = {"energy_import": 2_043_456.7, "energy_export": 0, "power": -250}
    assert readings(sent(script, locked=True) + sent(script)) == [
        {"energy_import": 2_043_000, "energy_export": 0},
        script,
    ]


@pytest.mark.parametrize(
    ("make", "option", "watts", "read"),
    [
        ("dzg_faulty", None, 400, 400),
        ("dzg_faulty", None, -900, -900),
        ("dzg_faulty", False, 400, -255.36),
        ("dzg", None, -255.36, -255.36),
        ("dzg", True, -255.36, 400),
    ],
)
def test_the_dzg_correction_covers_the_phases_and_can_be_overridden(make, option, watts, read):
    (values,) = readings(sent({"power": watts, "power_l2": watts}, make=make), unsigned_power=option)
    assert (values["power"], values["power_l2"]) == (read, read)


def test_a_holleys_kermit_crc_is_sent_high_byte_first():
    frame = sent({"power": 460}, make="holley", kermit=True)
    assert kermit.get_crc(frame[:-2]).to_bytes(2) == frame[-2:]
    assert readings(frame)[0]["power"] == 460


@pytest.mark.parametrize("watts", [-126.6, 126.6])
def test_an_old_emh_has_the_sign_of_its_power_in_its_status(watts):
    (values,) = readings(sent({"power": watts}, make="emh"))
    assert (values["power"], values["power_magnitude"]) == (watts, 126.6)


@pytest.mark.parametrize(
    ("entries", "values"),
    [
        (["0100010701ff 01 01 621b 52ff 53ff9c"], {"power": -10}),
        (["0100010700ff 01 01 621b 5200 6264"], {"power": 100}),
        (
            ["0100010700ff 01 01 621b 5200 6200", "0100020700ff 01 01 621b 5200 6264"],
            {"power_import": 0, "power_export": 100, "power": -100},
        ),
        (
            ["0100010800ff 01 01 621e 5200 01", "0100020800ff 01 01 01 01 6205"],
            {"energy_import": None, "energy_export": 5},
        ),
        (["0100010800ff 01 01 621b 5200 6205"], {"energy_import": None}),
        (["010001080001 01 01 621e 5200 6205"], None),
    ],
    ids=["1.7.1", "1.7.0", "both ways", "absent parts", "wrong unit", "a past period"],
)
def test_what_other_meters_send(entries, values):
    assert readings(with_entries(*entries)) == [values]


def test_four_escape_bytes_in_a_value_are_one_value():
    assert readings(sent({"energy_import": 0x1B1B1B1B / 10}))[0]["energy_import"] == 0x1B1B1B1B / 10


def test_a_frame_that_is_cut_anywhere_does_not_take_the_next_with_it():
    frame = sent()
    for cut in range(len(frame)):
        assert [each for each in readings(frame[:cut] + frame) if isinstance(each, dict)] == readings(frame), cut
