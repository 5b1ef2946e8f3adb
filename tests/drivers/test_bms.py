"""JBD's and Daly's boards, on a serial line in a whole gateway."""

import asyncio
import json
from random import Random

import pytest

from conformance.rig import play
from conformance.seals import SEALS
from conformance.table import DRIVERS, PORT
from support.shared import vectors
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.kit import BadFrame
from tickgate.kit.drivers import listen_for_skips
from tickgate.readings.fields import MAX_TEXT_CHARS
from tickgate_drivers.daly_bms.driver import DalyBms
from tickgate_drivers.jbd_bms.driver import JbdBms

FACTS = {facts.name: facts for facts in DRIVERS}
both = pytest.mark.parametrize("name", ["jbd_bms", "daly_bms"])


def polled(name, script=None, wire=None, count=1, options=None, **sim):
    async def run(rig):
        rig.script.update(script or {})
        rig.wire = wire or rig.wire
        for _ in range(count):
            await rig.outcome()

    rig = play(FACTS[name].but(sim=sim, options=options or {}), run)
    assert rig.device.model.writes == 0
    return rig


def decoded(driver, data):
    return {k: v for frame in driver.framer().feed(data) for k, v in (driver.decode(frame) or {}).items()}


def jbd(command, data, status=0):
    return SEALS["jbd"](bytes([0xDD, command, status, len(data)]) + data + b"..\x77")


def daly(command, data):
    return SEALS["sum8 of each 13 bytes"](bytes([0xA5, 1, command, 8]) + data.ljust(9, b"\0"))


@pytest.mark.parametrize(
    ("name", "cells", "probes", "sim"),
    [
        ("jbd_bms", 32, 8, {"newer": True}),
        ("jbd_bms", 3, 0, {"newer": True, "echo": True}),
        ("daly_bms", 48, 16, {}),
        ("daly_bms", 4, 1, {"padded": True, "echo": True}),
        ("daly_bms", 7, 0, {}),
    ],
)
def test_every_cell_and_probe_is_read_and_no_padding_or_leftover(name, cells, probes, sim):
    script = {f"cell_voltages_{n}": (3000 + 7 * n) / 1000 for n in range(1, cells + 1)}
    script |= {f"temperatures_{n}": 5 * n - 20 for n in range(1, probes + 1)}
    rig = polled(name, script, cells=cells, probes=probes, **sim)
    (values,) = rig.readings
    assert {key: value for key, value in values.items() if key[-1].isdigit()} == script
    assert (values["cells"], values["min_cell_voltage"]) == (cells, 3.007)
    assert values["max_cell_voltage"] == script[f"cell_voltages_{cells}"]
    assert not rig.counts.omitted_fields


@both
def test_a_discharge_is_negative_and_an_alarm_is_named(name):
    (values,) = polled(name, {"voltage": 13.2, "current": -5, "alarm": True}).readings
    assert (values["current"], values["power"], values["alarm_reason"]) == (-5, -66, "cell_voltage_low")


@both
def test_a_board_that_answers_only_the_first_request_still_gives_that(name):
    rig = polled(name, wire=lambda request, reply: reply * (request[2] in (0x03, 0x90)))
    assert "voltage" in rig.readings[0]
    assert "cell_voltages_1" not in rig.readings[0]


@pytest.mark.parametrize(("name", "advice"), [("jbd_bms", "UP series"), ("daly_bms", "wake it")])
def test_an_echo_alone_is_silence_and_the_error_says_what_to_try(name, advice):
    rig = polled(name, wire=lambda request, reply: request)
    assert (rig.readings, rig.counts.bad_frames) == ([], 0)
    assert advice in rig.failures[0]


@both
def test_a_late_reply_to_another_request_is_passed_over(name):
    late = jbd(5, b"name") if name == "jbd_bms" else daly(0x97, b"")
    assert polled(name, {"current": 2}, lambda request, reply: late + reply).readings[0]["current"] == 2


def test_a_sleeping_jbd_is_asked_again_and_costs_no_failure():
    rig = polled("jbd_bms", count=3, sleeps_after="5s")
    assert (len(rig.readings), rig.failures) == (3, [])


def test_jbds_start_and_end_bytes_may_be_data():
    assert decoded(JbdBms(), jbd(4, bytes.fromhex("0cdd0c77")))["cell_voltages_2"] == 3.191


def test_early_jbd_firmware_names_no_command():
    (values,) = polled("jbd_bms", {"cell_voltages_4": 3.5}, lambda request, reply: b"\xdd\xa5" + reply[2:]).readings
    assert (values["cells"], values["cell_voltages_4"]) == (4, 3.5)


def test_a_large_jbd_counts_tenths():
    values = decoded(JbdBms(), jbd(3, bytes.fromhex("1450 f060 1388 2710 0001 0000 00000000 0000 20 32 83 10 00")))
    assert (values["current"], values["remaining_capacity"], values["nominal_capacity"]) == (-400, 500, 1000)


@pytest.mark.parametrize(
    "frame", [jbd(3, b"", 0x80), jbd(3, bytes(8)), jbd(3, bytes(22) + b"\2\0\0"), jbd(4, bytes(3))]
)
def test_a_jbd_refusal_or_short_reply_is_no_reading(frame):
    with pytest.raises(BadFrame):
        decoded(JbdBms(), frame)


@pytest.mark.parametrize(("invert", "amps", "advised"), [(False, 5, True), (True, -5, False), (None, -5, False)])
def test_an_inverted_dalys_sign_follows_its_state_unless_the_option_is_set(invert, amps, advised):
    skips = []

    async def run(rig):
        rig.script["current"] = -5
        listen_for_skips(rig.device.source.driver, lambda *skip: skips.append(skip))
        for _ in range(3):
            assert not skips
            values = await rig.reading()
            assert (values["current"], values["power"] > 0) == (amps, amps > 0)

    options = {} if invert is None else {"invert_current": invert}
    play(FACTS["daly_bms"].but(sim={"inverted": True}, options=options), run)
    assert ["`invert_current`" in advice for _, _, advice in skips] == [True] * advised


def test_one_contradiction_does_not_turn_a_dalys_known_sign():
    async def run(rig):
        rig.script["current"], got = -5, []
        for rig.device.model.inverted in (False, False, True, False):
            got.append((await rig.reading()).get("current"))
        assert got == [-5, -5, None, -5]

    play(FACTS["daly_bms"], run)


def test_a_waking_dalys_zeros_are_no_values():
    waking, awake = polled("daly_bms", {"current": 2, "state_of_charge": 0}, count=2, waking=1).readings
    assert not waking.keys() & {"current", "power", "state_of_charge"}
    assert (awake["current"], awake["state_of_charge"]) == (2, 0)


def test_a_dalys_padding_is_waited_out_before_the_next_request():
    busy_until_s, collisions = [0.0], []

    async def run(rig):
        loop, port = asyncio.get_running_loop(), rig.machine.hardware(SerialHardware)

        def at_9600_baud(request, reply):
            collisions.append(loop.time() < busy_until_s[0])
            for at in range(0, len(reply), 13):
                busy_until_s[0] = loop.call_later((at + 13) / 960, port.send, PORT, reply[at : at + 13]).when()
            return b""

        rig.wire = at_9600_baud
        assert await rig.reading("temperatures_1")

    play(FACTS["daly_bms"].but(sim={"padded": True}), run)
    assert collisions == [False] * 8


def test_a_missing_daly_frame_is_a_failure_and_moves_no_cell():
    rig = polled("daly_bms", wire=lambda request, reply: reply[13:] if request[2] == 0x95 else reply, padded=True)
    assert not rig.readings
    assert "only 1 of 2 frames" in rig.failures[0]


def test_a_daly_is_asked_as_its_bluetooth_module_would():
    assert {request[1] for request in polled("daly_bms", options={"sender": 0x80}).requests} == {0x80}


def test_dalys_temperatures_need_the_count_of_probes_and_an_absent_probe_has_none():
    frame = daly(0x96, b"\1\x37\0\x38")
    assert decoded(DalyBms(), frame) == {}
    assert decoded(DalyBms(), daly(0x94, b"\4\2") + frame).items() >= {("temperatures_1", 15), ("temperatures_2", None)}


@pytest.mark.parametrize(
    ("name", "case"),
    [
        pytest.param(n, *case.values, id=case.id, marks=case.marks)
        for n in ("jbd_bms", "daly_bms")
        for case in vectors(n)
    ],
)
def test_decode_reads_a_capture_of_both_directions(name, case, tmp_path, cli):
    given = case["input"]
    (tmp_path / "capture").write_bytes(b"\0" + bytes.fromhex(given.get("request", "") + given["hex"]))
    lines = cli("decode", name, str(tmp_path / "capture")).stdout.splitlines()
    values = {key: value for line in lines for key, value in json.loads(line)["values"].items()}
    for key, expected in case["expect"].items():
        listed = [value for field, value in values.items() if field.startswith(f"{key}_")]
        assert (listed if isinstance(expected, list) else values[key]) == pytest.approx(expected), key


@pytest.mark.parametrize("driver", [JbdBms, DalyBms])
def test_any_sound_frames_give_declared_fields_or_are_bad_however_they_are_split(driver):
    random, decoder = Random(1), driver()
    for _ in range(400):
        data = bytes(random.choice([0, 1, 2, 255, random.randrange(256)]) for _ in range(random.randrange(70)))
        frame = (
            jbd(random.choice([3, 4, 0xA5]), data) if driver is JbdBms else daly(random.randrange(144, 154), data[:8])
        )
        framer, cut = decoder.framer(), random.randrange(len(frame))
        assert framer.feed(frame[:cut]) + framer.feed(frame[cut:]) == [frame]
        try:
            values = decoder.decode(frame) or {}
        except BadFrame:
            continue
        assert values.keys() <= decoder.fields.keys()
        assert len(values.get("alarm_reason", "")) <= MAX_TEXT_CHARS
