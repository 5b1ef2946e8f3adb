"""Expressions that name sources, statistics and the time of day, in a running gateway."""

import asyncio

import pytest

from support.boards import SINK, board, plays
from tickgate.config.analysis.reach import can_reach
from tickgate.config.graph import parse_graph
from tickgate.core import ManualClock
from tickgate.nodes._newest import Newest
from tickgate.nodes.derive import Derive
from tickgate.readings import Record
from tickgate.readings.expressions import ExpressionError

BOARDS = board("a", "fields.t.unit = 'C'") + board("b", "fields.t.unit = 'C'")
WINDOW = '[node.w]\ntype = "window"\nevery = "1m"\n'
DELTA = 'fields.d = { expression = "a.t - b.t", unit = "K" }\n'
AGE = 'max_age = "30s"\n'
BERLIN = '[gateway]\ntimezone = "Europe/Berlin"\n'  # A simulated run starts there at 01:00.


def graph(kind, keys, before=BOARDS):
    return f'{before}[node.n]\ntype = "{kind}"\n{keys}{SINK}from = ["n"]\n'


async def sent(run):
    await asyncio.sleep(2)
    events = run.events
    run.records.clear()
    return events


def test_a_result_of_two_sources_is_the_nodes_and_a_stale_input_gives_none():
    @plays(graph("derive", AGE + DELTA))
    async def _(run):
        await run.say(a="t=20 x=1")
        await run.say(b="t=5")
        await run.say(a="t=21")
        assert await sent(run) == [("n", {"d": 15}), ("n", {"d": 16})]
        assert run.status["nodes"]["n"]["units"] == {"d": "K"}
        await run.say(1, 30, a="t=22")
        assert await sent(run) == []
        (problem,) = run.problems
        assert 'node "n": its input "b.t" is older than 30 s' in problem
        assert run.status["nodes"]["n"]["stale_fields"] == ["d"]
        await run.say(b="t=6")
        assert (await sent(run), run.problems) == ([("n", {"d": 16})], [])


def test_kept_fields_and_results_of_one_source_stay_under_that_source():
    text = graph("derive", 'fields.t.expression = "a.t + 1"\nfields.d.expression = "t - b.t"\n')

    @plays(text)
    async def _(run):
        await run.say(b="t=5")
        await run.say(a="t=20 x=1")
        assert await sent(run) == [("b", {"t": 5}), ("a", {"x": 1, "t": 21}), ("n", {"d": 16})]

    plan = parse_graph(text)
    declared = {origin: set(fields) for origin, fields in plan.streams["out"].items()}
    assert declared == {("a", "n"): {"t"}, ("b", "n"): {"t"}, ("n", "n"): {"d"}}
    reaches = [
        can_reach(plan, "out", plan.gateway.name, source, "n", field) for source, field in ("nd", "nt", "ad", "bt")
    ]
    assert reaches == [True, False, False, True]


def test_a_small_difference_has_no_float_noise():
    @plays(graph("derive", DELTA))
    async def _(run):
        await run.say(a="t=1013.25", b="t=1013.24")
        assert await sent(run) == [("n", {"d": 0.01})]


def test_a_clock_step_makes_no_input_older_or_younger():
    @plays(graph("derive", AGE + DELTA))
    async def _(run):
        await run.say(b="t=5")
        run.machine.step_clock(3600)
        await run.say(a="t=20")
        assert await sent(run) == [("n", {"d": 15})]
        await run.say(b="t=5")
        await asyncio.sleep(60)
        await sent(run)
        run.machine.step_clock(-60)
        await run.say(a="t=21")
        assert await sent(run) == []


def test_a_reload_keeps_the_inputs_of_an_unchanged_node_and_follows_a_rename():
    text = graph("derive", DELTA)

    @plays(text)
    async def _(run):
        await run.say(b="t=5")
        await run.reload(text + 'topic = "other/{source}"\n')
        await run.say(a="t=20")
        assert await sent(run) == [("n", {"d": 15})]
        await run.reload(text.replace("node.n", "node.m").replace('["n"]', '["m"]'))
        await run.say(a="t=21")
        await run.say(b="t=1")
        assert (await sent(run), run.problems) == ([("m", {"d": 20})], [])


def test_a_restart_from_a_limit_to_a_test_clears_what_was_raised(tmp_path):
    @plays(graph("alarm", 'field = "t"\nabove = 5\n'), tmp_path)
    async def _(run):
        await run.say(a="t=9")
        assert await sent(run) == [("a", {"n": True})]

    @plays(graph("alarm", 'when = "a.t < b.t"\n'), tmp_path, 5)
    async def _(run):
        assert await sent(run) == [("a", {"n": False})]


def test_nothing_from_before_a_restart_is_used(tmp_path):
    @plays(graph("derive", AGE + DELTA), tmp_path)
    async def _(run):
        await run.say(a="t=20", b="t=5")

    @plays(graph("derive", AGE + DELTA), tmp_path, 3)
    async def _(run):
        await run.say(4, 10, a="t=20")
        assert run.events == []
        assert 'its input "b.t" has not come' in run.problems[0]


def test_windows_meet_only_their_own_minute_and_need_no_max_age():
    @plays(
        graph("derive", 'from = ["w"]\nfields.d.expression = "a.t.max - b.t.min + b.t.count / 10"\n', BOARDS + WINDOW)
    )
    async def _(run):
        for high in (30, 40):
            await run.say(1, 20, a=f"t={high}", b="t=1")
            await run.say(1, 20, a="t=10", b=f"t={-high}")
            await asyncio.sleep(20)
        assert (await sent(run), run.problems) == ([("n", {"d": 60.2}), ("n", {"d": 80.2})], [])


def test_a_reading_meets_a_window_of_its_own_source_for_the_whole_next_minute():
    @plays(graph("derive", 'from = ["a", "w"]\nkeep = false\nfields.d.expression = "a.t - w.t"\n', board("a") + WINDOW))
    async def _(run):
        await run.say(1, 10, a="t=10")
        await run.say(1, 105, a="t=13")
        assert await sent(run) == [("a", {"d": 0}), ("a", {"d": 3})]


def test_a_single_reading_is_its_own_statistics_for_each_source():
    @plays(graph("derive", 'keep = false\nfields.x.expression = "t.min + t.max + t.sum + t.count"\n'))
    async def _(run):
        await run.say(a="t=2", b="t=3")
        assert sorted(await sent(run)) == [("a", {"x": 7}), ("b", {"x": 10})]


@pytest.mark.parametrize("way", ["b", "db"])
def test_with_no_max_age_a_value_holds_only_while_its_sensor_works(way):
    before = BOARDS + '[node.db]\ntype = "deadband"\nfrom = ["b"]\n' * (way == "db")

    @plays(graph("derive", f'from = ["a", "{way}"]\n{DELTA}', before))
    async def _(run):
        await run.say(20, 5, b="t=5")
        await run.say(a="t=20")
        assert await sent(run) == [("n", {"d": 15})]
        await run.say(1, 60, a="t=20")
        assert await sent(run) == []
        assert '"b.t" is stale at its source' in run.problems[0]


def test_a_filter_passes_one_source_by_another():
    @plays(graph("filter", AGE + 'where = "b.t > 0"\n'))
    async def _(run):
        await run.say(a="t=1")
        await run.say(b="t=7")
        await run.say(a="t=2")
        await run.say(1, 40, a="t=3")
        assert await sent(run) == [("b", {"t": 7}), ("a", {"t": 2})]
        assert '"b.t" is older' in run.problems[0]


def test_a_receivers_sensors_are_named_in_quotes():
    keys = "max_age = '1m'\nfields.d.expression = \"'rx-1'.t - 'rx-2'.t\"\n"

    @plays(graph("derive", keys, board("rx", 'split_by = "id"')))
    async def _(run):
        await run.say(rx="id=1 t=9\nid=3 t=0\nid=2 t=4")
        assert await sent(run) == [("n", {"d": 5})]


def test_an_alarm_of_two_sources_holds_repeats_includes_and_outlasts_a_restart(tmp_path):
    text = graph("alarm", 'when = "a.t > b.t"\nhold = "3s"\nclear_hold = "2s"\nrepeat = "10s"\ninclude = ["b.t"]\n')

    @plays(text, tmp_path)
    async def _(run):
        await run.say(3, a="t=9", b="t=5")
        assert run.status["alarms"] == []
        await run.say(12, a="t=9", b="t=5")
        assert await sent(run) == [("n", {"n": True, "b_t": 5})] * 2

    @plays(text, tmp_path, 18)
    async def _(run):
        await run.say(2, a="t=1", b="t=5")
        assert [alarm["source"] for alarm in run.status["alarms"]] == ["n"]
        await run.say(2, a="t=1", b="t=5")
        assert (await sent(run))[-1] == ("n", {"n": False, "b_t": 5})


def test_a_hold_does_not_run_through_a_silence():
    @plays(graph("alarm", AGE + 'when = "a.t > 5"\nhold = "20s"\n'))
    async def _(run):
        await run.say(2, 40, a="t=9")
        assert await sent(run) == []
        await run.say(2, 10, a="t=9")
        assert await sent(run) == [("a", {"n": True})]


def test_an_alarm_with_plain_names_is_of_each_source():
    @plays(graph("alarm", 'when = "t > 5"\n'))
    async def _(run):
        await run.say(a="t=9", b="t=1")
        await run.say(a="t=2", b="t=8")
        assert sorted(await sent(run), key=lambda each: each[0]) == [
            ("a", {"n": True}),
            ("a", {"n": False}),
            ("b", {"n": True}),
        ]


@pytest.mark.parametrize(("test", "source"), [("", "n"), (" and t > 0", "a"), (" and a.t > 0", "a")])
def test_an_alarm_turns_at_its_local_time_with_no_reading(test, source):
    keys = f"when = \"between('01:02', '01:04'){test}\"\nmax_age = '1h'\nhold = '10s'\n"

    @plays(graph("alarm", keys, BERLIN + board("a")))
    async def _(run):
        await run.say(a="t=1")
        await asyncio.sleep(300)
        turns = [(each["source"], each["time"][11:19], each["values"]["n"]) for each in run.records]
        assert turns == [(source, "00:02:10", True), (source, "00:04:00", False)]


def test_the_time_of_day_has_no_value_while_the_clock_is_in_doubt():
    @plays(graph("filter", "where = \"between('22:00', '06:00')\"\n", BERLIN + board("a")))
    async def _(run):
        await run.say(a="t=1")
        run.machine.step_clock(3600)
        await run.say(5, 10, a="t=2")
        assert "the clock may be wrong" in run.problems[0]
        run.machine.step_clock(-3600)
        await run.say(a="t=3")
        assert (await sent(run), run.problems) == ([("a", {"t": 1}), ("a", {"t": 3})], [])


def test_uplinks_see_the_node_as_a_source_that_is_down_without_its_inputs():
    @plays(graph("derive", AGE + DELTA))
    async def _(run):
        def shown():
            shared = run.gateway.topology._shared
            return shared.views["n"].is_up(), set(shared.view().live_fields("n", "n"))

        await run.say(a="t=20", b="t=5")
        assert shown() == (True, {"d"})
        await run.say(4, 10, a="t=20")
        assert shown() == (False, set())


def test_gateways_stay_apart_and_a_backlog_meets_only_its_own_time():
    hub = '[source.fleet]\ndriver = "mqtt"\nurl = "mqtt://broker.invalid"\n'
    names = parse_graph(graph("derive", DELTA, hub)).nodes[0].options._names
    newest, clock = Newest(names, "hub", ""), ManualClock()
    clock.advance(5000)

    def hear(gateway, source, value, ago_s=0):
        record = Record(gateway, source, "id", clock.time_ns() - ago_s * 10**9, {"t": value})
        newest.take(record, clock)
        return newest.read(names.inputs, record, clock)

    hear("north", "a", 1)
    assert hear("south", "b", 2) == {"b.t": 2}
    assert hear("north", "b", 3) == {"a.t": 1, "b.t": 3}
    assert hear("north", "a", 4, ago_s=3600) == {"a.t": 4}
    assert hear("north", "b", 5, ago_s=3599) == {"a.t": 4, "b.t": 5}
    assert hear("north", "b", 6) == {"a.t": 1, "b.t": 6}


def test_a_node_made_in_python_refuses_names_that_only_a_graph_can_resolve():
    with pytest.raises(ExpressionError, match="only in a graph file"):
        Derive("n", {"d": "x.real"})
