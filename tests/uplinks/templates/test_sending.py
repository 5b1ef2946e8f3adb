"""A whole gateway with templates, through failures, outages and restarts."""

import asyncio
import json
from itertools import count

import pytest
from click.testing import CliRunner

from support.records import record
from support.templates import query_of, run_for
from support.web import WebServer
from tickgate.cli.main import main
from tickgate.config.graph import parse_graph
from tickgate.kit.uplinks import UplinkContext
from tickgate.testing import simulate

AIR = """
gateway = { name = "shed", timezone = "Asia/Kolkata" }
source.air = { driver = "bme280", every = "10s", sim.values = { temperature = 20 } }
source.light = { driver = "bh1750", every = "20s", sim.values = { illuminance = 100 } }
[sink.s]
type = "http"
"""
BOTH = """method = "GET"
every = "1m"
query = { at = "{time:%M}", f = "{air.temperature * 1.8 + 32:.0f}", lux = "{light.illuminance.max:d}" }
"""


def graph(server, keys):
    return f'{AIR}url = "{server.url}/in"\n{keys}'


@pytest.mark.parametrize("status", [500, 503, 429])
def test_when_the_third_of_five_fails_only_it_is_repeated(tmp_path, status):
    with WebServer(lambda _: 503) as server:
        run_for(graph(server, 'payload = "old {temperature}"'), 45, tmp_path)
    tries = count(1)
    with WebServer(lambda _: status if next(tries) == 3 else 204) as server:
        assert run_for(graph(server, 'payload = "{time:%S} {temperature:.0f}"\nfrom = ["air"]'), 9, tmp_path) == []
    bodies = [each.body.decode() for each in server.requests]
    assert bodies[:6] == ["00 20", "10 20", "20 20", "20 20", "30 20", "40 20"]


def test_a_restart_within_a_backlog_repeats_nothing_that_arrived(tmp_path):
    arrived = []
    for room in (0, 2, 99):

        def answer(request, room=room):
            return 503 if len(arrived) >= room else arrived.append(request.body) or 204

        with WebServer(answer) as server:
            run_for(graph(server, 'payload = "{id} {temperature}"'), 45, tmp_path)
    assert len(arrived) == len(set(arrived)) == 15


@pytest.mark.parametrize(
    ("keys", "query"),
    [
        ('query = { f = "{air.temperature:.0f}" }', {"f": "20"}),
        ('query = { f = "{temperature:.0f}" }', {"f": "20"}),
        ('query = { f = "{air.temperature:.0f}", n = "{light.illuminance.count > 1}" }', {"f": "20", "n": "true"}),
    ],
)
def test_every_makes_one_request_a_turn(keys, query):
    with WebServer() as server:
        assert run_for(graph(server, f'method = "GET"\nevery = "1m"\n{keys}'), 185) == []
    assert [query_of(each) for each in server.requests[:3]] == [query] * 3
    assert len(server.requests) <= 4  # With what is left at the stop.
    assert {(each.method, each.body) for each in server.requests} == {("GET", b"")}


def test_a_backlog_of_several_sources_goes_out_whole_after_a_restart(tmp_path):
    with WebServer(lambda _: 503) as server:
        (problem,) = run_for(graph(server, BOTH), 215, tmp_path)
    assert "answered 503" in problem
    with WebServer() as server:
        run_for(graph(server, BOTH), 5, tmp_path)
    queries = [query_of(each) for each in server.requests[:4]]
    assert [(each["f"], each["lux"]) for each in queries] == [("68", "100")] * 4
    assert len({each["at"] for each in queries}) >= 3


def test_a_dead_source_is_left_out_and_the_drills_checks_hold(tmp_path):
    (tmp_path / "graph.toml").write_text(f'{AIR}url = "http://h.invalid"\n{BOTH}')
    faults = ["unplug light at 90s for 4m", "cut s at 1m for 3m", "step clock by -1h at 7m", "restart gateway at 500s"]
    values = {"light.illuminance": {"0s": 100, "15s": 500, "25s": 100}}
    first, _, third, *_, last = simulate(tmp_path / "graph.toml", "10m", faults=faults, values=values).records("s")
    assert first["values"] == pytest.approx({"air.temperature": 20, "light.illuminance.max": 500}, abs=1)
    assert (list(third["values"]), len(last["values"])) == (["air.temperature"], 2)


def test_a_drill_knows_that_a_dead_field_blinds_a_template(tmp_path):
    (tmp_path / "graph.toml").write_text(f'{AIR}url = "http://h.invalid"\npayload = "{{temperature}}"')
    run = simulate(tmp_path / "graph.toml", "115s", faults="kill air.temperature at 35s")
    assert len(run.records("s")) == 4


def test_the_status_tells_of_a_template_that_fails_and_a_reload_sends_what_was_kept(tmp_path):
    async def mend(gateway):
        await asyncio.sleep(45)
        told.extend(map(str, gateway.problems()))
        await gateway.reload(parse_graph(graph(server, 'payload = "{local_time:%H:%M:%S} {temperature:.0f}"')))

    told = []
    with WebServer() as server:
        run_for(graph(server, 'payload = "{temperature / 0}"'), 3, tmp_path, mend)
    assert '`payload` cannot be filled in for source "air": {temperature / 0} has no result' in told[0]
    assert sorted(each.body.decode() for each in server.requests) == [f"05:30:{s}0 20" for s in range(5)]


def test_the_status_tells_of_a_field_that_never_comes():
    rig = '[source.rig]\ndriver = "lines"\nport = "/dev/ttyACM0"\nsim.values = { level = 1 }'
    with WebServer() as server:
        (problem,) = run_for(graph(server, f'from = ["rig"]\npayload = "{{levle}}"\n{rig}'), 30)
    assert 'its template needs "levle", which no reading has had. Did you mean "level"?' in problem


def test_a_secret_in_a_template_is_never_shown():
    keys = 'query = { PASSWORD = "hunter 2", t = "{temperature}" }\njson = { token = "hunter3", t = "{temperature}" }'
    with WebServer(lambda request: (401, request.path.encode() + request.body, {})) as server:
        (problem,) = run_for(graph(server, keys), 5)
        uplink = parse_graph(graph(server, keys)).sinks[0].uplink

    (shown,) = uplink.wire([record(0, temperature=1.0)], UplinkContext(gateway="shed", sink="s", run_blocking=None))
    assert query_of(server.requests[0])["PASSWORD"] == "hunter 2"
    assert "PASSWORD=***&t=" in problem
    assert "hunter" not in f"{problem} {shown}"
    assert json.loads(shown["body"]) == {"token": "***", "t": 1.0}


@pytest.mark.parametrize("keys", ['json = { token = "hunter3", t = "{time}" }', 'payload = "key=hunter3&t={time}"'])
def test_wire_hides_a_secret_in_an_mqtt_template(keys):
    uplink = parse_graph(AIR.replace('"http"', '"mqtt"') + f'url = "mqtt://127.0.0.1:1"\n{keys}').sinks[0].uplink
    (shown,) = uplink.wire([record(0, temperature=1.0)], UplinkContext(gateway="shed", sink="s", run_blocking=None))
    assert (b"***" in shown["payload"], b"hunter" in shown["payload"]) == (True, False)


def test_doctor_sends_no_message_and_says_so(tmp_path):
    with WebServer() as server:
        (tmp_path / "graph.toml").write_text(graph(server, 'payload = "{source}"'))
        result = CliRunner().invoke(
            main, ["doctor", str(tmp_path / "graph.toml"), "--simulate", "--state-dir", str(tmp_path)]
        )
    assert ("no request was tried" in result.output, server.requests) == (True, []), result.output
