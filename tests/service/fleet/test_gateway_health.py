"""A hub's view of its gateways, on the virtual clock, with the test as the broker."""

import asyncio
import itertools
import json
import shutil

import pytest

from support.fleet import HUB, REPORT, Hub
from tickgate.cli.views.status import full_view
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.nodes.commands import Pause, Resume
from tickgate.service.control.client import ControlError
from tickgate.service.control.fleet import answer
from tickgate.service.fleet.downstream import MAX_UNSAFE_RECORDS
from tickgate.service.page.fleet_route import route
from tickgate.service.page.site import Site


def test_each_gateway_is_judged_by_its_own_pace():
    async def script(hub):
        await hub.keep_sending(3 * 600, fast=10, slow=600)
        await asyncio.sleep(15)
        assert (hub.states(), hub.problems()) == ({"fast": "up", "slow": "up"}, [])
        await asyncio.sleep(35)
        assert hub.states() == {"fast": "silent", "slow": "up"}
        assert hub.gateway.topology.sinks[0].settings.sender.view().silent_gateways() == {"fast"}
        assert hub.problems()[0].startswith('the fleet: gateway "fast" is silent: its records have stopped')
        await asyncio.sleep(1700)
        assert hub.states()["slow"] == "up"
        await asyncio.sleep(60)
        assert hub.problems()[0].startswith('the fleet: 2 of 2 gateways are silent: "slow", "fast"')
        await hub.send("fast", "slow")
        assert hub.problems() == []
        await asyncio.sleep(50)  # One outage is no new pace.
        assert hub.states() == {"fast": "silent", "slow": "up"}

    Hub().play(script)


def test_a_gateway_that_slows_down_is_silent_twice_and_one_that_speeds_up_is_soon_missed():
    async def script(hub):
        await hub.keep_sending(30, shed=10)
        seen = []
        for _ in range(4):
            await asyncio.sleep(200)
            seen.append(hub.states()["shed"])
            await hub.send("shed")
        assert seen == ["silent", "silent", "up", "up"]
        await hub.keep_sending(900, shed=10)
        await asyncio.sleep(50)
        assert hub.states() == {"shed": "silent"}

    Hub().play(script)


def test_a_backlog_a_round_of_sources_and_events_teach_no_pace():
    async def script(hub):
        for hours in range(12, 0, -1):
            await hub.send("backlog", ago_s=hours * 3600 + 86400)
            await hub.send("door", values={"open": True}, kinds={"open": "event"})
            await hub.send("round", source=f"probe_{hours}")
            await asyncio.sleep(2)
        await asyncio.sleep(3700)
        assert hub.problems() == []
        assert 25 * 3600 <= hub.rows()["backlog"]["lag_s"] < 28 * 3600

    Hub().play(script)


@pytest.mark.parametrize(("notes", "cause"), [((), "lost its connection"), ([("stopped", "true")], "it was stopped")])
def test_the_brokers_word_is_quicker_than_a_slow_pace_but_a_restart_is_no_problem(notes, cause):
    async def script(hub):
        await hub.say("a%2Fb", b"online", retained=True, notes=[("version", "1.2\x1b")])
        await hub.say("long-retired", b"offline", retained=True)
        await hub.send("a/b")
        for is_back in True, False:
            await hub.say("a%2Fb", b"offline", notes=notes)
            await asyncio.sleep(20)
            assert (hub.states(), hub.problems()) == ({"a/b": "offline"}, [])
            if is_back:
                await hub.say("a%2Fb", b"online")
            await asyncio.sleep(20)
            assert hub.states() == {"a/b": "up" if is_back else "silent"}
        assert cause in hub.problems()[0]
        assert hub.rows()["a/b"]["version"] == "1.2 "

    Hub().play(script)


def test_a_stale_status_neither_blames_a_live_gateway_nor_hides_a_dead_one():
    async def script(hub):
        await hub.say("live", b"offline", retained=True)
        await hub.say("dead", b"online", retained=True)
        await hub.keep_sending(120, live=60, dead=10)
        await hub.say("live", b"offline", retained=True)
        await asyncio.sleep(50)
        assert hub.states() == {"live": "up", "dead": "up"}
        await hub.keep_sending(300, live=60)
        assert hub.states() == {"live": "up", "dead": "silent"}

    Hub().play(script)


@pytest.mark.parametrize("deafness", ["broker", "pause"])
def test_no_gateway_is_blamed_while_the_hub_cannot_hear(deafness):
    async def script(hub):
        await hub.keep_sending(20, alive=10, dies=10, dead=10)
        await hub.keep_sending(60, alive=10, dies=10)
        await asyncio.sleep(25)
        hub.cut() if deafness == "broker" else hub.node("fleet").obey(Pause())
        await asyncio.sleep(600)
        assert hub.states() == {"dead": "silent", "alive": "unknown", "dies": "unknown"}
        await hub.mend() if deafness == "broker" else hub.node("fleet").obey(Resume())
        await asyncio.sleep(20)  # The gateways take a while to connect again.
        assert hub.states() == {"dead": "silent", "alive": "up", "dies": "up"}
        await hub.keep_sending(30, alive=10)
        assert hub.states() == {"dies": "silent", "dead": "silent", "alive": "up"}

    Hub().play(script)


def test_in_a_group_another_hub_may_be_getting_a_gateways_records():
    async def script(hub):
        for name in "moved", "lost":
            await hub.say(name, b"online")
        await hub.keep_sending(30, moved=10, lost=10, no_status=10)
        await hub.say("lost", b"offline")
        await asyncio.sleep(600)
        assert hub.states() == {"lost": "silent", "moved": "up", "no_status": "up"}
        await asyncio.sleep(7200)
        assert hub.states() == {"lost": "silent", "moved": "up", "no_status": "silent"}

    Hub('group = "hubs"').play(script)


@pytest.mark.parametrize("is_crash", [False, True])
def test_a_restart_keeps_the_dead_and_not_the_forgotten(tmp_path, is_crash):
    async def before(hub):
        await hub.send("dead", values=REPORT, source="self")
        await hub.keep_sending(20, dead=10, retired=10, dies_meanwhile=10)
        await hub.keep_sending(100, dies_meanwhile=10)
        with pytest.raises(ControlError, match='no gateway "retierd"; did you mean "retired"'):
            await answer(hub.gateway, forget=["dead", "retierd"])
        assert await answer(hub.gateway, forget=["retired"]) == ["retired"]
        shutil.copytree(tmp_path / "clean", tmp_path / "crash")

    async def after(hub):
        await asyncio.sleep(1)
        assert hub.states() == {"dead": "silent", "dies_meanwhile": "up"}
        dead = hub.rows()["dead"]
        assert (dead["version"], dead["backlog"], dead["age_s"]) == ("0.1.0", 7, pytest.approx(981, abs=2))
        await asyncio.sleep(60)
        await hub.reload(HUB + "keep = 5000")
        assert hub.states() == {"dead": "silent", "dies_meanwhile": "silent"}
        assert await answer(hub.gateway, silent=True) == ["dead", "dies_meanwhile"]
        assert hub.problems() == []

    (tmp_path / "clean").mkdir()
    Hub("", tmp_path / "clean").play(before)
    Hub("", tmp_path / ("crash" if is_crash else "clean")).play(after, start_s=1000)


def test_silent_after_overrules_the_pace_and_the_broker():
    async def script(hub):
        await hub.keep_sending(20, boat=10)
        await hub.say("boat", b"offline")
        await asyncio.sleep(290)
        assert hub.problems() == []
        await asyncio.sleep(20)
        assert hub.states() == {"boat": "silent"}
        await hub.reload(HUB + "silent_after = false")
        await asyncio.sleep(600)
        assert hub.problems() == []

    Hub('silent_after = "5m"').play(script)


def test_the_newest_report_wins_whatever_the_order_and_the_clock():
    async def script(hub):
        async def backlog_after(backlog, **keys):
            await hub.send("shed", source="self", values=REPORT | {"backlog": backlog}, **keys)
            return hub.rows()["shed"]["backlog"]

        assert await backlog_after(1, id="a-50") == 1
        assert await backlog_after(2, id="a-9", ago_s=600) == 1  # `live_first` sends the past after the present.
        assert await backlog_after(3, id="old-99", ago_s=9000) == 1
        assert await backlog_after(4, id="a-51", ago_s=-(10**9)) == 4
        assert await backlog_after(5, id="b-1") == 5
        await asyncio.sleep(301)
        assert await backlog_after(6, id="c-1", ago_s=10**9) == 6  # It has restarted, with no clock.
        assert hub.rows()["shed"]["age_s"] < 1
        assert await backlog_after("many", id="c-2") == await backlog_after(-1e99, id="c-3") == 6
        mean = {"problems": {"count": 2, "last": 3, "sum": 3, "min": 0, "max": 3}}
        await hub.send("shed", source="self", stream="minute", values={"problems": 1.5}, stats=mean, ago_s=-1)
        assert (hub.states(), hub.rows()["shed"]["problems"]) == ({"shed": "problem"}, 3)
        assert hub.problems()[0].startswith('the fleet: gateway "shed" reports a problem')
        await hub.send("pump", values={"healthy": False, "problems": 2})  # Some device's own fields.
        assert hub.rows()["pump"]["problems"] is None

    Hub().play(script)


def test_a_thousand_silent_gateways_are_one_problem_one_log_line_and_one_alarm(capsys):
    graph = """
    [source.self]
    driver = "health"
    every = "10s"
    [node.lost]
    type = "alarm"
    from = ["self"]
    field = "gateways_silent"
    above = 0
    include = ["silent_names"]
    [sink.phone]
    type = "stdout"
    from = ["lost"]
    """

    async def script(hub):
        await hub.send(*(f"{number:04}{'x' * 250}" for number in range(1000)))
        await asyncio.sleep(80)
        status = hub.status()
        (problem,), (event,) = status["problems"], hub.uplinks["phone"].records
        assert "1,000 of 1,000 gateways are silent" in problem
        assert event["values"]["lost"] is True
        assert event["values"]["silent_names"].endswith("x… and 995 more")
        assert (len(status["fleet"]["gateways"]), len(hub.rows())) == (50, 1000)
        assert "and 990 more: tickgate fleet" in full_view(status)
        assert len(full_view(status)) < 3000

    Hub(f'silent_after = "1m"\n{graph}').play(script)
    assert capsys.readouterr().err.count("fleet.silent") == 1


def test_a_healthy_sink_reads_back_as_fast_as_a_dead_ones_checkpoints_store(tmp_path):
    async def script(hub):
        hub.uplinks["dead"].up = False
        hub.slow_down_disk(0.01)
        await hub.send(*names)
        while hub.node("fleet").counts.readings < len(names):
            await asyncio.sleep(0.001)
        assert len(hub.node("healthy").backlog) <= 2 * MAX_UNSAFE_RECORDS  # One checkpoint is written, one sent.
        await asyncio.sleep(1)
        assert [record["gateway"] for record in hub.uplinks["healthy"].records] == names

    names = [f"shed-{number % 50}" for number in range(10_000)]
    sinks = "".join(f'[sink.{name}]\ntype = "mqtt"\nurl = "mqtt://127.0.0.1:2"\n' for name in ("dead", "healthy"))
    hub = Hub(sinks, tmp_path)
    send = hub.uplinks["healthy"].send

    async def send_slowly(records):
        await asyncio.sleep(0.002)
        return await send(records)

    hub.uplinks["healthy"].send = send_slowly
    hub.play(script)


def test_past_the_cap_records_still_pass_and_the_hub_says_so():
    async def script(hub):
        await hub.send("a", "b", "c")
        assert list(hub.states()) == ["a", "b"]
        assert [record["gateway"] for record in hub.records] == ["a", "b", "c"]
        assert 'no room for more, such as "c"' in hub.problems()[0]

    Hub("max_gateways = 2").play(script)


def test_the_worst_come_first_and_a_search_and_the_metrics_find_each():
    async def script(hub):
        await hub.send('Z "dead"')
        await asyncio.sleep(70)
        for name, problems, backlog in ("a", 0, 3), ("b", 0, 5000), ("c", 1, 0), ("d", 4, 0):
            await hub.send(name, source="self", values=REPORT | {"problems": problems, "backlog": backlog})
        assert list(hub.states()) == ['Z "dead"', "d", "c", "b", "a"]
        for search, names in ("z SILENT", ['Z "dead"']), (" 0.1  problem ", ["d"]), ("(", []):
            found = json.loads(route(hub.gateway.topology.rosters, [("search", search), ("limit", "1")]).body)
            assert ([each["name"] for each in found["gateways"]], found["total"]) == (names, 5)
        assert route(hub.gateway.topology.rosters, [("limit", "-1")]).status == 400
        metrics = b"".join(Site(hub.gateway, hub.status)._routes()["/metrics"]().body).decode().splitlines()
        assert {
            'tickgate_fleet_gateways{state="problem"} 2',
            r'tickgate_fleet_silent{gateway="Z \"dead\"",source="fleet"} 1',
            'tickgate_fleet_problems{gateway="d",source="fleet"} 4',
            'tickgate_fleet_backlog_records{gateway="b",source="fleet"} 5000',
            'tickgate_fleet_info{gateway="a",source="fleet",version="0.1.0"} 1',
        } <= set(metrics)
        assert sum(line.startswith("tickgate_fleet_last_heard_seconds") for line in metrics) == 5

    Hub('silent_after = "1m"').play(script)


def test_listening_for_statuses_lets_in_no_records_that_the_topic_leaves_out():
    async def script(hub):
        await hub.say("air", hub.payload("shed"))
        assert [record["gateway"] for record in hub.records] == expected.pop()

    expected = [["shed"], []]
    for keys in "", 'topic = "tickgate/#"':
        Hub(keys).play(script)


def test_a_status_topic_names_the_gateway():
    for topic, group in itertools.product(("farm/#", "farm/+/air"), ("", 'group = "hubs"')):
        graph = f'{HUB}topic = "{topic}"\nstatus_topic = "farm/box-{{gateway}}"\n{group}'
        wanted = None if (topic, group) == ("farm/#", "") else "farm/+"
        assert parse_graph(graph).sources[0].driver.status_filter == wanted
    with pytest.raises(InvalidGraph, match=r"must have \{gateway\} once"):
        parse_graph(HUB + 'status_topic = "farm/status"')
