"""A hub of 20,000 gateways with two sinks. One is down, and its 8 MB spool fills.

It runs on the virtual clock, where the disk's work is done in line. So the CPU time between two sends to the healthy
sink is how long that sink was held up.
"""

import asyncio
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from bench_outage import Server, own
from figures import judge
from tickgate.config.graph import parse_graph
from tickgate.devices.buses.network.sim import SimulatedFeeds
from tickgate.net.mqtt.subscription import Delivery
from tickgate.observability.config import ObservabilityConfig, configure_observability
from tickgate.readings import Record
from tickgate.service.gateway import Gateway
from tickgate.sim.setting import play

GATEWAYS, ROUNDS, WINDOW = 20_000, 30, 1000
START_S = 1_767_225_600
GRAPH = """
[source.fleet]
driver = "mqtt"
url = "mqtt://127.0.0.1:1"
[sink.down]
type = "stdout"
spool = "8MB"
[sink.healthy]
type = "stdout"
"""


class Broker:
    def __init__(self) -> None:
        self.unacknowledged = 0
        self.on_message: Callable[[Delivery], None] | None = None

    async def open(
        self, on_message: Callable[[Delivery], None], on_lost: Callable[[str], None], former_filters: Sequence[str]
    ) -> None:
        self.on_message = on_message

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        self.unacknowledged -= len(list(packet_ids))

    def listen(self, wanted: bool) -> None:
        """Its window is too small to fill the hub's inbox."""

    async def close(self) -> None:
        self.on_message = None

    async def publish(self, record: Record) -> None:
        while self.on_message is None or self.unacknowledged >= WINDOW:
            await asyncio.sleep(0.01)
        self.unacknowledged += 1
        self.on_message(Delivery("tickgate/shed/air", record.to_json().encode(), False, 1))


def main(rounds: int) -> None:
    broker, chance = Broker(), random.Random(0)
    runs = [chance.randbytes(6).hex() for _ in range(GATEWAYS)]
    longest_s, taken_at = 0.0, 0.0

    def take(record: Record) -> None:
        nonlocal longest_s, taken_at
        now = time.process_time()
        longest_s, taken_at = max(longest_s, now - (taken_at or now)), now

    async def script(gateway: Gateway) -> None:
        backlog, fullest = gateway.topology.sinks[0].backlog, 0
        for turn in range(rounds):
            for number, run in enumerate(runs):
                time_ns = round((START_S + 60 * (turn + number / GATEWAYS)) * 1e6) * 1000
                values = {name: round(chance.gauss(20, 5), 2) for name in ("temperature", "humidity", "battery")}
                await broker.publish(Record(f"shed-{number}", "air", f"{run}-{turn}", time_ns, dict(values)))
                fullest = max(fullest, backlog.stored_bytes()) if number % WINDOW == 0 else fullest
        print(
            f"{rounds * GATEWAYS:,} records in {time.process_time():.0f} CPU seconds: {backlog.merged:,} merged away, "
            f"{backlog.dropped:,} dropped; the spool held at most {fullest:,} B"
        )

    configure_observability(ObservabilityConfig("ERROR"))
    plan = parse_graph(GRAPH)
    sinks = [replace(plan.sinks[0], uplink=Server(is_up=False)), replace(plan.sinks[1], uplink=Server(take))]
    stand_in = patch.object(SimulatedFeeds, "feed", return_value=broker)
    with stand_in, tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        play(replace(plan, sinks=sinks), Path(folder), script)
    judge("The healthy sink's longest wait, in CPU seconds", [longest_s], at_most=1)
    judge("Peak MiB", [own("status", "VmHWM") / 1024], at_most=round(plan.worst_case_bytes / 2**20))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else ROUNDS)
