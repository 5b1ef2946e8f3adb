"""CPU a message through source → map → sink: a new message in the map, bursts of 500.

The same graph is measured on meridian-runtime, whose API it shares.
"""

import argparse
import importlib
import subprocess
import time
from pathlib import Path
from typing import Any

from figures import judge, ratios, spread

BURST = 500


def microseconds_a_message(package: str, total: int) -> float:
    core: Any = importlib.import_module(f"{package}.core")
    message, data = core.Message, core.MessageType.DATA
    node: Any = core.Node

    def port(name: str, direction: str) -> Any:
        return core.Port(name, core.PortDirection[direction], spec=core.PortSpec(name, int))

    class Source(node):  # type: ignore[misc]
        sent = 0

        def _handle_tick(self) -> None:
            if self.sent == sink.received < total:  # The peer loses what does not fit, so wait for the last burst.
                for number in range(BURST):
                    self.emit("out", message(data, number))
                self.sent += BURST

    class Map(node):  # type: ignore[misc]
        def _handle_message(self, port: str, msg: Any) -> None:
            self.emit("out", message(data, msg.payload + 1))

    class Sink(node):  # type: ignore[misc]
        received = 0

        def _handle_message(self, port: str, msg: Any) -> None:
            self.received += 1
            if self.received == total:
                scheduler.shutdown()

    sink = Sink("sink", [port("in", "INPUT")], [])
    nodes = [Source("source", [], [port("out", "OUTPUT")]), Map("map", [port("in", "INPUT")], [port("out", "OUTPUT")])]
    graph = core.Subgraph.from_nodes("bench", [*nodes, sink])
    graph.connect(("source", "out"), ("map", "in"), capacity=1024)
    graph.connect(("map", "out"), ("sink", "in"), capacity=1024)
    scheduler = core.Scheduler(core.SchedulerConfig(tick_interval_ms=1, max_batch_per_node=64, shutdown_timeout_s=120))
    scheduler.register(graph)
    began = time.process_time()
    scheduler.run()
    if sink.received != total:
        raise RuntimeError(f"{package} delivered {sink.received} of {total}")
    return (time.process_time() - began) / total * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        print(microseconds_a_message("meridian", 10_000))
        return
    import contenders  # The peer's Python lacks what this imports.

    peer: list[str | Path] = [
        contenders.python_with("meridian", "meridian-runtime==1.2.0"),
        Path(__file__),
        "--as-peer",
    ]
    ours, theirs = [], []
    for _ in range(arguments.rounds):
        ours.append(microseconds_a_message("tickgate", 500_000))
        theirs.append(float(subprocess.run(peer, capture_output=True, text=True, check=True).stdout.split()[-1]))
    print(f"CPU µs a message: {spread(ours)}; meridian-runtime's: {spread(theirs)}")
    judge("The runtime's rate, times meridian-runtime's", ratios(theirs, ours), at_least=40)


if __name__ == "__main__":
    main()
