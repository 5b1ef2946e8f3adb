"""How long a backup of a full spool takes, and whether it holds up the gateway's readings or commits meanwhile."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from tickgate.delivery.store.database import READINGS, Store
from tickgate.service.control.client import ControlError, ask

SPOOL_MB = 200
COMMAND = [sys.executable, "-m", "tickgate"]
GRAPH = """
[gateway]
commit_every = "0.5s"
[source.host]
driver = "system"
every = "0.1s"
[sink.live]
type = "stdout"
[sink.stuck]
type = "http"
url = "http://127.0.0.1:PORT"
"""


def status_of(folder: Path) -> Any:
    while True:
        with suppress(ControlError):
            return ask(folder, "status")
        time.sleep(0.1)


def main(folder: Path) -> None:
    silent = socket.create_server(("127.0.0.1", 0))  # It never answers.
    (folder / "graph.toml").write_text(GRAPH.replace("PORT", str(silent.getsockname()[1])))
    with closing(Store(folder / "state.sqlite")) as store, store.transaction():
        for _ in range(SPOOL_MB * 20):  # Of a sink that is not running, so it is never decoded.
            store.insert(("removed", READINGS), os.urandom(50_000), 500)
    places = ["--state-dir", str(folder)]
    with (folder / "live").open("w") as live:
        run = [*COMMAND, "run", str(folder / "graph.toml"), *places]
        gateway = subprocess.Popen(run, stdout=live, stderr=subprocess.DEVNULL)
    try:
        status_of(folder)
        began, unstored = time.time(), 0
        backup = subprocess.Popen([*COMMAND, "backup", str(folder / "backup.tar.gz"), *places])
        while backup.poll() is None:
            sink = status_of(folder)["sinks"]["stuck"]
            unstored = max(unstored, sink["backlog"] - sink["stored"])
            time.sleep(0.25)
        took_s = time.time() - began
    finally:
        gateway.terminate()
        gateway.wait()
    lines = (folder / "live").read_text().splitlines()
    times = [datetime.fromisoformat(json.loads(line)["time"]).timestamp() for line in lines]
    gap_s = max(later - earlier for earlier, later in pairwise(times) if later > began)
    print(f"{SPOOL_MB} MB in {took_s:.1f} s, exit code {backup.returncode}")
    print(f"Longest gap between readings, due every 0.1 s: {gap_s:.2f} s. Most records not yet stored: {unstored}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
