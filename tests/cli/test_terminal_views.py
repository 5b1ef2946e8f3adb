import json
import re
import signal
import subprocess
from itertools import islice

from support.gateway import json_lines, tickgate
from support.process import CHECKOUT_COMMAND, GatewayProcess
from support.servers import fetch, free_port, wait_until
from support.terminal import on_terminal

AIR = '[source.air]\ndriver = "sht3x"\nevery = "200ms"\ntimeout = "30s"\nsim.values.temperature = 21.5\n'


def test_watch_fits_a_large_graph_on_80_by_24_with_what_is_wrong_in_sight(tmp_path):
    keys = 'driver = "sdm630"\nevery = "1s"\ntimeout = "30s"\n'  # So that a busy machine makes no second problem.
    graph = "".join(f'[source.s{n}]\nhost = "h{n}"\n{keys}' for n in range(40))
    with GatewayProcess(tmp_path, graph, "--simulate", "--fault", "unplug s37") as gateway:
        gateway.wait_for("source.down")
        with on_terminal("watch", "--every", "200ms", "--state-dir", tmp_path / "state") as terminal:
            rows = map(re.compile, (r"s37 +down", r"stdout +up", r"and \d+ more"))
            screen = terminal.wait_for("1 problem", "voltage_l1", "RECENT FAULTS", "s0 -> stdout", *rows)
            assert screen.startswith(
                json.loads(tickgate("status", "--json", "--state-dir", tmp_path / "state").stdout)["gateway"]
            )
            gateway.stop()
            terminal.wait_for("no gateway is running")
            terminal.process.send_signal(signal.SIGINT)
            assert terminal.wait() == 0
            assert terminal.output.endswith(b"\x1b[?25h\x1b[?1049l")


def test_piped_watch_prints_plain_lines(tmp_path):
    with GatewayProcess(tmp_path, AIR, "--simulate") as gateway:
        gateway.wait_for("source.up")
        arguments = ["watch", "--every", "100ms", "--state-dir", tmp_path / "state"]
        ended = tickgate(*arguments, "--duration", "100ms")
        with subprocess.Popen([*CHECKOUT_COMMAND, *arguments], stdout=subprocess.PIPE, text=True) as watch:
            lines = list(islice((line for line in watch.stdout if "source air" in line), 2))
            watch.kill()
    assert (ended.returncode, "source air" in ended.stdout, "\x1b" in ended.stdout) == (0, True, False)
    assert len(re.findall(r"(?m)^\S+Z source air: up, .* temperature 21.5 °C", "".join(lines))) == 2


def test_the_demo_on_a_terminal_is_live_and_has_a_page_and_a_status(tmp_path):
    port, env = free_port(), {"XDG_RUNTIME_DIR": str(tmp_path), "HOME": str(tmp_path)}
    with on_terminal("demo", "--listen", port, env=env) as terminal:
        screen = terminal.wait_for(f"http://127.0.0.1:{port}/", "Four simulated sensors", "moisture")
        assert '"gateway"' not in screen
        assert fetch(f"http://127.0.0.1:{port}/")[0] == 200
        assert tickgate("status", env=env).stdout.startswith("greenhouse")
        days = ["history", "air.temperature", "--since", "7d", "--every", "1d", "--json"]
        wait_until(lambda: terminal.text() and len(tickgate(*days, env=env).stdout.splitlines()) >= 7, what="a week")
        terminal.process.send_signal(signal.SIGINT)
        terminal.wait_for("The books balance.")


def test_the_demos_first_minute_tells_the_story_and_loses_nothing():
    result = tickgate("demo", "--fast", "--duration", "1m")
    logs = json_lines(result.stderr)
    events = [(entry["event"], entry.get("source") or entry.get("sink")) for entry in logs]
    story = iter(events)
    assert all(
        step in story
        for step in [("source.down", "soil"), ("source.up", "soil"), ("sink.down", "cloud"), ("sink.up", "cloud")]
    )
    last = [entry["message"] for entry in logs if entry["event"] == "demo.story"][-1]
    assert re.fullmatch(r"\d\d records waited, and have been delivered: 0 lost, 0 merged.", last)
    assert sum(r["source"] == "air" and "stream" not in r for r in json_lines(result.stdout)) == 30


def test_long_commands_show_progress_on_a_terminal_and_not_elsewhere(graph_file):
    run = ["run", graph_file(AIR), "--simulate", "--fast", "--duration"]
    with on_terminal(*run, "30d", stdout=subprocess.DEVNULL) as terminal:
        terminal.wait_for("of 30 days (0%)")
    with on_terminal("scan", "--simulate", "--i2c") as terminal:
        assert terminal.wait() == 0
        for text in (b"at 9600 baud\r", b"\x1b[K/dev/i2c-1 0x76\r", b"bme280"):
            assert text in terminal.output
    assert "\r" not in tickgate("scan", "--simulate", "--i2c").stderr
