"""The programs that the benchmarks compare. Each has an installation of its own in the user's cache, so that none
imports what only the tests need."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import rig

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tickgate-bench"
TOOLS = Path(__file__).parent

Command = Sequence[str | Path]


class Contender(NamedTuple):
    name: str
    command: Callable[[Path, int], Command]
    """From a folder that holds the serial port `tty`, and the broker's port."""

    flood_lines: int = 30_000


@cache
def our_python() -> Path:
    """It has the checkout as a user gets it."""
    return python_with("tickgate", TOOLS.parent, always=True)


def python_with(name: str, *packages: str | Path, always: bool = False) -> Path:
    python, done = CACHE / name / "bin" / "python", CACHE / name / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", CACHE / name], check=True)
    if always or not done.exists():
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--quiet", *packages], check=True)
        done.touch()
    return python


def tickgate(folder: Path, graph: str, *options: str) -> Command:
    (folder / "graph.toml").write_text(graph)
    return [our_python().with_name("tickgate"), "run", folder / "graph.toml", "--state-dir", folder / "state", *options]


def lines_source(name: str, port: Path) -> str:
    return f'[source.{name}]\ndriver = "lines"\nport = "{port}"\n'


def mqtt_sink(port: int, *, batch: bool = False) -> str:
    return f'[sink.cloud]\ntype = "mqtt"\nurl = "mqtt://127.0.0.1:{port}"\nbatch = {str(batch).lower()}\n'


def _ours(name: str, flood_lines: int, *options: str, batch: bool = False) -> Contender:
    def command(folder: Path, port: int) -> Command:
        graph = '[gateway]\nname = "bench"\n' + lines_source("rig", folder / "tty") + mqtt_sink(port, batch=batch)
        return tickgate(folder, graph, *options)

    return Contender(name, command, flood_lines)


def _bare_script(*options: str) -> Callable[[Path, int], Command]:
    return lambda folder, port: [our_python(), TOOLS / "bare_script.py", folder / "tty", str(port), *options]


def _mqtt_io(folder: Path, port: int) -> Command:
    """It polls, at best every 10 ms, and publishes raw chunks at QoS 0."""
    stream = {"name": "rig", "module": "serial", "device": str(folder / "tty"), "baud": 115200, "read_interval": 0.01}
    settings = {
        "mqtt": {"host": "127.0.0.1", "port": port, "topic_prefix": "bench"},
        "stream_modules": [stream],
        "reporting": {"enabled": False},
        "options": {"install_requirements": False},
    }
    (folder / "settings.yml").write_text(json.dumps(settings))
    return [python_with("mqtt-io", "mqtt-io==2.7.0", "pyserial"), "-m", "mqtt_io", folder / "settings.yml"]


def _node_red(folder: Path, port: int) -> Command:
    """With no editor, and nothing that would call home."""
    home = CACHE / "node-red"
    if not (home / "node_modules/.bin/node-red").exists():
        packages = ["node-red@4.1", "node-red-node-serialport"]
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefix", home, *packages], check=True)
    parse = "msg.payload = Object.fromEntries(msg.payload.split(',').map(p => p.split('=')).map(([k, v]) => [k, +v]));"
    line = {"serialport": str(folder / "tty"), "serialbaud": "115200", "newline": "\\n", "out": "char", "bin": "false"}
    steps: list[dict[str, object]] = [
        {"type": "serial in", "serial": "port"},
        {"type": "function", "outputs": 1, "func": f"{parse} msg.payload.time = Date.now(); return msg;"},
        {"type": "mqtt out", "broker": "broker", "topic": "bench/rig", "qos": "1"},
    ]
    flow = [
        {"id": "tab", "type": "tab"},
        {"id": "port", "type": "serial-port", **line},
        {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": str(port)},
        *(
            {"id": f"step{at}", "z": "tab", "x": 0, "y": 0, "wires": [[f"step{at + 1}"]], **s}
            for at, s in enumerate(steps)
        ),
    ]
    settings = {
        "uiHost": "127.0.0.1",
        "uiPort": rig.free_port(),
        "httpAdminRoot": False,
        "flowFile": "flows.json",
        "credentialSecret": False,
        "telemetry": {"enabled": False, "updateNotification": False},
        "externalModules": {"autoInstall": False},
    }
    (folder / "flows.json").write_text(json.dumps(flow))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)};")
    return ["node", home / "node_modules/node-red/red.js", "--userDir", folder, "--settings", folder / "settings.js"]


OURS, OURS_BATCHED = _ours("tickgate", 60_000), _ours("tickgate, batched", 400_000, batch=True)
OURS_WITH_PAGE = _ours("tickgate, page on", 0, "--listen", str(PAGE_PORT := rig.free_port()))
BARE, BARE_BATCHED = (
    Contender("bare script", _bare_script()),
    Contender("bare, batched", _bare_script("batch"), 400_000),
)
MQTT_IO, NODE_RED = Contender("mqtt-io 2.7", _mqtt_io), Contender("Node-RED 4.1", _node_red)


def peers() -> list[Contender]:
    if shutil.which("npm") is None:
        print("Node-RED is left out, since npm is not installed.")
        return [MQTT_IO]
    return [MQTT_IO, NODE_RED]
