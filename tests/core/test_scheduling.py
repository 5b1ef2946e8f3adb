import gc
import itertools
import math
import threading
import tracemalloc
from functools import partial

import pytest

from core.graphs import (
    Burst,
    Keyed,
    Map,
    Sink,
    Ticker,
    chain,
    data,
    inlet,
    run,
    run_until,
    scheduler_for,
    settle,
)
from tickgate.core import (
    Clock,
    ManualClock,
    Message,
    MessageType,
    Node,
    Scheduler,
    Subgraph,
)
from tickgate.core.policies import (
    drop,
    latest,
)


def test_busy_nodes_take_turns_in_slices_of_64():
    order, graph = [], Subgraph("g")
    for name in "abc":
        pair = chain(Burst([name] * 640), Sink(then=order.append))
        pair.name = name
        graph.add_node(pair)
    run(graph)
    assert order == [name for name in "abc" for _ in range(64)] * 10


def test_bands_share_a_round_by_weight_with_control_first():
    scheduler = scheduler_for(chain(source := Burst(), sink := Sink()), max_batch_per_node=1)
    scheduler.start()
    for kind in [MessageType.DATA, MessageType.ERROR, MessageType.CONTROL] * 8:
        source.emit("out", Message(kind, kind[0]))
    settle(scheduler)
    assert "".join(sink.got).startswith("CCCCEED" * 2 + "EED" * 2)


def test_a_due_tick_waits_for_one_slice_of_a_flood_at_most():
    clock, ticks = ManualClock(), []
    watcher = Node("watcher", tick_period_s=0.1)
    watcher.on_tick = lambda: ticks.append(clock.monotonic())
    graph = chain(Burst(range(1024)), Sink(then=lambda _: clock.advance(0.001)))
    graph.add_node(watcher)
    run(graph, clock=clock)
    assert all(-1e-5 < ticks[n] - n / 10 < 0.065 for n in range(11))


def test_a_300_hz_source_keeps_its_rate_although_its_work_takes_time():
    clock = ManualClock()
    scheduler = scheduler_for(chain(Ticker(1 / 300), sink := Sink(then=lambda _: clock.advance(0.002))), clock)
    scheduler.start()
    run_until(scheduler, 9.999)
    assert sink.got == pytest.approx([n / 300 for n in range(3000)], abs=1e-5)


def test_an_idle_scheduler_wakes_only_for_ticks():
    class Counting(ManualClock):
        def sleep_until(self, deadline, wakeups):
            sleeps.append(deadline)
            super().sleep_until(deadline, wakeups)

    sleeps = []
    sink = Sink(then=lambda now: now >= 180 and scheduler.shutdown())
    scheduler = scheduler_for(chain(Ticker(60), Map(), sink), Counting(), shutdown_timeout_s=None, idle_sleep_ms=1)
    scheduler.run()
    assert sleeps == [60, 120, 180]


def test_work_from_outside_a_step_wakes_the_host_once():
    wakeups = []
    scheduler = scheduler_for(chain(source := Burst(), sink := Sink()))
    scheduler.start(lambda: wakeups.append(1))
    assert (settle(scheduler), wakeups) == (math.inf, [])
    source.emit("out", data(1))
    source.emit("out", data(2))
    assert (settle(scheduler), wakeups, sink.got) == (math.inf, [1], [1, 2])


def test_the_timeout_counts_from_the_last_message_moved():
    source = Ticker(1)
    sink = Sink(then=lambda now: now >= 30 and source.set_tick_period(math.inf))
    assert run(chain(source, sink), shutdown_timeout_s=2).clock.monotonic() == 32


def test_a_slow_start_is_not_idle_time():
    clock, source = ManualClock(), Burst([1])
    source.on_start = lambda: (clock.advance(10), source.request_tick(11))
    run(chain(source, sink := Sink()), clock=clock, shutdown_timeout_s=2)
    assert sink.got == [1]


def test_shutdown_from_another_thread_ends_an_endless_sleep():
    class Watched(Clock):
        def sleep_until(self, deadline, wakeups):
            sleeps.append(deadline)
            asleep.set()
            super().sleep_until(deadline, wakeups)

    sleeps, asleep = [], threading.Event()
    scheduler = scheduler_for(chain(Burst([1]), Sink()), Watched(), shutdown_timeout_s=None)
    thread = threading.Thread(target=scheduler.run, daemon=True)
    thread.start()
    assert asleep.wait(60)
    scheduler.shutdown()
    thread.join(60)
    assert (thread.is_alive(), scheduler.is_running(), sleeps) == (False, False, [math.inf])


def test_shutdown_stops_sources_then_drains_and_delivers_what_on_stop_emits():
    source = Burst(range(500))
    source.on_start = partial(source.set_tick_period, 0)
    source.on_stop = lambda: source.emit("out", data("last"))
    sink = Sink(then=lambda _: scheduler.shutdown())
    sink.on_stop = lambda: sink.got.append("stopped")
    scheduler = scheduler_for(chain(source, Map(), sink, capacity=8))
    scheduler.run()
    assert scheduler.step() == math.inf
    assert sink.got == [*range(500), "last", "stopped"]


def test_draining_ends_at_its_deadline_and_reports_what_is_left(caplog):
    sink = Sink(then=lambda _: scheduler.clock.advance(1))
    sink.on_stop = lambda: sink.got.append("stopped")
    scheduler = scheduler_for(chain(source := Burst(), sink), drain_timeout_s=3)
    scheduler.start()
    for n in range(10):
        source.emit("out", data(n))
    scheduler.stop()
    assert sink.got == [0, 1, 2, "stopped"]
    assert "7 messages still on edges" in caplog.text


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, SystemExit])
def test_an_interruption_inside_a_handler_still_drains(interruption):
    def interrupt(payload):
        if payload == 3:
            raise interruption

    with pytest.raises(interruption):
        run(chain(Burst(range(20)), sink := Sink(then=interrupt), capacity=4))
    assert (sink.got, sink.get_counts().messages) == (list(range(20)), 20)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_feedback_edge_does_not_stop_a_sink_before_what_feeds_it(order):
    nodes = first, second, sink = Map(name="first"), Map(name="second"), Sink()
    first.on_stop = lambda: first.emit("out", data("flushed"))
    graph = Subgraph.from_nodes("g", [*(nodes[n] for n in order), Burst()])
    for source, target in ("source", "first"), ("first", "second"), ("second", "sink"):
        graph.connect((source, "out"), (target, "in"))
    graph.connect(("second", "error"), ("first", "in"), policy=drop())
    run(graph)
    assert (sink.got, second.get_depth()) == (["flushed"], 2)


def test_a_node_reused_in_a_new_graph_does_not_wait_for_an_old_edge():
    source = Burst(range(5))
    old = scheduler_for(chain(source, Sink(), capacity=1), drain_timeout_s=0)
    old.start()
    for n in range(3):
        source.emit("out", data(n))
    old.stop()
    run(chain(source, sink := Sink()))
    assert sink.got == list(range(5))


def test_running_a_scheduler_with_no_nodes_says_so(caplog):
    Scheduler().run()
    assert "register and run on the same Scheduler" in caplog.text


def test_a_negative_period_is_refused_where_it_is_written():
    with pytest.raises(ValueError, match="a tick period"):
        Ticker(-1)


def test_memory_does_not_grow_with_uptime(monkeypatch):
    class Churn(Ticker):
        def _handle_tick(self):
            now = self.get_clock().monotonic()
            self.set_tick_period(1e9 - now)  # Leaves a stale deadline behind.
            self.request_tick(now + 1)
            for n in range(3):
                self.emit("out", data(Keyed((f"{now}/{n % 2}",))))
            raise type("Fresh", (Exception,), {})

    def memory_at(end):
        run_until(scheduler, end)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    monkeypatch.setattr("tickgate.core._runner._log.disabled", True)  # pytest keeps log records.
    sink = Node("sink", [inlet()])
    scheduler = scheduler_for(chain(Churn(), Map(), sink, capacity=1, policy=latest()))
    scheduler.start()
    tracemalloc.start()
    try:
        early, late = memory_at(300), memory_at(3300)
    finally:
        tracemalloc.stop()
    assert sink.get_counts().messages >= 6000
    assert late - early < 20_000  # One pointer a tick would be 24,000.
