"""Our encoder's requests are decoded by opentelemetry-proto."""

from dataclasses import replace

import pytest
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

from support.mosquitto import connected
from support.process import GatewayProcess, Pty, numbered
from support.records import record
from support.servers import wait_until
from support.web import WebServer
from tickgate.kit.uplinks import Accepted, Rejected
from tickgate.readings import Field, Stats
from tickgate.uplinks.otlp.units import to_ucum
from tickgate.uplinks.otlp.uplink import Otlp

GRAPH = '[source.rig]\ndriver = "lines"\nport = "rig"\n[sink.otel]\ntype = "otlp"\nurl = "{}"\n'


def metrics_in(body):
    request = service.ExportMetricsServiceRequest.FromString(body)
    return {m.name: m for each in request.resource_metrics for scope in each.scope_metrics for m in scope.metrics}


def labels(point):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in point.attributes}


def encode(*records, **declared):
    return Otlp("http://127.0.0.1")._post_of(records, {("air", None): declared}).body


def test_each_kind_of_field_becomes_its_kind_of_metric():
    sent = record(1.5, kinds={"energy": "counter", "mode": "state"}, temperature=-3.25, energy=7, mode="éco", on=True)
    sent = replace(sent, tags={"room": "loft", "source": "mains"}, time_uncertain=True)
    metrics = metrics_in(encode(sent, temperature=Field(unit="°C"), energy=Field("counter", "Wh", min=0)))
    (point,) = metrics["temperature"].gauge.data_points
    assert (metrics["temperature"].unit, point.as_double, point.time_unix_nano) == ("Cel", -3.25, 1_500_000_000)
    assert labels(point) == {"gateway": "shed", "source": "air", "room": "loft"} | {
        "tag.source": "mains",
        "time_uncertain": True,
    }
    total = metrics["energy"].sum
    assert (total.is_monotonic, total.aggregation_temporality) == (True, AGGREGATION_TEMPORALITY_CUMULATIVE)
    assert total.data_points[0].as_double == 7
    assert labels(metrics["mode"].gauge.data_points[0])["state"] == "éco"
    assert metrics["on"].gauge.data_points[0].as_double == 1


def test_a_summary_keeps_its_terms_and_its_start():
    stats = Stats.of(-2.0)
    stats.absorb(Stats.of(5.0))
    metrics = metrics_in(encode(replace(record(60, level=1.5), start_ns=10**9, stats={"level": stats})))
    points = {name: metric.gauge.data_points[0] for name, metric in metrics.items()}
    terms = {"level": 1.5, "level.count": 2, "level.sum": 3, "level.min": -2, "level.max": 5, "level.last": 5}
    assert {name: points[name].as_double for name in terms} == terms
    assert {point.start_time_unix_nano for point in points.values()} == {10**9}


@pytest.mark.parametrize(
    ("unit", "code"), [("µg/m³", "ug/m3"), ("kWh", "kW.h"), ("%", "%"), ("MB", "MBy"), ("big {cups}", "{big__cups_}")]
)
def test_units_are_ucum(unit, code):
    assert to_ucum(unit) == code


@pytest.mark.parametrize("path", ["", "/", "/v1/metrics"])
def test_the_path_is_added_once_and_a_time_that_cannot_be_encoded_is_rejected(path):
    with WebServer(lambda _: 200) as server, connected(server.url + path, uplink_type=Otlp) as link:
        assert link.send([record(1, level=1)]) == Accepted()
        assert isinstance(link.send([record(-1, level=1)]), Rejected)
    assert [request.path for request in server.requests] == ["/v1/metrics"]


def test_spooled_readings_keep_their_own_times_and_a_partial_success_is_logged_but_not_resent(tmp_path, cli):
    partial = service.ExportMetricsServiceResponse(partial_success={"rejected_data_points": 2, "error_message": "old"})
    with WebServer(lambda _: 503) as server, Pty(tmp_path / "rig") as pty:
        with GatewayProcess(tmp_path, GRAPH.format(server.url)) as gateway:
            gateway.greet(pty, "rig")
            before, after = pty.feed(numbered(range(300)))
            assert gateway.stop() == 0
        server.requests.clear()
        server.answer = lambda _: (200, partial.SerializeToString(), {"Content-Type": "application/x-protobuf"})

        def points():
            found = [metrics_in(request.body).get("seq") for request in server.requests.copy()]
            return [point for metric in found if metric for point in metric.gauge.data_points]

        with GatewayProcess(tmp_path, GRAPH.format(server.url)) as gateway:
            wait_until(lambda: len(points()) >= 300)
            assert (
                "refused 2 points, which are not sent again: old" in gateway.wait_for("sink.points_refused")["message"]
            )
            assert "It said: old" in cli("status", "--json", "--state-dir", tmp_path / "state").stdout
            assert gateway.stop() == 0
    assert [point.as_double for point in points()] == list(range(300))
    assert all(before - 0.01 <= point.time_unix_nano / 1e9 <= after + 0.01 for point in points())
