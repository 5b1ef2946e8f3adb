"""Memory and wakeups of serial → MQTT with the spool on, at one line a second, beside tools/bare_script.py.

Exits with 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import rig

MAX_MEMORY_RATIO = 1.2
MAX_WAKEUPS_A_SECOND = 5.0

GRAPH = """
[gateway]
name = "bench"

[source.rig]
driver = "lines"
port = "{link}"
baud = 115200

[sink.cloud]
type = "mqtt"
url = "mqtt://127.0.0.1:{port}"
spool = "256MB"
"""

Command = Callable[[Path, int], Sequence[str | Path]]


class Footprint(NamedTuple):
    resident_mib: float
    wakeups_a_second: float
    threads: int


def gateway(link: Path, port: int) -> Sequence[str | Path]:
    graph = link.with_name("graph.toml")
    graph.write_text(GRAPH.format(link=link, port=port))
    return [sys.executable, "-m", "tickgate", "run", graph, "--state-dir", link.with_name("state")]


def bare_script(link: Path, port: int) -> Sequence[str | Path]:
    return [sys.executable, Path(__file__).with_name("bare_script.py"), link, str(port)]


def measure(command: Command, folder: Path, seconds: int) -> Footprint:
    with (
        rig.broker(folder) as port,
        rig.subscription(port, "tickgate/bench/rig") as payloads,
        rig.serial_device(folder / "tty") as device,
        rig.child(command(folder / "tty", port), folder / "child.log") as pid,
    ):

        def send(number: int) -> None:
            device.write(b"seq=%d,temp=21.5\n" % number)
            device.flush()

        def has_answered() -> bool:
            send(-1)
            return bool(payloads)

        def arrived() -> set[float]:
            return {json.loads(payload)["values"]["seq"] for payload in payloads}

        rig.wait_until(has_answered, "the first reading")
        time.sleep(1)
        before, began = rig.usage(pid), time.monotonic()
        for number in range(seconds):
            send(number)
            time.sleep(1)
        after, elapsed_s = rig.usage(pid), time.monotonic() - began
        rig.wait_until(lambda: arrived() >= set(range(seconds)), "every reading")
    return Footprint(after.resident_mib, (after.wakeups - before.wakeups) / elapsed_s, after.threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="How long each program is measured.")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        bare, ours = (measure(command, Path(folder), seconds) for command in (bare_script, gateway))
    for name, (resident_mib, wakeups, threads) in (("bare script", bare), ("tickgate", ours)):
        print(f"{name}: {resident_mib:.1f} MiB, {wakeups:.1f} wakeups a second, {threads} threads")
    targets = {
        "memory, times the bare script's": (ours.resident_mib / bare.resident_mib, MAX_MEMORY_RATIO),
        "wakeups a second": (ours.wakeups_a_second, MAX_WAKEUPS_A_SECOND),
    }
    for name, (figure, limit) in targets.items():
        print(f"{name}: {figure:.2f} (at most {limit:g}: {'met' if figure <= limit else 'MISSED'})")
    sys.exit(any(figure > limit for figure, limit in targets.values()))


if __name__ == "__main__":
    main()
