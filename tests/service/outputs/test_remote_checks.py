"""What is checked before a remote command is obeyed: the graph file, the message, and its pace."""

from asyncio import sleep

import pytest

from support.outputs import AIR, CLOUD, output, plan_of
from tickgate.config.edit.drafts import Drafts
from tickgate.config.toml.problems import InvalidGraph
from tickgate.service.remote.commands import Command, parse_command
from tickgate.service.remote.gate import Gate

FAN = output(remote="cloud")
LOGIN = 'username = "shed"\npassword_file = "secret"\n'


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (output(remote=["clod"]) + CLOUD, 'unknown sink "clod"; did you mean "cloud"'),
        (FAN + '[sink.cloud]\ntype = "http"\nurl = "http://a"', '"cloud" has the type "http"; commands come only'),
    ],
)
def test_only_a_brokers_sink_may_be_named(tmp_path, text, error):
    with pytest.raises(InvalidGraph, match=error):
        plan_of(text, tmp_path)


@pytest.mark.parametrize(
    ("sink", "warning"),
    [
        (CLOUD + LOGIN, None),
        (CLOUD, "anyone who can reach its broker"),
        (CLOUD + LOGIN + "enabled = false", "is disabled"),
        (CLOUD.replace('"mqtt"', '"homeassistant"') + LOGIN + 'from = ["air"]', "does not get this output's state"),
    ],
)
def test_check_warns_of_an_open_broker_and_of_a_switch_that_cannot_appear(tmp_path, sink, warning):
    warnings = [each for each in plan_of(AIR + FAN + sink, tmp_path).warnings if "remote" in each.partition(" ")[2]]
    assert [warning in each for each in warnings] == ([True] if warning else [])


def test_a_removed_sink_leaves_remote(tmp_path):
    plan_of(AIR, tmp_path)
    drafts = Drafts(tmp_path / "graph.toml", FAN + CLOUD)
    drafts.remove_all(["cloud"])
    assert "remote" not in drafts.graph.data()["output"]["fan"]


@pytest.mark.parametrize(
    ("payload", "command"),
    [
        (b'\xef\xbb\xbf"OFF"\n', Command(False)),
        (b"True", Command(True)),
        (b"-4.5e1", Command(-45.0)),
        (b'{"state": 42, "for": "1H30M"}', Command(42.0, 5400)),
        (b'{"state": false}', Command(False)),
        (b'{"state": "auto", "simulated": true}', Command(None, None, True)),
    ],
)
def test_a_command_is_read_as_people_write_it(payload, command):
    assert parse_command(payload) == command


@pytest.mark.parametrize(
    "payload",
    [
        *(b"nan", b"inf", b"1e999", b"1,5", b"1_0", b"on off", b"\x1b[2J", b"{", b"[" * 250, b"{}"),
        *(b'{"state": null}', b'{"state": NaN}', b'{"state": ["on"]}', b'{"state": "on", "for": 10}'),
        *(b'{"state": "on", "fro": "1m"}', b'{"state": "off", "STATE": "on"}', b'{"state": "auto", "for": "1m"}'),
    ],
)
def test_anything_else_is_refused_in_printable_words(payload):
    with pytest.raises(ValueError, match=r"^[ -~]+$"):
        parse_command(payload)


def test_past_the_limit_the_newest_command_waits_a_second_and_off_does_not(shed):
    async def script():
        gate = Gate(shed.gateway.plan.outputs[0], shed.gateway.topology.outputs[0])
        for at in range(300):
            gate.take(Command(at % 2 == 1), "a flood")
            await sleep(0.01)
        assert shed.first.levels.count(True) <= 6
        await sleep(1.1)
        gate.take(Command(True), "a flood")
        assert shed.first.level is True
        gate.take(Command(False), "its owner")
        await sleep(0.01)
        assert shed.first.level is False
        await sleep(5)
        assert shed.status()["override"]["origin"] == "its owner"

    shed.play(FAN, script)
