"""Small nodes and graphs for the runtime's tests."""

import itertools
import math

from tickgate.core import (
    ManualClock,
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


def inlet(name="in", schema=None):
    return Port(name, PortDirection.INPUT, spec=PortSpec(name, schema))


def outlet(name="out", schema=None):
    return Port(name, PortDirection.OUTPUT, spec=PortSpec(name, schema))


def data(payload):
    return Message(MessageType.DATA, payload)


class Keyed(tuple):
    def route_key(self):
        return self[0]


class Burst(Node):
    """Emits all its payloads in its first tick."""

    def __init__(self, payloads=(), name="source", schema=None):
        super().__init__(name, [], [outlet(schema=schema)], tick_period_s=math.inf)
        self.payloads, self.results = payloads, []

    def on_start(self):
        self.request_tick()

    def _handle_tick(self):
        for payload in self.payloads:
            self.results.append(self.emit("out", data(payload)))


class Ticker(Node):
    """Emits the time on each tick."""

    def __init__(self, period_s=None, name="source"):
        super().__init__(name, [], [outlet()], tick_period_s=period_s)

    def _handle_tick(self):
        self.emit("out", data(self.get_clock().monotonic()))


class Map(Node):
    def __init__(self, function=lambda payload: payload, name="map", **options):
        super().__init__(name, [inlet()], [outlet(), outlet("error")], **options)
        self.function = function

    def _handle_message(self, port, msg):
        self.emit("out", data(self.function(msg.payload)))


class Sink(Node):
    def __init__(self, name="sink", schema=None, then=lambda payload: None):
        super().__init__(name, [inlet(schema=schema)])
        self.got, self.then = [], then

    def _handle_message(self, port, msg):
        self.got.append(msg.payload)
        self.then(msg.payload)


def chain(*nodes, **edge):
    graph = Subgraph.from_nodes("chain", nodes)
    for source, target in itertools.pairwise(nodes):
        graph.connect((source.name, "out"), (target.name, "in"), **edge)
    return graph


def scheduler_for(graph, clock=None, **config):
    scheduler = Scheduler(SchedulerConfig(**config), clock or ManualClock())
    scheduler.register(graph)
    return scheduler


def run(graph, **config):
    scheduler = scheduler_for(graph, **config)
    scheduler.run()
    return scheduler


def settle(scheduler):
    """Step until nothing is due, and return when something is."""
    while (due := scheduler.step()) <= scheduler.clock.monotonic():
        pass
    return due


def run_until(scheduler, end):
    while (due := settle(scheduler)) <= end:
        scheduler.clock.advance(due - scheduler.clock.monotonic())
    scheduler.clock.advance(end - scheduler.clock.monotonic())
