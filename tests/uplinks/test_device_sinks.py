"""A whole gateway with the two sinks that show sources as devices, through an outage, an unplugging and a reload."""

import asyncio
import time

from support.mosquitto import Mosquitto, Subscriber
from support.process import Pty
from support.relay import Relay
from support.servers import PATIENCE_S
from support.sparkplug import Host
from support.thingsboard import Platform
from tickgate.config.graph import parse_graph
from tickgate.devices.machine import Machine
from tickgate.service.gateway import Gateway
from tickgate.uplinks.mqtt import keeper

GRAPH = """
gateway = { name = "shed", clock_wait = "0s" }
source.rig = { driver = "lines", port = "FOLDER/rig", fields.temp.unit = "°C" }
node.frost = { type = "alarm", field = "temp", below = 2, from = ["rig"] }
sink.scada = { type = "sparkplug", url = "URL", from = ["rig", "frost"] }
sink.tb = { type = "thingsboard", url = "URL", token_env = "TOKEN", from = ["rig"] }
"""


def test_devices_follow_their_sources_and_the_backlog_keeps_its_times(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "A1_TOKEN")
    monkeypatch.setattr(keeper, "_REVIEW_EVERY_S", 0.1)

    def plan(graph):
        return parse_graph(graph.replace("FOLDER", str(tmp_path)).replace("URL", relay.url))

    async def until(condition, line=b""):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, (host.story(), host.present(), platform.sent())
            rig.write(line)
            await asyncio.sleep(0.1)

    def shown(name, source="rig"):
        return host.present().get(source, {}).get(name)

    async def live():
        gateway = Gateway(plan(GRAPH), Machine(), tmp_path)
        async with gateway.running():
            with relay.open():
                await until(lambda: shown("temp") == 20 and shown("frost/frost") is False, b"temp=20\n")
                await until(lambda: platform.connected() == {"shed/rig"})
            await until(lambda: all(sink.state() == "down" for sink in gateway.topology.sinks))
            rig.write(b"temp=7\n")
            await until(lambda: gateway.topology.sources[0].latest.get("temp") == 7)
            with relay.open():
                await until(lambda: host.present())
                await until(lambda: shown("frost/frost") and platform.entries()[-1]["values"]["temp"] == 1, b"temp=1\n")
                rig.unplug()
                await until(lambda: host.story()[-1] == "DDEATH rig" and not platform.connected())
                rig.plug()
                await until(lambda: shown("temp") == 5 and platform.connected(), b"temp=5\n")
                await gateway.reload(plan(GRAPH.replace('"rig"', '"bench"').replace("source.rig", "source.bench")))
                await until(
                    lambda: [*host.present()] == ["bench"] and platform.connected() == {"shed/bench"}, b"temp=6\n"
                )

    with (
        Mosquitto(tmp_path / "broker") as broker,
        Subscriber(broker, "spBv1.0/#") as subscriber,
        Platform(broker) as platform,
        Relay(broker.url) as relay,
        Pty(tmp_path / "rig") as rig,
    ):
        host = Host(subscriber.messages)
        asyncio.run(live())
    ((_, time_ms, is_historical),) = [each for each in host.data("temp") if each[0] == 7]
    assert is_historical
    assert {"ts": time_ms, "values": {"temp": 7}} in platform.entries()
