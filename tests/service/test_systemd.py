"""The gateway's side of systemd's protocols. `make test-system` has the real other side."""

import os
import signal
import socket
import uuid

import pytest

from support.process import GatewayProcess
from support.servers import PATIENCE_S, free_port, wait_until

pytestmark = pytest.mark.cold_start

ABSENT = '[source.rig]\ndriver = "lines"\nport = "/dev/absent"\n'
GREEDY = """
from tickgate.core import Node
from tickgate.nodes.ports import RECORDS_IN, RECORDS_OUT
class Greedy(Node):
    def __init__(self, name):
        super().__init__(name, [RECORDS_IN], [RECORDS_OUT])
    def _handle_message(self, port, msg):
        self.hoard = b"x" * 120_000_000
"""


@pytest.fixture
def manager():
    name = f"@{uuid.uuid4().hex}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(name.replace("@", "\0"))
        listener.settimeout(PATIENCE_S)
        yield {"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "200000"}, lambda: listener.recv(1000).decode().split("\n")


def test_it_is_ready_and_pings_with_no_sensor_or_network_and_is_ready_again_after_a_refused_reload(tmp_path, manager):
    env, hear = manager

    def hear_past_pings():
        return next(lines for lines in iter(hear, None) if not lines[0].startswith(("WATCHDOG", "STATUS")))

    graph = f'{ABSENT}[sink.cloud]\ntype = "mqtt"\nurl = "mqtt://127.0.0.1:{free_port()}"\n'
    with GatewayProcess(tmp_path, graph, env=env) as gateway:
        beside_status = (lines[0] for lines in iter(hear, None) if not lines[0].startswith("STATUS"))
        assert [next(beside_status) for _ in range(3)] == ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]
        gateway.graph_file.write_text("[")
        gateway.send_signal(signal.SIGHUP)
        assert [line.partition("=")[0] for line in hear_past_pings()] == ["RELOADING", "MONOTONIC_USEC"]
        assert hear_past_pings()[0] == "READY=1"
        gateway.send_signal(signal.SIGTERM)
        assert (hear_past_pings(), gateway.wait()) == (["STOPPING=1"], 0)


def test_a_stale_field_reaches_the_status_line_and_the_log(tmp_path, manager):
    env, hear = manager
    graph = '[source.air]\ndriver = "sht3x"\nevery = "500ms"\ntimeout = "30s"\nfields.humidity.max = 1\n'
    with GatewayProcess(tmp_path, graph, "--simulate", env=env) as gateway:
        wait_until(lambda: hear()[0].startswith('STATUS=Problem: source "air": field "humidity" is stale'))
        gateway.wait_for("source.stale")


def test_past_its_memory_budget_it_stops_cleanly_to_be_restarted(tmp_path, manager):
    (tmp_path / "greedy.py").write_text(GREEDY)
    graph = '[gateway]\nmemory = "100MB"\n[source.pi]\ndriver = "system"\n'
    graph += '[node.greedy]\ntype = "python"\nclass = "greedy.py:Greedy"\n'
    with GatewayProcess(tmp_path, graph, env=manager[0]) as gateway:
        assert gateway.wait() == 1
    assert "its budget is 100MB" in gateway.logs("memory.over_budget")[0]["message"]
    assert gateway.logs("gateway.stopped")


@pytest.mark.parametrize("is_the_journal", [True, False])
def test_a_line_has_a_priority_only_on_the_journals_own_stream(tmp_path, is_the_journal):
    with (tmp_path / "log").open("wb") as log:
        facts = os.fstat(log.fileno())
        env = {"JOURNAL_STREAM": f"{facts.st_dev}:{facts.st_ino + (not is_the_journal)}"}
        with GatewayProcess(tmp_path, ABSENT, env=env, stderr=log) as gateway:
            wait_until(lambda: "source.down" in (tmp_path / "log").read_text(), what="a warning")
            assert gateway.stop() == 0
    prefixes = {line.partition("{")[0] for line in (tmp_path / "log").read_text().splitlines()}
    assert prefixes == ({"<6>", "<4>"} if is_the_journal else {""})
