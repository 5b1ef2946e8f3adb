import json

import pytest
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from tickgate.core import ManualClock, Message, MessageType, Node, Port, PortDirection, Scheduler, Subgraph
from tickgate.core.policies import drop
from tickgate.observability._meters import MAX_METRICS, MAX_SERIES
from tickgate.observability._tracers import MAX_SPANS
from tickgate.observability.config import ObservabilityConfig, configure_observability
from tickgate.observability.logging import get_logger, with_context
from tickgate.observability.metrics import Sample, get_metrics, time_block
from tickgate.observability.tracing import get_finished_spans, start_span

metrics = get_metrics()


def switch_on(**settings):
    configure_observability(ObservabilityConfig(metrics_enabled=True, tracing_enabled=True, **settings))


class Burst(Node):
    def on_start(self):
        for number in range(10):
            self.emit("out", Message(MessageType.DATA, number))


class Divider(Node):
    def _handle_message(self, port, msg):
        self.get_clock().advance(0.5)
        return 1 / msg.payload


def lossy_graph():
    nodes = [Burst("a", [], [Port("out", PortDirection.OUTPUT)]), Divider("b", [Port("in", PortDirection.INPUT)])]
    graph = Subgraph.from_nodes("lossy", nodes)
    graph.connect(("a", "out"), ("b", "in"), capacity=4, policy=drop())
    scheduler = Scheduler(clock=ManualClock())
    scheduler.register(graph)
    return scheduler


def test_a_sample_rate_of_zero_keeps_logs_and_metrics_but_no_span(capsys):
    switch_on(log_json=False, metrics_namespace="myapp", tracing_provider="inmemory", tracing_sample_rate=-0)
    with with_context(node="demo"), time_block("work"), start_span("work", {"type": MessageType.DATA.value}):
        get_logger().info("demo.start", "Starting", version="-0")
        metrics.counter("done_total").inc()
    assert "event=demo.start" in (line := capsys.readouterr().err)
    assert "node=demo" in line
    assert Sample("myapp_done_total", {}, 1) in metrics.samples()
    assert metrics.value("work_count") == 1
    assert get_finished_spans() == []


def test_instruments_made_early_are_read_back_and_reach_the_sdk():
    counter, reader = metrics.counter("jobs_total", {"b": 2, "a": 1}), InMemoryMetricReader()
    switch_on(metric_readers=[reader])
    counter.inc(2)
    metrics.counter("jobs_total", {"a": "1", "b": "2"}).inc()
    for value in (7, 5, float("nan")):
        metrics.gauge("level").set(value)
        metrics.histogram("size").observe(value)
    assert metrics.value("jobs_total", {"a": 1, "b": 2}) == 3
    assert [metrics.value(name) for name in ("level", "size_count", "size_sum", "absent")] == [5, 2, 12, None]
    for _ in range(2):
        found = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        points = {metric.name.removeprefix("tickgate_"): metric.data.data_points[0] for metric in found}
        assert (points["jobs_total"].value, points["level"].value, points["size"].sum) == (3, 5, 12)


def test_too_many_label_values_share_one_series_and_warn_once(capsys):
    switch_on()
    for number in range(MAX_SERIES + 50):
        metrics.counter("hits", {"id": number}).inc()
    assert len(metrics.samples()) == MAX_SERIES + 1
    assert metrics.value("hits", {"otel.metric.overflow": "true"}) == 50
    assert [json.loads(line)["event"] for line in capsys.readouterr().err.splitlines()] == ["metrics.overflow"]


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda: metrics.counter("a").inc(-1), "cannot fall"),
        (lambda: metrics.counter("a b").inc(), "name is a letter"),
        (lambda: metrics.gauge("edge_depth").set(1), "already a built-in"),
        (lambda: (metrics.counter("a").inc(), metrics.gauge("a").set(1)), "already a counter"),
        (lambda: [metrics.counter(f"a{n}").inc() for n in range(MAX_METRICS + 1)], "at most"),
        (lambda: ObservabilityConfig(log_level="loud"), "log_level is one of"),
        (lambda: ObservabilityConfig(tracing_sample_rate=50), "from 0 to 1"),
    ],
)
def test_misuse_is_refused_with_its_cause(misuse, cause):
    switch_on()
    with pytest.raises(ValueError, match=cause):
        misuse()


def test_a_scheduler_that_is_already_running_is_measured():
    scheduler, edge = lossy_graph(), {"edge": "a:out->b:in"}
    scheduler.start()
    switch_on()
    assert metrics.value("edge_depth", edge) == 4
    scheduler.stop()
    assert metrics.value("edge_depth", edge) == 0


def test_a_finished_run_gives_its_puts_messages_errors_and_busy_time():
    switch_on()
    lossy_graph().run()
    puts = [metrics.value("edge_puts_total", {"edge": "a:out->b:in", "outcome": each}) for each in ("ok", "dropped")]
    assert puts == [4, 6]
    counts = [metrics.value(f"node_{name}_total", {"node": "b"}) for name in ("messages", "errors", "busy_seconds")]
    assert counts == [4, 1, 2.0]


def test_spans_nest_record_a_failure_and_are_bounded():
    switch_on()
    for _ in range(MAX_SPANS):
        with start_span("old"):
            pass
    with pytest.raises(KeyError), start_span("outer"), start_span("inner", {"port": "in"}):
        raise KeyError
    *older, inner, outer = get_finished_spans()
    assert (inner.parent, inner.attributes["port"], inner.status.is_ok) == (outer.context, "in", False)
    assert len(older) == MAX_SPANS - 2
