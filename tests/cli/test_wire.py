"""`run --wire` prints what each type of sink would send."""

import base64

import pytest
from click.testing import CliRunner
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from support.gateway import json_lines
from tickgate.cli.main import main

AIR = """
gateway.name = "shed"
source.air = { driver = "bme280", every = "10s", sim.values = { temperature = 20 } }
"""


@pytest.fixture
def wire(tmp_path, capfd):
    def run(sinks):
        (tmp_path / "graph.toml").write_text(AIR + sinks)
        flags = ["--simulate", "--fast", "--wire", "--duration", "15s"]
        result = CliRunner().invoke(main, ["run", str(tmp_path / "graph.toml"), *flags])
        assert result.exit_code == 0, result.output
        by_sink = {}
        for line in json_lines(capfd.readouterr().out):
            by_sink.setdefault(line.pop("sink"), []).append(line)
        return by_sink

    return run


def test_each_type_shows_its_own_format(wire):
    shown = wire("""
    sink.broker = { type = "mqtt", url = "mqtt://broker.example", retain = true }
    sink.api = { type = "http", url = "https://api.example/in", gzip = true }
    sink.points = { type = "influxdb", url = "http://nas.example:8086", database = "shed" }
    sink.metrics = { type = "otlp", url = "http://nas.example:4318" }
    sink.home = { type = "homeassistant", url = "mqtt://broker.example" }
    sink.log = { type = "file", path = "log.jsonl" }
    """)
    record = shown["log"][0]["record"]
    assert shown["broker"][0] == {"topic": "tickgate/shed/air", "retain": True, "payload": record}
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    assert shown["api"][0] == {"method": "POST", "url": "https://api.example/in", "headers": headers, "body": [record]}
    assert shown["points"][0]["url"].startswith("http://nas.example:8086/write?db=shed")
    assert "temperature=20" in shown["points"][0]["body"]
    request = ExportMetricsServiceRequest.FromString(base64.b64decode(shown["metrics"][0]["body"]["base64"]))
    assert "temperature" in str(request)
    assert {each["topic"].split("/")[0] for each in shown["home"]} == {"homeassistant", "tickgate-ha"}


def test_it_hides_what_may_be_a_secret_and_reads_none(wire):
    shown = wire("""
    sink.apart = { type = "http", url_file = "absent", token_file = "absent" }
    sink.mixed = { type = "http", url = "http://api.example/bot123:hunter2-{source}/{source}" }
    [sink.hook]
    type = "http"
    url = "https://me:hunter2@api.example/bot123:hunter2/send?p=hunter2&hunter2"
    headers = { X-Api-Key = "hunter2", Accept = "text/plain" }
    """)
    assert "hunter2" not in str(shown)
    assert [shown[sink][0]["url"] for sink in ("hook", "apart")] == ["https://api.example/***/send?p=***&***", "***"]
    assert shown["mixed"][0]["url"] == "http://api.example/***/air"
    assert shown["hook"][0]["headers"]["Accept"] == "text/plain"


def test_it_needs_the_virtual_clock(tmp_path):
    (tmp_path / "graph.toml").write_text(AIR)
    result = CliRunner().invoke(main, ["run", str(tmp_path / "graph.toml"), "--simulate", "--wire"])
    assert (result.exit_code, "--wire needs --simulate --fast" in result.output) == (2, True)
