import json
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from support.process import GatewayProcess, Pty
from support.records import record
from support.servers import fetch, free_port, require_program, running, wait_until
from tickgate.config.catalogue import DRIVERS, load_driver
from tickgate.kit.options import OptionError
from tickgate.kit.uplinks import SourceView, UplinkContext
from tickgate.net.http.server import MAX_CONNECTIONS
from tickgate.net.prometheus_text import expose
from tickgate.readings import Field
from tickgate.uplinks.prometheus.current import CurrentValues
from tickgate.uplinks.prometheus.uplink import Prometheus
from tickgate_drivers.gpio.driver import Level

GRAPH = """
[gateway]
name = "shed"
[source.rig]
driver = "lines"
port = "rig"
tags = {{ room = 'a "loft"\\' }}
fields.temperature.unit = "°C"
[sink.scrape]
type = "prometheus"
listen = "127.0.0.1:{}"
token_env = "TOKEN"
"""
LOGIN = {"Authorization": "Bearer hunter2"}
# Dashboards depend on how a field and its unit are spelt, so these keep their names against promtool's advice.
ABBREVIATED = [
    "conductivity_us_per_cm",
    "wind_avg_km_h_km_per_hour",
    "wind_max_km_h_km_per_hour",
    "wind_avg_m_s_meters_per_second",
    "wind_max_m_s_meters_per_second",
]


def current(max_series=5000, **context):
    return CurrentValues(UplinkContext(gateway="shed", sink="scrape", run_blocking=None, **context), max_series, None)


def page(values, now=0):
    return b"".join(expose(values.families(now))).decode()


@pytest.fixture
def served(tmp_path):
    port = free_port()
    with Pty(tmp_path / "rig") as pty, GatewayProcess(tmp_path, GRAPH.format(port), env={"TOKEN": "hunter2"}) as run:
        run.greet(pty, "rig", b"temperature=21.5\n")
        run.wait_for("sink.up")
        yield port, pty


def test_promtool_accepts_every_field_of_the_catalogue_and_awkward_text():
    fields = {(name, None): getattr(load_driver(name), "fields", {}) for name in DRIVERS.names()}
    fields = {origin: declared for origin, declared in fields.items() if isinstance(declared, dict)}
    values = current(fields=fields)
    for (source, _), declared in fields.items():
        kinds = {name: field.kind for name, field in declared.items()}
        values.add(replace(record(1, source), values=dict.fromkeys(declared, 1), kinds=kinds), 0, 1)
    odd = {"x y": 1, "x_y": 2, "9": 3, "note": 'x"} 1\nfake{a="\\', "é": 4, "pulse_count": 5}
    values.add(replace(record(1, 'r"ig'), values=odd, tags={"job": "x", "1 a": "\n"}), 0, 1)
    text = page(values)
    assert len(text.splitlines()) > 300
    assert "\nfake" not in text
    promtool = require_program("promtool", "prometheus")
    checked = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True, text=True, check=False)
    advice = {f"tickgate_{name} metric names should not contain abbreviated units" for name in ABBREVIATED}
    assert set((checked.stdout + checked.stderr).splitlines()) == advice
    assert checked.returncode == 3  # Advice on style alone. A page that Prometheus cannot read gives 1.


def test_a_value_goes_after_three_missed_intervals_and_an_older_one_never_replaces_it():
    values = current(sources={"air": SourceView(driver="bme280", is_up=lambda: True, every_s=100)})
    values.add(record(10, level=2), 0, 10)
    values.add(record(5, level=1), 0, 10)
    assert 'tickgate_level{gateway="shed",source="air"} 2' in page(values, 299)
    assert "tickgate_level" not in page(values, 301)


@pytest.mark.parametrize(("wrong_s", "is_marked"), [(4 * 10**9, False), (4 * 10**9, True), (5, True)])
def test_a_wrong_date_neither_hides_a_value_nor_outlasts_the_next(wrong_s, is_marked):
    values = current()
    values.add(record(10, level=1), 10, 10)
    values.add(replace(record(wrong_s, level=2), time_uncertain=is_marked), 11, 11)
    assert 'source="air"} 2' in page(values, 11)
    values.add(record(12, level=3), 12, 12)
    assert 'source="air"} 3' in page(values, 12)


def test_series_are_capped_and_ever_changing_text_is_no_label():
    values = current(max_series=2)
    for second in range(30):
        values.add(record(second, clock=f"12:{second}", kept=1, extra=1), second, second)
    text = page(values, 30)
    assert ("clock" in text, "kept" in text, "extra" in text) == (False, True, False)
    assert "tickgate_values_over_limit_total 30" in text


def test_a_real_prometheus_scrapes_a_value_and_loses_it_when_the_sensor_dies(served, tmp_path):
    (port, pty), web = served, f"127.0.0.1:{free_port()}"
    job = {"job_name": "shed", "bearer_token": "hunter2", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    (tmp_path / "p.yml").write_text(json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}))
    flags = [f"--config.file={tmp_path}/p.yml", f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address={web}"]

    def query(text):
        return json.loads(fetch(f"http://{web}/api/v1/query?{urlencode({'query': text})}")[1])["data"]["result"]

    with running([require_program("prometheus"), *flags], tmp_path / "log", f"http://{web}/-/ready"):
        (found,) = wait_until(lambda: pty.write(b"temperature=21.5\n") or query("tickgate_temperature_celsius"), 60)
        assert found["value"][1] == "21.5"
        assert {"gateway": "shed", "source": "rig", "room": 'a "loft"\\'}.items() <= found["metric"].items()
        pty.unplug()
        wait_until(lambda: query("tickgate_sensor_up == 0"))
        assert query("tickgate_temperature_celsius") == []


def test_the_server_checks_token_host_method_and_size_and_idle_clients_lock_nobody_out(served):
    port, _ = served
    url = f"http://127.0.0.1:{port}/metrics"
    with ExitStack() as idlers:
        for _ in range(MAX_CONNECTIONS + 5):
            idlers.enter_context(socket.create_connection(("127.0.0.1", port)))
        assert fetch(url, **LOGIN)[0] == 200
    assert fetch(url)[0] == fetch(url, Authorization="Bearer hunter")[0] == 401
    assert fetch(url, Host="other.example", **LOGIN)[0] == 421
    assert fetch(url, "POST", **LOGIN)[0] == 405
    assert fetch(url + "/more", **LOGIN)[0] == 404
    assert fetch(url, Padding="x" * 20_000, **LOGIN)[0] == 431


def test_listening_beyond_loopback_takes_a_token_or_an_opt_out():
    with pytest.raises(OptionError, match="allow_anonymous"):
        Prometheus(listen="0.0.0.0:9464")
    assert Prometheus(listen="0.0.0.0:9464", allow_anonymous=True).endpoint.port == 9464


@pytest.mark.parametrize(("declared", "stays"), [(Level.fields, False), ({"active": Field("event")}, True)])
def test_a_pins_level_goes_when_its_source_is_down_and_another_event_of_that_name_stays(declared, stays):
    is_up = [True]
    sources = {"air": SourceView(driver="gpio", is_up=lambda: is_up[0])}
    values = current(sources=sources, fields={("air", None): declared})
    values.add(replace(record(10), values={"active": True}, kinds={"active": "event"}), 0, 10)
    assert "\ntickgate_active{" in page(values, 9999)
    is_up[0] = False
    assert ("\ntickgate_active{" in page(values, 9999)) == stays
