import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.rig import play
from conformance.streams import flipped
from conformance.table import Facts
from support.gateway import VirtualRun
from support.shared import vectors
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit import BadFrame
from tickgate_drivers.sdi12 import replies

TEROS = {"values_1": 1837.02, "values_2": 19.1, "values_3": 0}


def sensor(options=None, wire=None, **sim):
    async def script(rig):
        rig.wire = wire or rig.wire
        await rig.outcome()

    return play(Facts("sdi12", "none", options=options or {}, sim=sim), script)


def named(name):
    return [case for case in vectors("sdi12") if case.id in (None, f"sdi12-{name}")]


@pytest.mark.parametrize(
    ("options", "sim"),
    [
        ({}, {}),
        ({}, {"adapter_start": "2.5s", "wait": 0}),
        ({}, {"echo": True, "leading_nul": True, "power_up_line": True}),
        ({}, {"page": 1, "ready_line": False}),
        ({}, {"missed_commands": 3, "adapter_start": "0s"}),
        ({"crc": True, "address": "b", "end": "\r\n"}, {"echo": True, "page": 2}),
        ({"commands": ["c"], "address": 7}, {"wait": 30}),
        ({"commands": ["R0"], "crc": True}, {}),
    ],
)
def test_each_kind_of_sensor_and_adapter_is_read_and_left_as_it_was(options, sim):
    rig = sensor(options, **sim)
    assert (rig.readings, rig.device.model.changes, rig.device.model.aborted) == ([TEROS], 0, 0), rig.failures


def test_a_late_ready_line_is_not_taken_for_no_data():
    def wire(request, reply):
        return b"0\r\n" + reply if request == b"0D0!" else reply

    rig = sensor(wire=wire, ready_line=False, adapter_start="0s")
    assert (rig.readings, rig.requests.count(b"0D0!")) == ([TEROS], 1)


def test_sensors_on_one_adapter_take_turns_and_a_dead_one_stops_no_other():
    table = (
        '[source.s{0}]\ndriver = "sdi12"\nport = "/dev/x"\naddress = "{0}"\nvalues = ["depth"]\ncommands = ["{1}"]\n'
    )
    graph = "".join(
        table.format(n, "MC"[n % 2]) + f"sim = {{ wait = 5, values.depth = {n}, missed_commands = {9 * (n == 4)} }}\n"
        for n in range(5)
    )
    run = VirtualRun(graph).run_for(110)
    assert sorted((each["source"], each["values"]["depth"]) for each in run.records if each["source"] != "s4") == [
        (f"s{n}", n) for n in range(4) for _ in range(2)
    ]
    assert [run.machine.devices[f"s{n}"].model.aborted for n in range(4)] == [0] * 4


def test_names_go_on_across_commands_and_an_error_code_is_no_number():
    rig = sensor({"commands": ["M", "M1"], "values": ["a", "B", "", "d"]}, error_code=-9999, values={"b": 5, "d": 6})
    assert rig.readings == [{"b": 5, "d": 6}]


@pytest.mark.parametrize("case", named("teros21_identity"))
def test_too_few_names_are_an_error_that_says_which_sensor_it_is(case):
    (step,) = case["input"]["exchange"]
    assert replies.identity(step["text"][1:-2].encode()) | {"address": "1"} == case["expect"]
    rig = sensor({"address": 1, "values": ["a"]}, count=2, identity=step["text"][1:-2])
    assert "sensor 1 (METER TER21) gives 2 values, and `values` names 1" in rig.failures[0]


@pytest.mark.parametrize("case", named("standard_crc_no_data"))
def test_an_empty_page_is_no_reading(case):
    empty = case["input"]["exchange"][0]["text"].encode()
    assert replies.page(b"0", empty[1:-2], has_crc=True) == []
    rig = sensor({"crc": True}, wire=lambda request, reply: empty if request == b"0D0!" else reply)
    assert (rig.readings, "no values" in rig.failures[0]) == ([], True)


@pytest.mark.parametrize(
    ("sim", "wire", "cause"),
    [
        ({"wait": 500}, None, "raise `max_wait`"),
        ({"missed_commands": 9}, None, 'no answer to "0M!"'),
        ({}, lambda request, reply: b"?", "never quiet"),
        ({}, lambda request, reply: reply.replace(b"00013", b"00012"), "announced 2 values, and sent 3"),
        ({}, lambda request, reply: reply.replace(b"00013", b"00000"), 'no values for "M"'),
    ],
)
def test_a_failure_names_its_cause(sim, wire, cause):
    assert cause in sensor(wire=wire, **sim).failures[0]


def test_decode_joins_the_pages_of_a_log(cli, tmp_path):
    (log := tmp_path / "bus.log").write_bytes(b"0M!00013\r\n0\r\n0D0!\r\n0+1.5-2\r\n0D1!0+3\r\n1+9\r\n0R0!0+4\r\n")
    result = cli("decode", "sdi12", log)
    values = [list(json.loads(line)["values"].values()) for line in result.stdout.splitlines()]
    assert (values, "set `address`" in result.stderr) == ([[1.5, -2, 3], [4]], True)


def test_with_a_crc_no_flipped_bit_is_a_number():
    sound = b"+1.11+2.22+3.33+4.44+5.55+6.66I]q"
    assert len(replies.page(b"0", sound, has_crc=True)) == 6
    for bit in range(8 * len(sound)):
        with pytest.raises(BadFrame):
            replies.page(b"0", flipped(sound, bit), has_crc=True)


@pytest.mark.parametrize(
    "options",
    [{"commands": ["A1"]}, {"commands": ["M!0A1"]}, {"address": "0A"}, {"end": "0A1!"}, {"values": ["a", "A"]}],
)
def test_check_refuses_what_could_change_a_sensor_or_lose_a_value(options):
    with pytest.raises(InvalidGraph, match=next(iter(options))):
        _ = Facts("sdi12", "none", options=options).source


@settings(max_examples=50)
@given(st.lists(st.decimals(-9999, 9999, places=3), max_size=9), st.binary(min_size=1, max_size=3))
def test_a_page_gives_back_its_numbers_or_is_refused(numbers, damage):
    text = "".join(f"{number:+}" for number in numbers).encode()
    assert replies.page(b"0", text, has_crc=False) == [float(number) for number in numbers]
    if damage.strip(b"+-.0123456789"):
        with pytest.raises(BadFrame):
            replies.page(b"0", text + damage, has_crc=False)
