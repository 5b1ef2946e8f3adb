import json
from binascii import crc_hqx

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.rig import play
from conformance.table import Facts
from support.meters import NOISE, assert_same_however_it_comes, hear
from support.shared import vectors
from tickgate_drivers.davis_vantage.driver import DavisVantage


def console(readings=1, options=None, wire=None, **sim):
    async def script(rig):
        rig.wire = wire or rig.wire
        for _ in range(readings):
            await rig.outcome()

    return play(Facts("davis_vantage", "davis", options=options or {}, sim=sim), script)


def packet(kind, body):
    data = b"LOO\0%c%b\n\r" % (kind, body)
    return data + crc_hqx(data, 0).to_bytes(2)


@pytest.mark.parametrize("case", vectors("davis_vantage"))
def test_decode_reads_a_packet(cli, tmp_path, case):
    (file := tmp_path / "loop.bin").write_bytes(bytes.fromhex(case["input"]["hex"]))
    values = json.loads(cli("decode", "davis_vantage", file).stdout)["values"]
    for name, value in case["expect"].items():
        assert values.get(name) == pytest.approx(value, abs=case["tolerance"].get(name, 0))


@pytest.mark.parametrize(("click", "mm"), [("0.01in", 2.54), ("0.2mm", 2), ("0.1mm", 1)])
def test_the_console_says_what_a_click_is(click, mm):
    (values,) = console(rain_click=click, values={"rain_day_clicks": 10, "rain_rate_clicks": 10}).readings
    assert (values["rain_day"], values["rain_rate"], values["rain_day_clicks"]) == (mm, mm, 10)


def test_a_logger_that_garbles_the_size_of_a_click_is_still_read():
    rig = console(3, wire=lambda request, reply: b"\x06LOOP" if request and b"EEBRD" in request else reply)
    assert (len(rig.failures), len(rig.readings)) == (1, 2)
    assert "rain_day" not in rig.readings[0]


def test_the_option_overrules_the_console():
    assert console(options={"rain_click": "0.1mm"}, values={"rain_day_clicks": 10}).readings[0]["rain_day"] == 1


def test_a_click_is_never_guessed():
    rig = console(wire=lambda request, reply: b"" if request == b"EEBRD 2B 01\n" else reply)
    assert ("rain_day" in rig.readings[0], "rain_day_clicks" in rig.readings[0]) == (False, True)
    assert "rain_click" in rig.node.skips.advice


@pytest.mark.parametrize("sim", [{"missed_wakeups": 2}, {"looping": True}])
def test_a_console_that_sleeps_or_is_in_a_run_is_read_and_not_changed(sim):
    rig = console(2, **sim)
    assert (len(rig.readings), rig.failures, rig.device.model.changes) == (2, [], 0)


def test_it_is_woken_again_for_each_reading():
    rig = console(2, {"every": "3m"})
    assert (len(rig.readings), rig.failures) == (2, [])


def test_one_that_never_wakes_is_named():
    assert "does not wake" in console(missed_wakeups=10).failures[0]


def test_old_firmware_is_soon_left_to_its_one_kind_of_packet():
    rig = console(5, loop2=False)
    assert (len(rig.readings), rig.requests.count(b"LPS 2 1\n"), "dew_point" in rig.readings[-1]) == (5, 3, False)


def test_an_outdoor_unit_out_of_range_gives_no_outdoor_number_and_is_a_problem():
    async def script(rig):
        for _ in range(5):
            await rig.reading()
        (problem,) = rig.node.problems(rig.machine.clock.monotonic())
        assert "does not hear the outdoor unit" in str(problem)

    rig = play(Facts("davis_vantage", "davis", sim={"outdoor_unit": False}), script)
    assert not [name for name in rig.readings[-1] if name.startswith(("wind", "temp", "hum", "dew", "uv", "solar"))]


def test_a_station_with_no_sun_sensors_leaves_nothing_out():
    rig = console(sun_sensors=False)
    assert (rig.counts.omitted_fields, "uv_index" in rig.readings[0]) == (0, False)


@settings(max_examples=30)
@given(st.lists(st.builds(packet, st.integers(0, 1), st.binary(min_size=90, max_size=90)), max_size=3), NOISE)
def test_any_packets_read_the_same_whole_byte_by_byte_and_after_noise(packets, noise):
    assert_same_however_it_comes(DavisVantage, packets, noise)
    for values in hear(DavisVantage(rain_click="0.2mm"), b"".join(packets)).readings:
        assert values.keys() <= DavisVantage.fields.keys()
