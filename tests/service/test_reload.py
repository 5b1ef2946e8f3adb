"""A reload changes only what changed, and no reading is lost or counted twice across it."""

import asyncio
import json
import sqlite3
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.gateway import FakeUplink, VirtualRun, readings_in
from support.sizes import tries
from tickgate.config.graph import parse_graph
from tickgate.service.gateway import CannotReload, Gateway
from tickgate.sim.drills.drill import Drill
from tickgate.sim.drills.faults import parse_faults
from tickgate.sim.virtual_time import VirtualLoop

AIR = '[source.air]\ndriver = "sht3x"\nevery = "1s"\n'
RIG = '[source.rig]\ndriver = "lines"\nport = "/dev/ttyACM0"\nsim.every = "1s"\n'
CLOUD = '[sink.cloud]\ntype = "mqtt"\nurl = "mqtt://a"\n'


def window(every, name="sums"):
    return f'[node.{name}]\ntype = "window"\nfrom = "air"\nevery = "{every}"\n'


class Reloading:
    """Each sink's name has one fake server, whichever uplink leads to it."""

    def __init__(self, text, folder=None, faults=()):
        self.servers, self._text, self._folder, self._faults = {}, text, folder, faults

    def play(self, script):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(self._play(script))
        assert self.drill.books.errors == []
        return self

    async def reload(self, text):
        return (await self.gateway.reload(self._plan(text))).summary()

    def part(self, name):
        return self.gateway.topology.graph.nodes[name]

    def _plan(self, text):
        plan = parse_graph(text)
        sinks = [replace(sink, uplink=self.servers.setdefault(sink.name, FakeUplink())) for sink in plan.sinks]
        return replace(plan, sinks=sinks)

    async def _play(self, script):
        plan = self._plan(self._text)
        self.drill = Drill(parse_faults(self._faults, plan))
        with self.drill.setting(plan) as (plan, machine):
            self.gateway = Gateway(plan, machine, self._folder)
            self.drill.watch(self.gateway)
            async with self.gateway.running():
                await asyncio.sleep(0.5)
                await script(self)


def test_untouched_parts_are_the_same_objects_and_their_port_is_not_reopened():
    graph = RIG + AIR + window("1m") + CLOUD

    async def script(run):
        await asyncio.sleep(10)
        before, edges = dict(run.gateway.topology.graph.nodes), list(run.gateway.scheduler.edges)
        changes = await run.reload(f'# A comment.\n{graph}[source.lux]\ndriver = "bh1750"\n')
        assert changes == {"added": ["lux"], "changed": ["cloud"], "removed": []}
        assert all(run.part(name) is part for name, part in before.items())
        assert set(edges) < set(run.gateway.scheduler.edges)
        await asyncio.sleep(10)

    records = Reloading(graph).play(script).servers["cloud"].records
    numbers = [record["values"]["seq"] for record in records if record["source"] == "rig"]
    assert numbers == list(range(int(numbers[0]), int(numbers[0]) + 21))  # The board would count afresh.
    assert "lux" in {record["source"] for record in records}


def test_an_interval_tags_and_the_gateways_name_change_with_the_device_left_open():
    async def script(run):
        source = run.part("rig")
        await run.reload(f'[gateway]\nname = "barn"\n{RIG}every = "5s"\ntags.room = "loft"\n{CLOUD}')
        run.servers["cloud"].records.clear()
        await asyncio.sleep(20.2)
        assert run.part("rig") is source
        assert [(r["gateway"], r["tags"]) for r in run.servers["cloud"].records] == [("barn", {"room": "loft"})] * 4
        await run.reload(RIG + CLOUD)
        await asyncio.sleep(10)
        assert len(run.servers["cloud"].records) == 14
        assert source.health.failures == 0

    Reloading(RIG + CLOUD).play(script)


def test_a_changed_baud_rate_reopens_the_port_with_it_and_a_paused_source_stays_paused():
    async def script(run):
        await run.reload(RIG + "baud = 9600\n" + CLOUD)
        await asyncio.sleep(5)
        assert run.part("rig").counts.readings == 5
        run.part("rig").is_paused = True
        await run.reload(RIG + CLOUD)
        await asyncio.sleep(5)
        assert run.part("rig").counts.readings == 0

    Reloading(RIG + CLOUD).play(script)


@pytest.mark.parametrize(("was", "now"), [("1m", "1m"), ("1m", "2m"), ("10m", "1m"), ("1m", "10m"), ("10m", "20m")])
def test_an_open_window_keeps_its_readings_even_if_its_length_changes(tmp_path, was, now):
    async def script(run):
        await asyncio.sleep(30)
        await run.reload(AIR + window(now) + CLOUD + 'from = "sums"\nbatch = true\n')
        assert run.servers["cloud"].records == []
        await asyncio.sleep(1170)

    run = Reloading(AIR + window(was) + CLOUD + 'from = "sums"\n', tmp_path).play(script)
    assert readings_in(run.servers["cloud"].records, "temperature") == 1200


def test_a_removed_window_gives_what_it_holds_and_its_saved_state_goes_so_that_none_counts_twice(tmp_path):
    graph = AIR + window("1h") + CLOUD + 'from = "sums"\n'

    async def script(run):
        await asyncio.sleep(400)
        assert await run.reload(AIR + CLOUD) == {"added": [], "changed": ["cloud"], "removed": ["sums"]}
        await asyncio.sleep(0.1)
        assert readings_in(run.servers["cloud"].records, "temperature") == 401

    Reloading(graph, tmp_path).play(script)
    with sqlite3.connect(tmp_path / "state.sqlite") as store:
        assert store.execute("SELECT name FROM states").fetchall() == []


def test_a_changed_sink_delivers_the_backlog_in_order_and_a_removed_ones_waits_in_the_spool(tmp_path, capsys):
    other = '[sink.other]\ntype = "stdout"\n'

    async def script(run):
        await asyncio.sleep(12)
        await run.reload(RIG + CLOUD.replace("//a", "//b"))
        await asyncio.sleep(12)
        await run.reload(RIG + other)
        await asyncio.sleep(40)
        assert run.servers["cloud"].records == []
        await run.reload(RIG + other + CLOUD)
        await asyncio.sleep(0.1)

    run = Reloading(RIG + CLOUD, tmp_path, ["cut cloud for 1m"]).play(script)
    numbers = [record["values"]["seq"] for record in run.servers["cloud"].records + run.servers["other"].records]
    assert numbers == list(range(int(numbers[0]), int(numbers[0]) + 65))
    assert 'records of sink \\"cloud\\", which is not running' in capsys.readouterr().err


def test_a_removed_sinks_backlog_is_stored_at_once_and_a_later_run_that_adds_the_sink_delivers_it(tmp_path):
    seldom, other = '[gateway]\ncommit_every = "1h"\n' + RIG, '[sink.other]\ntype = "stdout"\n'

    async def remove(run):
        run.uplinks["cloud"].up = False
        await asyncio.sleep(10.5)
        await run.reload(seldom + other)

    async def bring_back(run):
        await asyncio.sleep(0.5)
        await run.reload(seldom + other + CLOUD)
        await asyncio.sleep(0.1)
        assert [record["values"]["seq"] for record in run.uplinks["cloud"].records] == list(range(11))

    VirtualRun(seldom + CLOUD, tmp_path).play(remove)
    VirtualRun(seldom + other, tmp_path).play(bring_back, start_s=100)


def test_a_shorter_commit_every_holds_from_the_reload_on(tmp_path):
    async def script(run):
        run.uplinks["cloud"].up = False
        await asyncio.sleep(10.5)
        assert run.node("cloud").backlog.stored_count() == 0
        await run.reload('[gateway]\ncommit_every = "5s"\n' + RIG + CLOUD)
        await asyncio.sleep(20)
        assert run.node("cloud").backlog.stored_count() >= run.node("rig").counts.readings - 5 > 20

    VirtualRun('[gateway]\ncommit_every = "1h"\n' + RIG + CLOUD, tmp_path).play(script)


def test_a_backlog_follows_its_sinks_new_order_after_a_reload(tmp_path):
    async def script(run):
        run.uplinks["cloud"].up = False
        await asyncio.sleep(30.5)
        await run.reload(RIG + CLOUD + 'backlog = "live_first"\n')
        await asyncio.sleep(30)
        run.uplinks["cloud"].up = True
        await asyncio.sleep(20)

    numbers = [record["values"]["seq"] for record in VirtualRun(RIG + CLOUD, tmp_path).play(script).records]
    assert numbers[0] > 0
    assert sorted(numbers) == list(range(81))


def test_an_edge_that_waits_for_a_sink_is_left_alone():
    slow = CLOUD + 'every = "1m"\nfrom = { node = "air", policy = "latest" }\n'

    async def script(run):
        await asyncio.sleep(30)
        await run.reload(AIR + slow + RIG)
        await asyncio.sleep(25)
        assert run.servers["cloud"].records == []
        await asyncio.sleep(10)
        assert len(run.servers["cloud"].records) == 1

    Reloading(AIR + slow).play(script)


def test_a_router_learns_of_a_new_reader():
    router = AIR + '[node.split]\ntype = "router"\nstrategy = "round_robin"\noutputs = ["a", "b"]\n'
    first = CLOUD + 'from = "split.a"\n'

    async def script(run):
        await run.reload(router + first + '[sink.other]\ntype = "stdout"\nfrom = "split.b"\n')
        await asyncio.sleep(10)

    assert len(Reloading(router + first).play(script).servers["other"].records) == 5


NODE = """
from tickgate.core import Node
from tickgate.nodes.ports import RECORDS_IN, RECORDS_OUT
def make(name):
    assert name != "{refused}"
    return Node(name, [RECORDS_IN], [RECORDS_OUT])
"""


def test_an_edited_python_node_is_made_anew_and_one_that_raises_leaves_the_old_graph(tmp_path):
    file = tmp_path / "own.py"
    graph = AIR + CLOUD + f'[node.own]\ntype = "python"\nclass = {json.dumps(f"{file}:make")}\n'
    file.write_text(NODE.format(refused=""))

    async def script(run):
        assert (await run.reload(graph))["changed"] == []
        file.write_text(NODE.format(refused="another"))
        assert (await run.reload(graph))["changed"] == ["own"]
        file.write_text(NODE.format(refused="own"))
        with pytest.raises(CannotReload, match="AssertionError"):
            await run.reload(graph)
        await asyncio.sleep(10)

    assert len(Reloading(graph).play(script).servers["cloud"].records) == 11


MIDDLES = [
    'type = "window"\nevery = "10s"',
    'type = "window"\nevery = "1m"',
    'type = "window"\ncount = 7',
    'type = "throttle"\nevery = "5s"',
    'type = "exactly_once"',
    'type = "exactly_once"\nkeep = 500',
    'type = "merge"',
]


@st.composite
def graphs(draw):
    text = f'[gateway]\ncheckpoint_every = "{draw(st.sampled_from(["5s", "30s", "5m"]))}"\n'
    text += AIR + draw(st.sampled_from(["", "address = 0x45\n", 'tags.a = "b"\n']))
    last = "air"
    for name in draw(st.lists(st.sampled_from("xyz"), unique=True)):
        text += f'[node.{name}]\nfrom = "{last}"\n{draw(st.sampled_from(MIDDLES))}\n'
        last = name
    text += CLOUD + draw(st.sampled_from(["", "batch = true\n", 'every = "7s"\n']))
    return text + f'from = {{ node = "{last}", capacity = {draw(st.sampled_from([1, 50]))} }}\n'


@pytest.mark.drill
@settings(max_examples=tries(20, 300))
@given(steps=st.lists(st.tuples(graphs(), st.integers(0, 70)), min_size=2, max_size=5), is_cut=st.booleans())
def test_through_any_reloads_each_reading_arrives_once(tmp_path_factory, steps, is_cut):
    async def script(run):
        for graph, seconds in steps:
            await run.reload(graph)
            await asyncio.sleep(seconds)
        await run.reload(AIR + CLOUD)
        await asyncio.sleep(120)

    faults = ["cut cloud at 5s for 90s"] if is_cut else []
    run = Reloading(steps[0][0], tmp_path_factory.mktemp("state"), faults).play(script)
    read = run.drill.books.sources["air"].totals()["read"] // 2
    assert readings_in(run.servers["cloud"].records, "temperature") == read >= 120
