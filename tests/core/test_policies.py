import math
import operator

import pytest

from core.graphs import (
    Burst,
    Keyed,
    Map,
    Sink,
    Ticker,
    chain,
    data,
    run,
    run_until,
    scheduler_for,
    settle,
)
from tickgate.core import (
    Message,
    MessageType,
    PutResult,
    Subgraph,
)
from tickgate.core.edge import MAX_KEYS, MAX_OUTBOX, RESERVE
from tickgate.core.policies import (
    BackpressureStrategy,
    block,
    coalesce,
    drop,
    latest,
)


def test_block_loses_nothing_on_fan_out():
    graph = Subgraph.from_nodes("g", [Burst(range(3000)), narrow := Sink("narrow"), wide := Sink("wide")])
    graph.connect(("source", "out"), ("narrow", "in"), capacity=1)
    graph.connect(("source", "out"), ("wide", "in"), capacity=100)
    run(graph)
    assert narrow.got == wide.got == list(range(3000))


def test_a_node_with_an_outbox_gets_no_tick_and_wakes_nobody_until_there_is_room():
    scheduler = scheduler_for(chain(source := Ticker(1), sink := Sink(), capacity=2))
    scheduler.start()
    sink.hold_inputs()
    run_until(scheduler, 100)
    assert (source.has_outbox(), source.get_load("out"), scheduler.step()) == (True, 3, math.inf)
    sink.release_inputs()
    settle(scheduler)
    assert (sink.got, source.get_counts().skipped_ticks) == ([0, 1, 2, 100], 97)


def test_only_a_call_past_the_outbox_cap_raises(caplog):
    run(chain(source := Burst(range(MAX_OUTBOX + 10)), sink := Sink(), capacity=4))
    assert sink.got == list(range(MAX_OUTBOX + 4))
    assert source.get_counts().errors == 1
    assert "OutboxFull" in caplog.text


@pytest.mark.parametrize(
    ("policy", "delivered", "overflow"),
    [
        (None, list(range(10)), PutResult.BLOCKED),
        (block(), list(range(10)), PutResult.BLOCKED),
        (BackpressureStrategy.BLOCK, list(range(10)), PutResult.BLOCKED),
        (drop(), [0, 1, 2, 3], PutResult.DROPPED),
        (BackpressureStrategy.DROP, [0, 1, 2, 3], PutResult.DROPPED),
        (latest(), [6, 7, 8, 9], PutResult.REPLACED),
        (coalesce(operator.add), [0, 1, 2, 42], PutResult.COALESCED),
    ],
)
def test_ten_into_a_capacity_of_four(policy, delivered, overflow):
    run(chain(source := Burst(range(10)), sink := Sink(), capacity=4, policy=policy))
    assert sink.got == delivered
    assert source.results == [PutResult.OK] * 4 + [overflow] * 6


@pytest.mark.parametrize(
    ("policy", "pressure"), [(latest(), 9), (coalesce(lambda a, b: Keyed((a[0], a[1] + b[1]))), 45)]
)
def test_one_sensor_never_erases_or_joins_another(policy, pressure):
    readings = [Keyed(("°C", 21)), *(Keyed(("Pa", n)) for n in range(10))]
    run(chain(Burst(readings), sink := Sink(), capacity=1, policy=policy))
    assert sink.got == [("°C", 21), ("Pa", pressure)]


def test_a_merge_that_raises_is_counted_and_logged_and_loses_nothing(caplog):
    graph = chain(Burst([1, "x", 2]), sink := Sink(), capacity=1, policy=coalesce(operator.add))
    run(graph)
    assert (sink.got, graph.edges[0].errors) == ([1, "x", 2], 2)
    assert "edge source:out->sink:in raised TypeError" in caplog.text


def test_keys_past_the_cap_are_dropped_and_counted():
    graph = chain(Burst(Keyed((str(n),)) for n in range(MAX_KEYS + 10)), sink := Sink(), capacity=4, policy=latest())
    run(graph)
    assert (len(sink.got), graph.edges[0].dropped) == (MAX_KEYS + 4, 6)


def test_urgent_messages_use_a_reserve_and_then_the_oldest_goes():
    scheduler = scheduler_for(chain(source := Burst(), sink := Sink(), capacity=1, policy=latest()))
    scheduler.start()
    for n in range(RESERVE + 3):
        source.emit("out", Message(MessageType.DATA, n, urgent=True))
    settle(scheduler)
    assert (sink.got, scheduler.edges[0].dropped) == (list(range(2, RESERVE + 3)), 2)


@pytest.mark.parametrize(("briefly", "delivered"), [(True, list(range(10))), (False, [0, 1, 9])])
def test_a_patient_edge_is_lossy_only_behind_a_stall_however_far_downstream(briefly, delivered):
    graph = Subgraph.from_nodes("g", [source := Burst(), Map(), sink := Sink()])
    graph.connect(("source", "out"), ("map", "in"), 1, latest(), patient=True)
    graph.connect(("map", "out"), ("sink", "in"), 1)
    scheduler = scheduler_for(graph)
    scheduler.start()
    sink.hold_inputs(briefly=briefly)
    for n in range(10):
        source.emit("out", data(n))
    settle(scheduler)
    scheduler.stop()
    assert sink.got == delivered
