"""Whole gateways of random nodes and policies, through stalls, outages, exceptions, stops and crashes."""

import asyncio
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import pytest
from hypothesis import Phase, assume, given, note, settings
from hypothesis import strategies as st

from support.gateway import VirtualRun, readings_in
from support.sizes import tries
from tickgate.config import catalogue
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.nodes.commands import Flush, Pause
from tickgate.nodes.flow import FlowNode

TROUBLED = 'class = "support.troubled_node:Troubled"'
# A type, its keys, and whether every reading that goes in must come out once.
NODES = [
    ("window", 'every = "1s"', True),
    ("window", 'every = "4s"', True),
    ("window", "count = 4", True),
    ("window", 'every = "1s"\nlength = "3s"', False),
    ("exactly_once", "", False),
    ("throttle", 'every = "700ms"', True),
    ("throttle", 'every = "700ms"\nexcess = "latest"', False),
    ("derive", 'fields.temperature.expression = "1 / round(temperature * 100 % 3)"', False),
    ("filter", 'where = "temperature * 100 % 2 < 1"', False),
    ("deadband", 'absolute = 0.02\nheartbeat = "2s"', False),
    ("smooth", "count = 3", False),
    ("total", 'fields.temperature.mean = "temperature"', False),
    ("rate", 'fields = ["temperature"]\nkeep = true', False),
    ("alarm", 'field = "temperature"\nabove = 18.88', False),
    ("breaker", 'errors = 2\nretry_after = "1s"', False),
    ("control", 'field = "temperature"\nto = "a"\nwhen_true = "every 150ms"', False),
    ("python", TROUBLED, True),
    ("python", TROUBLED + "\noptions.raises_every = 3", False),
    *[("merge", f'strategy = "{each}"', True) for each in ("round_robin", "ordered", "time_ordered")],
    *[
        ("router", f'strategy = "{each}"\noutputs = ["x", "y"]', each == "broadcast")
        for each in ("broadcast", "round_robin", "by_key", "least_loaded", "failover")
    ],
]
OUTPUTS = {"router": [".x", ".y"], "breaker": ["", ".fallback"], "control": []}
SOURCES = """
gateway = { commit_every = "1s", checkpoint_every = "2s" }
source.a = { driver = "sht3x", every = "200ms" }
source.b = { driver = "bme280", every = "330ms" }
source.c = { driver = "lines", port = "/dev/ttyUSB0", fields.temperature = {} }
"""


@dataclass
class Output:
    paths: Counter  # How many ways each source has to get here.
    lossless: bool = True
    # Times stay true, so they go back when a stalled sliding window has run on past its last reading, and when a count
    # window is flushed of a field that has stopped coming.
    goes_back: bool = False


@dataclass
class Graph:
    text: str = SOURCES
    sinks: dict = field(default_factory=dict)


@st.composite
def graphs(draw):
    graph, outputs, read = Graph(), {name: Output(Counter([name])) for name in "abc"}, set()

    def edges(names):
        entries, merged = [], Output(Counter())
        for name in names:
            policy = draw(st.sampled_from(["block", "coalesce", "block", "coalesce", "latest", "drop"]))
            entries.append(f'{{ node = "{name}", policy = "{policy}", capacity = {draw(st.integers(1, 4))} }}')
            merged.paths += outputs[name].paths
            merged.lossless &= outputs[name].lossless and policy in ("block", "coalesce")
            merged.goes_back |= outputs[name].goes_back
        read.update(names)
        return f"from = [{', '.join(entries)}]\n", merged

    for at in range(draw(st.integers(1, 7))):
        kind, keys, lossless = draw(st.sampled_from(NODES))
        wiring, merged = edges(
            draw(st.lists(st.sampled_from([*reversed(outputs)]), min_size=1, max_size=3, unique=True))
        )
        graph.text += f'[node.n{at}]\ntype = "{kind}"\n{keys}\n{wiring}'
        goes_back = merged.goes_back or "length" in keys or ("count" in keys and not merged.lossless)
        for port in OUTPUTS.get(kind, [""]):
            outputs[f"n{at}{port}"] = Output(merged.paths, merged.lossless and lossless, goes_back)
        if kind == "alarm":  # Its events have no temperature for another node to use alone.
            graph.text += f'[node.j{at}]\ntype = "merge"\nfrom = ["n{at}", "c"]\n'
            outputs[f"j{at}"] = Output(outputs.pop(f"n{at}").paths + Counter("c"), False, merged.goes_back)
    for at, name in enumerate(sorted(outputs.keys() - read) or ["a"]):
        wiring, graph.sinks[f"s{at}"] = edges([name])
        spool = draw(st.sampled_from(["true", "true", "false"]))
        graph.sinks[f"s{at}"].lossless &= spool == "true"
        graph.text += f'[sink.s{at}]\ntype = "stdout"\nspool = {spool}\n{wiring}'
    assume(not counts_twice(graph.text))
    return graph


def counts_twice(text):
    """A total that gets one source's field in two streams is rightly refused. Another graph is drawn in its place."""
    try:
        if '"total"' in text:
            parse_graph(text)
    except InvalidGraph as error:
        return "would count twice" in str(error)
    return False


faults = st.lists(
    st.tuples(st.floats(0.05, 3), st.sampled_from(["stall", "outage", "flush"]), st.integers(0, 9)), max_size=5
)
lives = st.lists(st.tuples(faults, st.sampled_from(["stop", "stop", "crash"])), max_size=2)


def watch_bounds(scheduler, faults_seen):
    step = scheduler.step

    def checked_step():
        due = step()
        faults_seen.extend(edge.id for edge in scheduler.edges if edge.depth() > edge.bound)
        return due

    scheduler.step = checked_step


def toggle(run, fault, pick):
    topology = run.gateway.topology
    node = topology.nodes[pick % len(topology.nodes)]
    if fault == "outage":
        uplink = list(run.uplinks.values())[pick % len(run.uplinks)]
        uplink.up = not uplink.up
    elif fault == "stall":
        node.release_inputs() if node.is_stalled() else node.hold_inputs()
    elif any(port.name == "ctl" for port in node.inputs):
        node.obey(Flush())


def assert_books_balance(run, restored):
    edges = run.gateway.scheduler.edges
    for edge in edges:
        gone = edge.taken + edge.dropped + edge.replaced + edge.coalesced + edge.filtered
        assert edge.offered == gone + edge.depth() + edge.waiting(), edge.id
    for node in run.gateway.topology.nodes:
        assert isinstance(node, FlowNode)
        assert node.is_balanced(), node.name
        assert node.books.received == sum(e.taken for e in edges if e.target is node and e.target_port.name != "ctl")
        by_port = {e.source_port.name: e.offered for e in edges if e.source is node and e.source_port.name != "ctl"}
        assert restored or node.books.sent == sum(by_port.values()), node.name
    for source in run.gateway.topology.sources:
        counts = source.counts
        assert counts.readings == counts.emitted + counts.replaced + counts.coalesced + counts.dropped
        assert {edge.offered for edge in edges if edge.source is source} <= {counts.emitted}


def live(graph, folder, start_s, schedule, ending):
    """What each sink had got, what each source had read, and the folder for the next run."""
    over_bound, crashed = [], []

    def tally(run):
        readings = Counter({source.name: source.counts.readings for source in run.gateway.topology.sources})
        return {name: list(uplink.records) for name, uplink in run.uplinks.items()}, readings

    async def script(run):
        watch_bounds(run.gateway.scheduler, over_bound)
        for wait_s, fault, pick in schedule:
            await asyncio.sleep(wait_s)
            toggle(run, fault, pick)
        await asyncio.sleep(2)
        if ending == "crash":
            crashed.extend((*tally(run), shutil.copytree(folder, folder.with_name(f"{folder.name}x"))))
        elif ending == "drain":
            await recover(run)

    run = VirtualRun(graph.text, folder).play(script, start_s)
    assert not over_bound
    assert_books_balance(run, restored=start_s > 0)
    return crashed or (*tally(run), folder)


async def recover(run):
    topology = run.gateway.topology
    for source in topology.sources:
        source.obey(Pause())
    for uplink in run.uplinks.values():
        uplink.up = True
    for node in topology.nodes:
        node.release_inputs()
    await asyncio.sleep(15)
    for at in range(len(topology.nodes)):
        toggle(run, "flush", at)
        await asyncio.sleep(2)
    await asyncio.sleep(5)
    assert not any(edge.depth() + edge.waiting() for edge in run.gateway.scheduler.edges), "it hangs"
    assert [node.name for node in topology.nodes if node.held()] == []
    assert not any(len(sink.backlog) for sink in topology.sinks)


@pytest.mark.drill
@settings(max_examples=tries(40, 600), phases=[Phase.generate])  # Shrinking takes minutes.
@given(graph=graphs(), lives=lives, last=faults)
def test_no_hang_no_overflow_no_reordering_and_books_that_balance(graph, lives, last, tmp_path_factory):
    note(graph.text)
    (folder := tmp_path_factory.mktemp("graph") / "x").mkdir()
    arrived, taken = defaultdict(dict), Counter()
    for at, (schedule, ending) in enumerate([*lives, (last, "drain")]):
        records, readings, folder = live(graph, folder, at * 100, schedule, ending)
        taken += readings
        for name in records:
            arrived[name] |= {record["id"]: record for record in records[name]}
    crashed = any(ending == "crash" for _, ending in lives)
    for name, sink in graph.sinks.items():
        for source in (source for source, paths in sink.paths.items() if paths == 1):
            records = [record for record in arrived[name].values() if record["source"] == source]
            for events in (False, True):
                lane = [r for r in records if ("event" in r.get("kinds", {}).values()) == events]
                points = [(each, r["time"]) for r in lane for each in r["values"]]
                assert len(points) == len(set(points)), (name, source)
                assert sink.goes_back or all(a["time"] < b["time"] for a, b in pairwise(lane)), (name, source)
            if sink.lossless and source != "c":
                count = readings_in(records, "humidity")
                assert count <= taken[source] if crashed else count == taken[source], (name, source)


def test_every_type_of_node_takes_part():
    assert {kind for kind, _, _ in NODES} == catalogue.NODES.ours().keys()
