from dataclasses import dataclass
from functools import partial

import pytest

from core.graphs import (
    Burst,
    Map,
    Sink,
    Ticker,
    chain,
    data,
    inlet,
    outlet,
    run,
    run_until,
    scheduler_for,
    settle,
)
from tickgate.core import (
    Message,
    MessageType,
    Node,
    OutboxFull,
    WiringError,
)
from tickgate.core.policies import (
    RetryPolicy,
    Routable,
    RoutingPolicy,
    latest,
)


class Valve(Node):
    def __init__(self):
        super().__init__("valve", inputs=[inlet("in", int), inlet("ctl", str)], outputs=[outlet("out", int)])
        self.open = True

    def _handle_message(self, port, msg):
        if port == "ctl" and msg.type == MessageType.CONTROL:
            self.open = msg.payload == "open"
        elif self.open:
            self.emit("out", msg)


def flooded_valve(sink):
    graph = chain(Burst(range(5000)), valve := Valve(), sink, capacity=1000)
    graph.add_node(hand := Burst(name="hand", schema=str))
    graph.connect(("hand", "out"), ("valve", "ctl"), capacity=4)
    scheduler = scheduler_for(graph, max_batch_per_node=8)
    scheduler.start()
    return scheduler, valve, partial(hand.emit, "out", Message(MessageType.CONTROL, "shut"))


def test_control_overtakes_a_flood_of_data():
    scheduler, valve, shut = flooded_valve(sink := Sink(then=lambda n: n == 100 and shut()))
    settle(scheduler)
    assert sink.got == list(range(104))  # To the end of the slice in hand.
    assert valve.get_counts().messages == 5001


def test_control_reaches_a_node_that_backpressure_has_paused():
    scheduler, valve, shut = flooded_valve(sink := Sink())
    sink.hold_inputs()
    settle(scheduler)
    shut()
    settle(scheduler)
    assert (valve.has_outbox(), valve.open) == (True, False)


def test_hooks_run_in_order_and_ticks_follow_the_configured_interval():
    class Diary(Node):
        def on_start(self):
            calls.append("start")

        def _handle_tick(self):
            calls.append(round(self.get_clock().monotonic() * 1000))

        def on_message(self, port, msg):
            calls.append((port, msg.payload))

        def on_stop(self):
            calls.append("stop")

    calls = []
    run(chain(Burst("x"), Diary("diary", [inlet()])), tick_interval_ms=25, shutdown_timeout_s=0.06)
    assert calls == ["start", 0, ("in", "x"), 25, 50, "stop"]


@pytest.mark.parametrize("hook", ["on_start", "on_tick", "on_message", "on_stop"])
def test_a_raise_in_any_hook_is_counted_and_logged_and_the_graph_goes_on(hook, caplog):
    faulty = Node("faulty", [inlet()], tick_period_s=100)
    setattr(faulty, hook, partial(lambda *_: 1 / 0))
    graph = chain(Burst([1]), sink := Sink())
    graph.add_node(faulty)
    graph.connect(("source", "out"), ("faulty", "in"))
    run(graph)
    assert (sink.got, faulty.get_counts().errors) == ([1], 1)
    assert f'node "faulty": {hook} raised ZeroDivisionError' in caplog.text


def test_a_repeated_error_is_logged_once_a_minute(caplog):
    scheduler = scheduler_for(chain(Ticker(1), faulty := Map(lambda _: 1 / 0)))
    scheduler.start()
    run_until(scheduler, 150)
    assert (faulty.get_counts().errors, len(caplog.records)) == (151, 3)


def test_a_raise_goes_to_the_error_port_with_its_payload():
    graph = chain(Burst(["1", "x", "3"]), Map(int), sink := Sink())
    graph.add_node(errors := Sink("errors"))
    graph.connect(("map", "error"), ("errors", "in"))
    run(graph)
    assert sink.got == [1, 3]
    assert [(e["node"], e["error_type"], e["port"], e["payload"]) for e in errors.got] == [
        ("map", "ValueError", "in", "x")
    ]


def test_a_nodes_own_error_message_passes_a_typed_port_and_overtakes_data():
    scheduler = scheduler_for(chain(source := Burst(schema=int), sink := Sink(schema=int)))
    scheduler.start()
    source.emit("out", data(1))
    source.emit("out", Message(MessageType.ERROR, payload={"error": "late"}))
    settle(scheduler)
    assert sink.got == [{"error": "late"}, 1]


@pytest.mark.parametrize(
    ("retry", "failures", "error", "calls", "delivered"),
    [
        (RetryPolicy.NONE, 1, OSError, 1, []),
        (RetryPolicy.SIMPLE, 2, OSError, 3, [7]),
        (RetryPolicy.SIMPLE, 3, OSError, 3, []),
        (RetryPolicy.SIMPLE, 1, OutboxFull, 1, []),
    ],
)
def test_the_retry_policy_hands_a_message_over_again(retry, failures, error, calls, delivered):
    def flaky(payload):
        seen.append(payload)
        if len(seen) <= failures:
            raise error
        return payload

    seen = []
    run(chain(Burst([7]), node := Map(flaky, retry=retry), sink := Sink()))
    assert (len(seen), sink.got, node.get_counts().errors) == (calls, delivered, 1 - len(delivered))


def wrapped(name, *members):
    graph = chain(*members)
    graph.name = name
    graph.expose_input("in", (members[0].name, "in"))
    graph.expose_output("out", (members[-1].name, "out"))
    return graph


def test_subgraphs_nest_through_their_exposed_ports():
    both = wrapped("both", wrapped("double", Map(lambda n: n * 2)), wrapped("spell", Map(str)))
    run(chain(Burst(range(3)), both, sink := Sink()))
    assert sink.got == ["0", "2", "4"]


def test_an_exposed_port_keeps_its_type_and_the_others_stay_hidden():
    graph = chain(Burst(schema=str), wrapped("outer", wrapped("inner", Valve())))
    with pytest.raises(WiringError, match="sends str and takes int"):
        scheduler_for(graph)
    with pytest.raises(WiringError, match='no input "ctl"'):
        graph.connect(("source", "out"), ("outer", "ctl"))


def test_a_routable_payload_gives_its_key_to_the_policy_and_to_an_edge():
    @dataclass(frozen=True, slots=True)
    class Level(Routable):
        tank: str
        litres: int

        def route_key(self):
            return self.tank

    policy = RoutingPolicy(key="other")
    assert (policy.select(Level("east", 1)), policy.select({"tank": "east"})) == ("east", "other")
    run(
        chain(
            Burst([Level("east", 1), Level("west", 2), Level("west", 3)]), sink := Sink(), capacity=1, policy=latest()
        )
    )
    assert sink.got == [Level("east", 1), Level("west", 3)]
