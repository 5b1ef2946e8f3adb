"""One source table for many units."""

import asyncio
import json
from collections import Counter

import pytest

from support.gateway import VirtualRun
from support.modbus_server import serving, unit
from support.modbus_units import source_table
from support.mosquitto import Mosquitto, Subscriber
from support.process import GatewayProcess
from support.servers import wait_until
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.service.control.fault_log import FaultLog
from tickgate.service.control.requests import pause
from tickgate.service.control.status import status_of

SERIAL, TCP = {"port": "/dev/ttyUSB0"}, {"host": "meters.invalid", "settle": "2s"}


def graph(unit_id, *lines, where=SERIAL, every="1s"):
    keys = {"driver": "modbus", "unit_id": unit_id, "every": every} | where
    return source_table("m", keys) + "\n".join(["registers.v = { address = 0 }", *lines, ""])


def names(*ids):
    return [f"m-{each}" for each in ids]


@pytest.mark.parametrize(
    "given", ["1-3,7", " 7, 1 - 3 ", "1..3 7", "01–03, 0x07", "1-2,2-3,7,", [1, 2, 3, 7], ["1-3", 7]]
)
def test_each_unit_becomes_a_source(given):
    sources = parse_graph(graph(given)).sources
    assert [(each.name, each.driver.unit_id) for each in sources] == [(f"m-{n}", n) for n in (1, 2, 3, 7)]


@pytest.mark.parametrize(
    ("given", "name"), [(3, "m"), ("3", "m"), ("0x03", "m"), ("3.0", "m"), ([3], "m-3"), ("3-3", "m-3")]
)
def test_one_id_keeps_the_tables_name_and_a_range_of_one_does_not(given, name):
    assert [each.name for each in parse_graph(graph(given)).sources] == [name]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (graph("9-1", '[sink.s]\ntype = "stdout"\nfrom = "m"'), ':3: source.m.unit_id: "9-1": give ids from 0 to 255'),
        (graph("1-256"), ':3: source.m.unit_id: "1-256": give ids'),
        (graph([]), ":3: source.m.unit_id: give ids"),
        (graph("0-3"), ":3: source.m-0.unit_id: 0 is the broadcast address"),
        (graph("1-247", "bawd = 9600"), ':7: source.m: unknown key "bawd"; did you mean "baud"?'),
        (graph("1-9", 'timeout = "2m"'), ":7: source.m.timeout: at most 60 s"),
        (graph("1-3", '[node.m-2]\ntype = "merge"'), ':3: source.m.unit_id: unit 2 would be "m-2", which is taken'),
        (graph("1-3").replace("source.m", f"source.{'m' * 63}"), "at most 64 characters"),
        (graph("1-3") + graph(3).replace("source.m", "source.n"), 'is also that of source "m-3"'),
        (graph("1-3", '[sink.s]\ntype = "stdout"\nfrom = ["m", "m-2"]'), '"m-2" is listed twice'),
        (graph("1-3", '[sink.s]\ntype = "stdout"\nfrom = { node = "m", fields = ["w"] }'), 'unknown field "w"'),
        (graph("1-3", '[node.n]\ntype = "derive"\nfields.w.expression = "m.v"'), "as in 'm-1'.FIELD"),
        ("".join(graph("1-250", "enabled = false").replace(".m]", f".{x}]") for x in "abcde"), "at most 1,000 units"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_mistake_is_told_once_at_its_line(text, complaint):
    with pytest.raises(InvalidGraph) as errors:
        parse_graph(text)
    (line,) = str(errors.value).splitlines()
    assert complaint in line


def test_a_range_cannot_be_replayed():
    with pytest.raises(InvalidGraph, match="a recording is of one unit"):
        parse_graph(graph("1-3", 'replay = "m.rec"'))


def test_the_tables_name_stands_for_its_units_in_from_and_to():
    control = '[node.c]\ntype = "control"\nfrom = "m-1"\nfield = "v"\nto = "m"\nwhen_true = "pause"'
    plan = parse_graph(graph("1-3", control, '[sink.s]\ntype = "stdout"\nfrom = [{ node = "m", policy = "latest" }]'))
    assert [(edge.node, edge.policy) for edge in plan.sinks[0].edges] == [(name, "latest") for name in names(1, 2, 3)]
    assert list(plan.nodes[0].options.commands()) == names(1, 2, 3)


@pytest.mark.parametrize("where", [SERIAL, TCP], ids=["serial", "tcp"])
def test_a_range_that_is_mostly_dead_spoils_no_live_unit(where):
    def prepare(machine):
        for name in names(*range(3, 61)):
            machine.devices[name].model.silent = True

    async def script(run):
        await asyncio.sleep(59.9)
        status = status_of(run.gateway, FaultLog(), 60)
        assert [name for name, each in status["sources"].items() if each["state"] == "up"] == names(1, 2)
        assert [each["skipped_polls"] for each in status["sources"].values()][:2] == [0, 0]

    run = VirtualRun(graph("1-60", where=where, every="5s"), prepare=prepare).play(script)
    assert Counter(record["source"] for record in run.records) == {"m-1": 12, "m-2": 12}


def test_a_connection_is_made_again_only_when_its_live_units_fall_silent_too():
    def silence(run, *ids):
        for name in names(*ids):
            run.machine.devices[name].model.silent = True

    async def script(run):
        await asyncio.sleep(5)
        transport = run.node("m-1")._link._unit.bus._framing.transport
        silence(run, 2, 3)
        await asyncio.sleep(120)
        openings = transport.openings
        await asyncio.sleep(300)
        assert transport.openings == openings
        silence(run, 1)
        await asyncio.sleep(90)
        assert transport.openings > openings

    VirtualRun(graph("1-3", where=TCP, every="1m")).play(script)


def test_a_reload_leaves_the_units_that_stay_alone_and_pause_takes_the_tables_name():
    async def script(run):
        await asyncio.sleep(3)
        before = [run.node(name) for name in names(2, 3)]
        run.machine.follow(parse_graph(changed := graph("3-4") + graph(2).replace("source.m", "source.m-2")))
        await run.reload(changed)
        await asyncio.sleep(3)
        assert [run.node(name) for name in names(2, 3)] == before
        assert await pause(run.gateway, ["m"], True) == names(3, 4)
        assert {record["source"] for record in run.records[-6:]} == set(names(2, 3, 4))

    VirtualRun(graph("1-3")).play(script)


def test_each_unit_of_pymodbus_is_a_device_in_home_assistant_and_an_absent_one_is_offline(tmp_path):
    def latest():
        return dict(heard.messages.copy())

    with (
        serving("tcp", [unit(n, holding={0: [10 * n]}) for n in (1, 3)]) as keys,
        Mosquitto(tmp_path / "broker") as broker,
        Subscriber(broker, "#") as heard,
    ):
        rest = f'[gateway]\nname = "shed"\n[sink.home]\ntype = "homeassistant"\nurl = "{broker.url}"'
        with GatewayProcess(tmp_path, graph("1-3", rest, where=keys)):
            wanted = {"m-1/v": b"10.0", "m-3/v": b"30.0", "m-1": b"online", "m-2": b"offline", "m-3": b"online"}
            wait_until(lambda: all(latest().get(f"tickgate-ha/shed/{topic}") == each for topic, each in wanted.items()))
            devices = [json.loads(each)["device"] for topic, each in latest().items() if topic.endswith("/config")]
    assert len({str(device["identifiers"]) for device in devices if "m-" in device["name"]}) == 3
