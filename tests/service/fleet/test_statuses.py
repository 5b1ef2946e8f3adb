"""Gateways' statuses, through a real broker."""

import asyncio
import json
import signal
from dataclasses import replace

import pytest
from click.testing import CliRunner

from support.mosquitto import connected, scripted_broker
from support.process import GatewayProcess
from support.servers import wait_until
from tickgate import __version__
from tickgate.cli.main import main
from tickgate.config.sections.mqtt_feed import MqttFeed
from tickgate.core import ManualClock
from tickgate.kit.blocking import Worker
from tickgate.kit.gateway_view import GatewayView
from tickgate.kit.uplinks import Accepted, UplinkContext
from tickgate.net.mqtt.subscription import Delivery
from tickgate.observability.health import Problem
from tickgate.readings import Record
from tickgate.service.fleet.feed import BrokerFeed
from tickgate.service.fleet.health import fleet_status
from tickgate.service.fleet.lookout import Lookout
from tickgate.service.fleet.roster import Roster
from tickgate.service.fleet.statuses import Statuses
from tickgate.sim.virtual_time import VirtualLoop
from tickgate.uplinks.mqtt.uplink import Mqtt


def test_a_hub_in_a_group_sees_a_gateway_stop_and_can_forget_it(tmp_path, broker):
    def run(*arguments):
        return CliRunner().invoke(main, [*arguments, "--state-dir", str(tmp_path / "state")]).output

    def rows():
        return json.loads(run("status", "--json"))["fleet"]["gateways"]

    graph = f'[source.fleet]\ndriver = "mqtt"\nurl = "{broker.url}"\ngroup = "hubs"\nsilent_after = "1s"'
    with GatewayProcess(tmp_path, graph) as hub:
        hub.wait_for("source.up")
        with connected(broker.url) as link:
            assert link.send([Record("shed", "air", "a-1", 10**18, {"n": 1})]) == Accepted()
            wait_until(lambda: [each["connection"] for each in rows()] == ["online"])
        wait_until(lambda: [(each["state"], each["connection"]) for each in rows()] == [("silent", "stopped")])
        assert 'gateway "shed" is silent: it was stopped' in run("status")
        assert run("fleet", "SHE").splitlines()[2].split()[:6:5] == ["shed", __version__]
        assert run("fleet", "--forget", "shed") == "Forgot: shed\n"
        assert "all is well" in run("status")


def test_a_gateway_with_no_health_source_tells_its_problems_and_backlog_when_they_change(broker):
    class View(GatewayView):
        found, backlog, looks = (Problem("sink", "cloud", "its outage, which is over", 0),), 7, 0

        def problems(self):
            return View.found

        def _counts(self):
            View.looks += 1
            return len(View.found) // 2, View.backlog

    async def until(holds):
        async with asyncio.timeout(20):
            while not holds():
                await asyncio.sleep(0.02)

    def row():
        (found,) = fleet_status([roster])["gateways"]
        return tuple(found[key] for key in ("state", "problems", "sources_down", "backlog", "problem"))

    async def script():
        feed, worker = BrokerFeed(options, "hub", "fleet", Worker("fleet")), Worker("sink")
        await feed.open(lambda each: heard.append(statuses.take(each)), print, [])
        uplink = Mqtt(broker.url, keepalive=1)
        await uplink.connect(UplinkContext(gateway="shed", sink="cloud", run_blocking=worker.call, view=View))
        View.found = (Problem("fleet", "", "another gateway's", 0),)
        await until(lambda: heard and View.looks > 1)
        roster.hear(Record("shed", "air", "a-1", 0, {"n": 1}), 0.0)
        assert row() == ("up", 0, 0, 0, None)
        dead = Problem("source", "air", "no\0reply\ud800 for 9 s", 0)
        View.found, View.backlog = (dead, dead), 400
        await until(lambda: row() == ("problem", 2, 1, 400, 'source "air": no reply  for 9 s'))
        View.found, View.backlog, View.looks = (dead._replace(text="no\0reply\ud800 for 24 s"), dead), 450, 0
        await until(lambda: View.looks > 1)
        assert len(heard) == 2
        await uplink.disconnect()
        await until(lambda: len(heard) == 3)
        assert row()[1:4] == (2, 1, 400)
        await (uplink := replace(uplink, protocol="3.1.1")).connect(
            UplinkContext(gateway="shed", sink="cloud", run_blocking=worker.call, view=View)
        )
        await until(lambda: row() == ("up", None, None, None, None))
        await uplink.disconnect()
        await feed.close()
        worker.close()

    options, heard = MqttFeed(broker.url), []
    statuses = Statuses(options, roster := Roster("fleet", options, ManualClock()), "hub")
    roster.is_listening = True
    asyncio.run(script())


@pytest.mark.parametrize(
    ("name", "topic", "is_listed"),
    [("shed", "tickgate/+/+/#", True), ("hub", "tickgate/+/+/#", False), ("shed", "tickgate/barn/#", False)],
)
def test_a_gateway_whose_only_sensor_never_worked_is_listed_while_it_says_so(name, topic, is_listed):
    options = MqttFeed("mqtt://127.0.0.1:1", topic=topic)
    statuses = Statuses(options, roster := Roster("fleet", options, ManualClock()), "hub")
    for problems, states in ("0", []), ("1", ["problem"] * is_listed), ("0", []):
        statuses.take(Delivery(f"tickgate/{name}", b"online", False, 0, notes=[("problems", problems)]))
        assert [each["state"] for each in fleet_status([roster])["gateways"]] == states


def test_a_frozen_broker_answers_no_ping(broker):
    async def script():
        feed = BrokerFeed(MqttFeed(broker.url), "hub", "fleet", Worker("fleet"))
        await feed.open(print, print, [])
        assert await feed.answers()
        broker.process.send_signal(signal.SIGSTOP)
        answer = asyncio.create_task(feed.answers())
        assert not (await asyncio.wait([answer], timeout=0.3))[0]
        broker.process.kill()
        assert not await answer
        await feed.close()

    asyncio.run(script())


def test_no_gateway_is_blamed_until_the_broker_is_known_to_be_there():
    async def script():
        async def answers():
            return is_there

        roster, is_there = Roster("fleet", MqttFeed("mqtt://127.0.0.1:1", silent_after=10), loop.clock), False
        roster.hear(Record("shed", "air", "a-1", 0, {"n": 1}), 0.0)
        looking = asyncio.create_task(Lookout(roster, answers).run(int, bool, int))
        for is_there in False, True:
            await asyncio.sleep(60)
            assert (roster.members["shed"].silent_at is not None) == is_there
        looking.cancel()

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        loop = runner.get_loop()
        runner.run(script())


def test_a_broker_that_refuses_the_statuses_still_gives_the_records(capsys):
    def refuse(peer, read):
        read()
        peer.sendall(b"\x20\x03\x00\x00\x00")
        for code in b"\x01", b"\x87":
            peer.sendall(b"\x90\x04" + read()[:2] + b"\x00" + code)
        peer.sendall(b"\x30\x06\x00\x01t\x00{}")
        read()

    async def script():
        feed, heard = BrokerFeed(MqttFeed(url), "hub", "fleet", Worker("fleet")), asyncio.Queue()
        await feed.open(heard.put_nowait, heard.put_nowait, [])
        assert (await heard.get()).payload == b"{}"
        await feed.close()

    with scripted_broker(refuse) as url:
        asyncio.run(script())
    assert "did not grant the subscription" in capsys.readouterr().err
