"""`mqtt_json` sources and real Mosquitto."""

import asyncio
import json
from dataclasses import replace

import pytest
from paho.mqtt import publish

from support.gateway import FakeUplink
from support.mosquitto import scripted_broker
from support.servers import PATIENCE_S
from tickgate.cli.setup.doctor import try_parts
from tickgate.config.graph import parse_graph
from tickgate.devices.machine import Machine
from tickgate.service.gateway import Gateway


def plan_of(url, uplink=None, **topics):
    tables = [
        f'[source.{name}]\ndriver = "mqtt_json"\nurl = "{url}"\ntopic = "{each}"\n' for name, each in topics.items()
    ]
    plan = parse_graph("".join(tables) + '[sink.out]\ntype = "stdout"')
    return replace(plan, sinks=[replace(plan.sinks[0], uplink=uplink or FakeUplink())])


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not condition():
            await asyncio.sleep(0.01)


def test_sources_share_a_connection_through_a_reload_and_a_restart(broker):
    uplink, topics = FakeUplink(), {"plug": "tele/plug/SENSOR", "all": "tele/+/SENSOR"}

    def say(power, topic="tele/plug/SENSOR", retain=False):
        publish.single(topic, json.dumps({"ENERGY": {"Power": power}}), 1, retain, "127.0.0.1", broker.port)

    async def subscribed(gateway, since=0.0):
        await until(lambda: all(each.heard_at > since for each in gateway.topology.sources))

    async def script():
        say(999, retain=True)
        gateway = Gateway(plan_of(broker.url, uplink, **topics), Machine(), None)
        async with gateway.running():
            await subscribed(gateway)
            say(1, retain=True)
            await until(lambda: len(uplink.records) >= 2)
            await gateway.reload(plan_of(broker.url, uplink, plug=topics["plug"], new="other"))
            await subscribed(gateway)
            say(2)
            say(3, "other")
            await until(lambda: len(uplink.records) >= 4)
            assert broker.log.read_text().count("as tickgate-sources") == 1
            broker.stop()
            await until(lambda: len(gateway.problems()) == 2)
            stopped_at = gateway.machine.clock.monotonic()
            broker.start()
            await subscribed(gateway, stopped_at)
            assert not gateway.problems()
            say(4)
            await until(lambda: len(uplink.records) >= 5)

    asyncio.run(script())
    heard = sorted((each["values"]["energy_power"], each["source"]) for each in uplink.records)
    assert heard == [(1, "all-plug"), (1, "plug"), (2, "plug"), (3, "new"), (4, "plug")]


@pytest.mark.parametrize(
    ("denied", "level", "words"),
    [(b"SENSOR", "problem", "refused a subscription to tele/a/SENSOR"), (b"LWT", "ok", "its broker accepts us")],
)
def test_only_a_refusal_of_what_the_file_names_is_a_problem(denied, level, words):
    """Mosquitto never refuses one."""

    def script(peer, read):
        read()
        peer.sendall(b"\x20\x03\x00\x00\x00")
        for _ in range(2):
            asked = read()
            peer.sendall(b"\x90\x04" + asked[:2] + (b"\x00\x87" if denied in asked else b"\x00\x00"))
        while read():
            pass

    with scripted_broker(script) as url:
        finding = asyncio.run(try_parts(plan_of(url, it="tele/a/SENSOR"), Machine()))[0]
    assert finding.level == level
    assert words in finding.message
