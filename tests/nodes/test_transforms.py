"""The transforms as Python classes, on a clock that the test moves."""

import json
from dataclasses import replace
from functools import reduce

import pytest

from support.records import record
from tickgate.core import Message, MessageType, Node, Scheduler, Subgraph
from tickgate.core.clock import ManualClock
from tickgate.nodes.alarm import Alarm
from tickgate.nodes.deadband import Band, Deadband
from tickgate.nodes.derive import Derive, Formula
from tickgate.nodes.filter import Filter
from tickgate.nodes.ports import ANY_IN, ANY_OUT
from tickgate.nodes.rate import Rate
from tickgate.nodes.throttle import Throttle
from tickgate.readings import coalesce_records
from tickgate.readings.expressions import Expression, ExpressionError


class Bench(Node):
    def __init__(self, node, saved_by=None, start_s=0):
        super().__init__("bench", [ANY_IN])
        self.node, self.got, self.clock = node, [], ManualClock(start_s * 10**9)
        self.feeder, self.last_s = Node("feeder", [], [ANY_OUT]), -1
        graph = Subgraph.from_nodes("test", [self.feeder, node, self])
        graph.connect(("feeder", "out"), (node.name, "in"))
        graph.connect((node.name, "out"), ("bench", "in"))
        self.scheduler = Scheduler(clock=self.clock)
        self.scheduler.register(graph)
        self.scheduler.start()
        if saved_by:
            node.restore_state(json.loads(json.dumps(saved_by.node.save_state())))

    def _handle_message(self, port, msg):
        self.got.append(msg)

    def send(self, payload, then_s=1):
        self.feeder.emit("out", Message(MessageType.DATA, payload, {"trace_id": "t"}))
        self.scheduler.step()
        self.clock.advance(then_s)
        self.scheduler.step()
        assert self.node.is_balanced()
        assert all(msg.get_trace_id() == "t" for msg in self.got)
        return self

    def read(self, then_s=1, **values):
        self.last_s = max(self.clock.time_ns() / 1e9, self.last_s + 1e-6)  # As a source stamps them.
        return self.send(record(self.last_s, **values), then_s)

    def series(self, *values, kind="gauge"):
        for value in values:
            self.read(x=value, kinds={} if kind == "gauge" else {"x": kind})
        return self

    def merged(self, *values):
        now = self.clock.time_ns() / 1e9
        self.clock.advance(len(values) - 1)
        return self.send(reduce(coalesce_records, [record(now + at, x=value) for at, value in enumerate(values)]))

    @property
    def values(self):
        return [msg.payload.values for msg in self.got]

    @property
    def only(self):
        return [value for values in self.values for value in values.values()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("round(dew_point(x, 50), 1)", 9.3),
        ("x * 2\n + 1", 41.0),
        ("'hot' if 10 < x <= 20 and true else 'cold'", "hot"),
        ("bit(x, 2) + bit(x, 3) + clamp(x, 0, 5)", 6.0),
    ],
)
def test_an_expression_gives_its_value(text, expected):
    assert Expression(text)({"x": 20.0}) == expected


@pytest.mark.parametrize(
    "text",
    ["", "x +", "(x + 1).real", "x[0]", "open('f')", "x ^ 2", "1,5", "sqrt()", "1e999", "1+" * 400 + "1", "(" * 900],
)
def test_an_unfit_expression_is_refused_when_it_is_made(text):
    with pytest.raises(ExpressionError):
        Expression(text)


@pytest.mark.parametrize("text", ["9**9**9", "'a' * 999", "'%9d' % 1", "1/0", "(-8)**0.5", "1e99*1e99", "log(0)", "y"])
def test_an_expression_with_no_finite_value_fails(text):
    with pytest.raises(ExpressionError):
        Expression(text)({})


def test_derive_chains_results_and_keeps_a_replaced_fields_kind():
    bench = Bench(Derive("d", {"x": "x * 2", "big": "x > 3", "y": Formula("x", kind="angle")}))
    (msg,) = bench.series(2.0, kind="counter").got
    assert msg.payload.values == {"x": 4, "big": True, "y": 4}
    assert (msg.payload.stream, msg.payload.kinds) == ("d", {"x": "counter", "big": "state", "y": "angle"})


def test_a_failed_calibration_is_left_out_with_all_that_depends_on_it():
    bench = Bench(Derive("d", {"x": "1 / x", "z": "x + y"})).read(x=0.0, y=1.0)
    assert (bench.values, bench.node.failed) == ([{"y": 1}], {"x": 1})


def test_derive_joins_partial_frames_of_one_source_while_they_are_recent():
    bench = Bench(Derive("d", {"x": "x + 1", "z": "x * y"}, keep=False))
    bench.read(x=1.0).read(y=7.0, source="other").read(60, y=3.0).read(y=4.0)
    assert bench.values == [{"x": 2}, {"z": 6}]


def test_a_replaced_field_loses_its_statistics_and_the_others_keep_theirs():
    merged = coalesce_records(record(0, x=1.0, y=1.0), record(1, x=3.0, y=1.0))
    (msg,) = Bench(Derive("d", {"x": "x * 10"})).send(merged).got
    assert (msg.payload.values, list(msg.payload.stats)) == ({"x": 20, "y": 1}, ["y"])


def test_filter_takes_an_expression_or_a_function():
    bench = Bench(Filter("f", "1 / x > 0")).read(y=5.0).series(1.0, -1.0, 0.0, 2.0).read(y=6.0)
    assert (bench.only, bench.node.books.filtered, bench.node.books.dropped) == ([1, 2, 6], 2, 1)
    assert [msg.payload for msg in Bench(Filter("f", str.isupper)).send("a").send("B").got] == ["B"]


@pytest.mark.parametrize(
    ("options", "kind", "given", "passed"),
    [
        ({"absolute": 0.1}, "gauge", [20.1, 20.15, 20.2, 20.25], [20.1, 20.2]),
        ({"percent": 10}, "gauge", [0, 0, -100, -109, -111], [0, -100, -111]),
        ({"absolute": 5}, "angle", [359, 1, 5], [359, 5]),
        ({"absolute": 5}, "state", [1, 1, 2], [1, 2]),
        ({"absolute": 5}, "event", [True, True], [True, True]),
        ({"absolute": 9, "fields": {"x": Band(1)}}, "gauge", [0, 0.5, 1], [0, 1]),
        ({"absolute": 9, "heartbeat_s": 2}, "gauge", [0, 1, 2, 3, 4], [0, 2, 4]),
    ],
)
def test_deadband_passes_what_has_moved(options, kind, given, passed):
    assert Bench(Deadband("d", **options)).series(*given, kind=kind).only == passed


def test_deadband_judges_each_field_alone_and_resumes_after_a_restart():
    first = Bench(Deadband("d", 1)).read(x=0.0, y=0.0)
    assert Bench(Deadband("d", 1), first, start_s=9).read(x=0.5, y=2.0).values == [{"y": 2}]


@pytest.mark.parametrize(
    ("options", "given", "rates"),
    [
        ({"per_s": 60}, [5, 6, 8], [60, 120]),
        ({}, [1000, 1001, 0, 1003, 0, 0, 1006], [1, 1, 1]),
        ({}, [0, 1000, 1001], [1]),
        ({}, [1000, 1001, 0, 2, 4, 6], [1, 2]),
        ({"wrap": 65536}, [65530, 65534, 2, 6], [4, 4, 4]),
        ({"wrap": 65536}, [65530, 65531, 0, 65533], [1, 1]),
        ({"wrap": 65536}, [65528, 65532, 0, 4], [4, 4]),
        ({"wrap": 65536}, [40000, 40001, 1, 2, 3, 4], [1, 1]),
        ({"wrap": 65536}, [62000, 62001, 1, 2, 3, 4], [1, 1]),
        ({"wrap": 2**32}, [4_100_000_000, 4_100_000_010, 0, 10, 20, 30], [10, 10]),
        ({"wrap": 65536}, [63000, 5, 6, 7, 8], [1]),
        ({"wrap": 65536}, [63000, 64000, 65000, 464], [1000, 1000, 1000]),
        ({"wrap": 65536}, [65000, 65400, 65400, 264], [400, 0, 400]),
        ({"max_rate": 10}, [1, 2, 2**31, 4], [1, 1]),
        ({"min_span_s": 2}, [1, 2, 5, 6, 7], [2, 1]),
    ],
)
def test_rate_follows_a_counter_without_spikes(options, given, rates):
    assert Bench(Rate("r", **options)).series(*given, kind="counter").only == rates


@pytest.mark.parametrize("step_s", [-3600, -2.5, -0.9, 3600])
def test_a_step_of_the_wall_clock_does_not_change_a_rate(step_s):
    bench = Bench(Rate("r", ["x"]), start_s=10**6).series(1, 2)
    bench.clock.step_wall_clock(step_s)
    assert bench.series(3, 4, 5, 6, 7).only == pytest.approx([1] * 6)


def test_a_rate_spans_a_restart_only_if_the_time_is_certain():
    first = Bench(Rate("r", ["x"])).series(10)
    assert Bench(Rate("r", ["x"]), first, start_s=10).series(30).only == [2]
    assert Bench(Rate("r", ["x"]), first, start_s=1).send(replace(record(1, x=9e3), time_uncertain=True)).only == []


def test_an_alarm_waits_for_its_hold_and_clears_past_its_hysteresis():
    bench = Bench(Alarm("frost", "x", below=2, hysteresis=1, hold_s=2)).series(1, 1, 2, 1, 1, 1, 2.9, 1, 3)
    assert [(m.payload.time_ns // 10**9, m.payload.values) for m in bench.got] == [
        (5, {"frost": True}),
        (8, {"frost": False}),
    ]
    assert all(msg.urgent and msg.payload.is_event for msg in bench.got)


def test_a_raised_alarm_is_not_raised_again_after_a_restart():
    first = Bench(Alarm("hot", "x", above=5)).series(9)
    assert Bench(Alarm("hot", "x", above=5), first).series(9, 1).only == [False]


def test_a_spike_inside_a_merge_raises_only_an_alarm_with_no_hold():
    assert Bench(Alarm("a", "x", above=5)).merged(0, 9, 0).only == [True, False]
    assert Bench(Alarm("a", "x", above=5, judge="value")).merged(0, 9, 0).only == []
    held = Bench(Alarm("a", "x", above=5, hold_s=2)).series(9).merged(99, 0, 99)
    assert held.only == []
    assert held.merged(6, 7).only == [True]


def test_overlapping_windows_raise_an_alarm_once_for_one_spike():
    first = coalesce_records(record(0, x=9.0), record(1, x=0.0))
    bench = Bench(Alarm("a", "x", above=5)).send(first).send(coalesce_records(first, record(2, x=0.0)))
    assert bench.only == [True, False]


@pytest.mark.parametrize(("excess", "passed"), [("coalesce", [0, 1.5, 3.5]), ("latest", [0, 2, 4]), ("drop", [0, 3])])
def test_throttle_sends_what_it_holds_on_time_and_at_a_stop(excess, passed):
    bench = Bench(Throttle("t", 3, excess)).series(0, 1, 2, 3, 4)
    assert bench.only == passed[:2]
    bench.scheduler.stop()
    assert (bench.only, bench.node.held(), bench.node.is_balanced()) == (passed, 0, True)


def test_throttle_holds_back_neither_events_nor_other_sources():
    bench = Bench(Throttle("t", 60)).series(1, 2).series(True, kind="event").read(x=3, source="other")
    assert bench.only == [1, True, 3]
