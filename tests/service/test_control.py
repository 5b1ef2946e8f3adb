"""The commands that talk to a real, running gateway."""

import json
import os
import re
import socket
import stat
from pathlib import Path

import pytest

from support.gateway import tickgate
from support.process import GatewayProcess, numbered
from support.servers import free_port, wait_until
from tickgate.service.control.client import ask


@pytest.fixture
def gateway(tmp_path, rig, source, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    down = f'[sink.cloud]\ntype = "mqtt"\nurl = "mqtt://me:hunter2@127.0.0.1:{free_port()}"\nspool = "1MB"\n'
    graph = f'{source}fields.seq.unit = "mm"\n[sink.screen]\ntype = "stdout"\n{down}'
    with GatewayProcess(tmp_path, graph) as gateway:
        gateway.greet(rig, "rig")
        gateway.wait_for("sink.down")
        gateway.command = lambda *words: cli(*words, "--state-dir", tmp_path / "state")
        yield gateway


@pytest.mark.cold_start
def test_status_tells_of_each_source_edge_and_sink_and_holds_no_secret(gateway, rig):
    rig.feed(b'{"seq": 7, "note": "a\\u001b[2Jb"}\n')
    status = json.loads(gateway.command("status", "--json").stdout)
    source, cloud = status["sources"]["rig"], status["sinks"]["cloud"]
    assert (source["state"], source["values"]["seq"], source["units"], source["errors"]) == ("up", 7, {"seq": "mm"}, 0)
    assert [(e["to"], e["depth"], e["outcomes"]["ok"]) for e in status["edges"]] == [
        (name, 0, source["readings"]) for name in ("screen", "cloud")
    ]
    assert (cloud["state"], cloud["backlog"], cloud["spool_bytes"]) == ("down", source["readings"], 1_000_000)
    assert cloud["spool_hours_left"] > 0
    assert status["sinks"]["screen"]["spool_hours_left"] is None
    kernels_kib = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())[1]
    assert status["memory"]["resident_bytes"] == pytest.approx(1024 * int(kernels_kib), rel=0.05)
    assert status["memory"]["resident_bytes"] < status["memory"]["worst_case_bytes"]
    assert (status["healthy"], status["problems"]) == (False, [f'sink "cloud": {cloud["reason"]}'])
    text = gateway.command("status").stdout
    assert all(part in text for part in ("1 problem", "connection refused", "seq 7 mm", "rig -> cloud", "of 1 MB"))
    assert "\x1b" not in text
    assert "hunter2" not in text + json.dumps(status)


def test_a_paused_source_makes_no_record_until_it_is_resumed(gateway, rig):
    assert gateway.command("pause", "rig").stdout == "Paused: rig\n"
    rig.feed(numbered(range(5)))
    assert "tickgate resume rig" in gateway.command("read", "rig").stderr
    assert 'did you mean "rig"' in gateway.command("resume", "rigg").stderr
    assert gateway.command("resume").exit_code == 0
    rig.feed(numbered([5]))
    assert gateway.stop() == 0
    assert [record["values"]["seq"] for record in gateway.records() if "seq" in record["values"]] == [5]


def test_an_edit_is_taken_up_at_once_and_reload_reports_an_invalid_file(gateway):
    assert "Reloaded: removed cloud." in gateway.command("remove", "cloud").stderr
    gateway.graph_file.write_text(gateway.graph_file.read_text() + "form = 1\n")
    refused = gateway.command("reload")
    assert (refused.exit_code, 'did you mean "from"' in refused.stderr) == (78, True)
    assert list(json.loads(gateway.command("status", "--json").stdout)["sinks"]) == ["screen"]
    assert len(gateway.logs("source.up")) == 1


def test_doctor_asks_the_gateway_that_has_the_port(gateway):
    findings = json.loads(gateway.command("doctor", "--json").stdout)
    levels = {finding["subject"]: finding["level"] for finding in findings}
    assert (levels['source "rig"'], levels['sink "cloud"']) == ("ok", "problem")
    assert list(levels.values()).count("problem") == 1


def test_read_has_the_gateway_poll_out_of_turn(tmp_path):
    graph = '[source.air]\ndriver = "sht3x"\nevery = "1d"\nsim.values.humidity = 40\n'
    with GatewayProcess(tmp_path, graph, "--simulate") as gateway:
        wait_until(gateway.records)
        assert "humidity     40 %" in tickgate("read", "air", "--state-dir", "state", cwd=tmp_path).stdout
        wait_until(lambda: len(gateway.records()) == 2)


def test_the_socket_is_the_users_and_groups_alone_and_survives_nonsense(gateway, tmp_path):
    path = tmp_path / "state" / "control.sock"
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    for nonsense in (b"[1]\n", b'{"command": "explode"}\n', b'{"command": "pause", "sources": 3}\n', b"\xff\n"):
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(os.path.relpath(path))
            link.sendall(nonsense)
            assert b"does not know this request" in link.recv(1000)
    assert ask(path.parent, "status")["sources"]["rig"]["state"] == "up"


def test_with_no_flag_it_finds_the_users_gateway_and_with_none_it_says_so(tmp_path, source):
    env = {"HOME": str(tmp_path)}
    with GatewayProcess(tmp_path, source, state_dir=None) as gateway:
        assert tickgate("status", env=env).returncode == 0
        gateway.kill()
    missing = tickgate("status", env=env)
    assert (missing.returncode, "no gateway is running" in missing.stderr) == (1, True)
