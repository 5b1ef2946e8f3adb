"""What the process writes to stdout and stderr, and what it does when nobody reads them."""

import contextlib
import json
import os
import shlex
import signal
import subprocess

import pytest

from support.mosquitto import Mosquitto
from support.process import GatewayProcess, numbered
from support.servers import require_program, wait_until

pytestmark = pytest.mark.cold_start


def test_logs_are_json_in_a_pipe(tmp_path, source):
    with GatewayProcess(tmp_path, source, "--duration", "100ms", stderr=subprocess.PIPE) as gateway:
        entries = [json.loads(line) for line in gateway.process.communicate()[1].splitlines()]
    assert (entries[0]["event"], entries[-1]["event"]) == ("gateway.started", "gateway.stopped")
    assert all({"timestamp", "level"} <= entry.keys() for entry in entries)


def test_logs_are_key_value_pairs_on_a_terminal(tmp_path, source):
    screen, terminal = os.openpty()
    shown = b""
    with GatewayProcess(tmp_path, source, "--duration", "100ms", stderr=terminal) as gateway:
        os.close(terminal)
        with contextlib.suppress(OSError):  # A pty's end of file.
            while data := os.read(screen, 4096):
                shown += data
        os.close(screen)
        assert gateway.wait() == 0
    entries = [dict(pair.split("=", 1) for pair in shlex.split(line)) for line in shown.decode().splitlines()]
    assert (entries[0]["event"], entries[-1]["event"]) == ("gateway.started", "gateway.stopped")
    assert all(list(entry)[:3] == ["timestamp", "level", "event"] for entry in entries)


def test_no_password_is_logged_whether_right_wrong_or_in_a_broken_file(tmp_path, rig, source):
    users = tmp_path / "users"
    program = require_program("mosquitto_passwd", "mosquitto")
    subprocess.run([program, "-c", "-b", users, "pi", "right-s3cret"], check=True)
    (tmp_path / "password").write_text("right-s3cret\n")
    with Mosquitto(tmp_path / "broker", f"allow_anonymous false\npassword_file {users}") as broker:
        sinks = {
            "filed": f'url = "{broker.url}"\nusername = "pi"\npassword_file = "{tmp_path}/password"',
            "env": f'url = "{broker.url}"\nusername = "pi"\npassword_env = "PASSWORD"',
            "inline": f'url = "mqtt://pi:inline-s3cret@127.0.0.1:{broker.port}"',
        }
        graph = source + "".join(f'[sink.{name}]\ntype = "mqtt"\n{keys}\n' for name, keys in sinks.items())
        with GatewayProcess(tmp_path, graph, env={"PASSWORD": "wrong-s3cret"}) as gateway:
            gateway.greet(rig, "rig")
            gateway.wait_for("sink.up", sink="filed")
            for name in ("env", "inline"):
                assert "refused the login" in gateway.wait_for("sink.down", sink=name)["message"]
            mistakes = [
                graph.replace("mqtt://pi:", "mqt:/pi:"),
                graph + 'password = "key-s3cret"\n',
                graph + "password = bare-s3cret\n",
                graph.replace('url = "mqtt://pi:', 'uri = "mqtt://pi:'),
            ]
            for count, mistake in enumerate(mistakes, 1):
                gateway.graph_file.write_text(mistake)
                gateway.send_signal(signal.SIGHUP)
                gateway.wait_for("gateway.reload_refused", count)
            assert gateway.stop() == 0
    assert "s3cret" not in gateway.stderr()


def test_it_ends_quietly_when_head_has_had_enough(tmp_path, rig, source):
    with GatewayProcess(tmp_path, source, stdout=subprocess.PIPE) as gateway:
        head = subprocess.Popen(["head", "-n", "2"], stdin=gateway.process.stdout, stdout=subprocess.PIPE)
        gateway.process.stdout.close()
        wait_until(lambda: rig.write(numbered([1])) or gateway.process.poll() is not None, what="the exit")
        assert gateway.wait() == 0
    assert [json.loads(line)["values"] for line in head.communicate()[0].splitlines()] == [{"seq": 1}] * 2
    assert gateway.logs()[-1]["event"] == "gateway.stopped"
    assert not gateway.logs(level="error")


def test_a_closed_stdout_does_not_stop_another_sink(tmp_path, rig, source, broker, subscriber):
    graph = source + f'[sink.screen]\ntype = "stdout"\n[sink.cloud]\ntype = "mqtt"\nurl = "{broker.url}"\n'
    with GatewayProcess(tmp_path, graph, stdout=subprocess.PIPE) as gateway:
        gateway.process.stdout.close()
        gateway.greet(rig, "rig")
        gateway.wait_for("sink.down", sink="screen")
        rig.feed(numbered([7]))
        wait_until(lambda: {"seq": 7} in [record["values"] for record in subscriber.records()], what="the reading")
        assert gateway.stop() == 0


def test_a_closed_stderr_does_not_stop_collecting(tmp_path, rig, source):
    with GatewayProcess(tmp_path, source, stderr=subprocess.PIPE) as gateway:
        gateway.process.stderr.close()
        wait_until(lambda: rig.write(numbered([7])) or gateway.records(), what="a record")
        assert gateway.stop() == 0
