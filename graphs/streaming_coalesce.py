"""A fast sensor, a small edge, and no reading lost: sensor -> agg -> sink.

The sensor hands over its samples in blocks of 20 ms, as a chip with a FIFO does. A block that is larger than the edge
into the sink is merged there, and count, sum, min and max stay exact. Logs go to stderr, and the totals to stdout.
"""

import argparse
import json
import math
import signal
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from random import Random

from tickgate.core import (
    Message,
    MessageType,
    Node,
    Port,
    PortDirection,
    PortSpec,
    Scheduler,
    SchedulerConfig,
    Subgraph,
)
from tickgate.core.policies import coalesce
from tickgate.observability.config import ObservabilityConfig, configure_observability
from tickgate.observability.logging import get_logger, with_context

BLOCK_S = 0.02
MAX_BURST = 4096  # Well within a node's outbox.
CATCH_UP_S = 0.25  # A machine too slow for the rate ends this late, having emitted less.
SEED = 1234

log = get_logger()


@dataclass(frozen=True, slots=True)
class SensorReading:
    ts: float
    value: float


@dataclass(frozen=True, slots=True)
class WindowAgg:
    count: int
    sum: float
    min_v: float
    max_v: float

    @property
    def avg(self) -> float:
        return self.sum / self.count if self.count else 0.0


def merge_window(a: WindowAgg, b: WindowAgg) -> WindowAgg:
    return WindowAgg(a.count + b.count, a.sum + b.sum, min(a.min_v, b.min_v), max(a.max_v, b.max_v))


def takes(payload: type) -> list[Port]:
    return [Port("in", PortDirection.INPUT, spec=PortSpec("in", payload))]


def gives(payload: type) -> list[Port]:
    return [Port("out", PortDirection.OUTPUT, spec=PortSpec("out", payload))]


class SensorNode(Node):
    """Samples by the clock, so the rate does not depend on how often, or how punctually, it is ticked."""

    def __init__(
        self, rate_hz: float = 200.0, duration_s: float = math.inf, on_end: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__("sensor", outputs=gives(SensorReading))
        self.emitted = 0
        self._rate_hz, self._duration_s, self._on_end = rate_hz, duration_s, on_end
        self._random = Random(SEED)

    def on_start(self) -> None:
        self._began, self._began_ts = self.get_clock().monotonic(), time.time()

    def _handle_tick(self) -> None:
        elapsed_s = self.get_clock().monotonic() - self._began
        is_over = elapsed_s >= self._duration_s
        sampled_s = self._duration_s if is_over else elapsed_s // BLOCK_S * BLOCK_S
        owed = round(sampled_s * self._rate_hz) - self.emitted
        for _ in range(min(owed, MAX_BURST)):
            reading = SensorReading(self._began_ts + self.emitted / self._rate_hz, self._random.random())
            self.emit("out", Message(MessageType.DATA, reading))
            self.emitted += 1
        if is_over and (owed <= MAX_BURST or elapsed_s > self._duration_s + CATCH_UP_S):
            self._on_end()
        elif owed > MAX_BURST:
            self.request_tick()
        else:
            self.request_tick(self._began + self._duration_s)


class WindowAggNode(Node):
    """Its input port lets in nothing but a SensorReading."""

    def __init__(self) -> None:
        super().__init__("agg", takes(SensorReading), gives(WindowAgg))

    def _handle_message(self, port: str, msg: Message) -> None:
        value = msg.payload.value
        self.emit("out", Message(MessageType.DATA, WindowAgg(1, value, value, value)))


class SinkNode(Node):
    def __init__(self, keep: int = 10, quiet: bool = False) -> None:
        super().__init__("sink", takes(WindowAgg), tick_period_s=1.0)
        self.delivered = 0
        self._recent: deque[WindowAgg] = deque(maxlen=keep)
        self._quiet = quiet

    def _handle_message(self, port: str, msg: Message) -> None:
        item: WindowAgg = msg.payload
        self.delivered += item.count
        self._recent.append(item)
        if not self._quiet:
            log.info("sink.item", count=item.count, **describe(item))

    def _handle_tick(self) -> None:
        if self._recent:
            whole = reduce(merge_window, self._recent)
            log.info("sink.summary", window_size=len(self._recent), total_count=whole.count, **describe(whole))
            log.debug("sink.queue", depth=self.get_input_load())


def describe(item: WindowAgg) -> dict[str, float]:
    return {"avg": round(item.avg, 4), "min": round(item.min_v, 4), "max": round(item.max_v, 4)}


def within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return value

    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add, count = parser.add_argument, within(int, 1, 1_000_000)
    add("--rate-hz", type=within(float, 0.001, 1_000_000), default=300.0, help="Readings a second.")
    add("--tick-ms", type=within(float, 0.1, 60_000), default=10, help="How often the sensor is asked for them.")
    add("--max-batch", type=count, default=16, help="The most messages that a node handles in one turn.")
    add("--timeout-s", type=within(float, 0, 1_000_000), default=5.0, help="How long it runs.")
    add("--cap-sensor-to-agg", type=count, default=256, help="The capacity of the first edge, which blocks.")
    add("--cap-agg-to-sink", type=count, default=16, help="The capacity of the second edge, which merges.")
    add("--keep", type=count, default=10, help="How many of the newest items a summary covers.")
    add("--quiet", action="store_true", help="Log the summaries, but not each item.")
    add("--human", action="store_true", help="Log key=value pairs in place of JSON.")
    add("--debug", action="store_true", help="Log queue depths too.")
    return parser.parse_args()


def main() -> None:
    flags = parse_arguments()
    configure_observability(ObservabilityConfig("DEBUG" if flags.debug else "INFO", log_json=not flags.human))
    scheduler = Scheduler(
        SchedulerConfig(
            tick_interval_ms=flags.tick_ms,
            fairness_ratio=(4, 2, 1),
            max_batch_per_node=flags.max_batch,
            idle_sleep_ms=1,
            shutdown_timeout_s=None,  # The sensor ends the run.
        )
    )
    sensor, sink = SensorNode(flags.rate_hz, flags.timeout_s, scheduler.shutdown), SinkNode(flags.keep, flags.quiet)
    graph = Subgraph.from_nodes("streaming_coalesce", [sensor, WindowAggNode(), sink])
    graph.connect(("sensor", "out"), ("agg", "in"), capacity=flags.cap_sensor_to_agg)
    graph.connect(("agg", "out"), ("sink", "in"), capacity=flags.cap_agg_to_sink, policy=coalesce(merge_window))
    scheduler.register(graph)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: scheduler.shutdown())

    with with_context(graph=graph.name):
        log.info("graph.started", nodes=",".join(node.name for node in scheduler.nodes), rate_hz=flags.rate_hz)
        scheduler.run()
        log.info("graph.stopped")
    merges = sum(edge.coalesced for edge in scheduler.edges)
    print(json.dumps({"emitted": sensor.emitted, "delivered": sink.delivered, "merges": merges}))


if __name__ == "__main__":
    main()
