"""Small graphs around one router, merge or breaker, on a manual clock."""

import math

from tickgate.core import ManualClock, Message, MessageType, Node, Port, PortDirection, Scheduler, Subgraph


class Feed(Node):
    def __init__(self, name):
        super().__init__(name, [], [Port("out", PortDirection.OUTPUT)])

    def send(self, *payloads, urgent=False):
        for payload in payloads:
            self.emit("out", Message(MessageType.DATA, payload, urgent=urgent))


class Reader(Node):
    def __init__(self, name):
        super().__init__(name, [Port("in", PortDirection.INPUT)], [Port("out", PortDirection.OUTPUT)])
        self.got, self.down, self.failing = [], False, False

    def is_down(self):
        return self.down

    def _handle_message(self, port, msg):
        self.got.append(msg.payload)
        if self.failing:
            raise RuntimeError("the test broke it")
        self.emit("out", msg)


class Rig:
    """A link is "node:port>node:port". A name that is not among `nodes` becomes a Reader if fed, or else a Feed."""

    def __init__(self, nodes, *links, **edge):
        ends = [[end.partition(":")[::2] for end in link.split(">")] for link in links]
        self.nodes = {name: Feed(name) for (name, _), _ in ends} | {name: Reader(name) for _, (name, _) in ends}
        self.nodes |= {node.name: node for node in nodes}
        graph = Subgraph.from_nodes("rig", self.nodes.values())
        for (source, output), (target, port) in ends:
            graph.connect((source, output or "out"), (target, port or "in"), **edge)
        self.scheduler = Scheduler(clock=ManualClock())
        self.scheduler.register(graph)
        self.scheduler.start()

    def __getitem__(self, name):
        return self.nodes[name]

    def send(self, name, *payloads, urgent=False):
        self[name].send(*payloads, urgent=urgent)
        self.wait(0)

    def wait(self, seconds):
        clock, due = self.scheduler.clock, -math.inf
        end = clock.monotonic() + seconds
        while due <= end:
            clock.advance(max(0, due - clock.monotonic()))
            due = self.scheduler.step()
        clock.advance(end - clock.monotonic())
