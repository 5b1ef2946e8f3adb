"""From a plan to nodes and edges."""

from functools import partial

from tickgate.buses.machine import Machine
from tickgate.buses.registry import Buses
from tickgate.config.plan import GraphPlan, NodePlan, SinkPlan, SourcePlan, Wire
from tickgate.core import Node, Subgraph
from tickgate.core.policies import Policy, block, coalesce, drop, latest
from tickgate.kit import SerialStreamDriver, UsbStreamDriver
from tickgate.kit.drivers import RecordFeed
from tickgate.kit.uplinks import SourceView
from tickgate.nodes.options import NodeContext
from tickgate.readings import Record, coalesce_records, replace_record
from tickgate.readings.timekeeper import Timekeeper
from tickgate.sources.polled import PolledSource
from tickgate.sources.source import Source, SourceSettings
from tickgate.sources.streaming import StreamingSource
from tickgate.spool.backlog import Backlog
from tickgate.spool.committer import Committer
from tickgate.spool.disk import Disk
from tickgate.spool.shelf import SpoolRules
from tickgate.state.graph_state import after_durable
from tickgate.uplinks.courier import Courier, CourierSettings
from tickgate.uplinks.sink import AFTER_STATE, Sink, SinkSettings

_POLICIES: dict[str, Policy] = {
    "block": block(),
    "drop": drop(),
    "latest": latest(replace_record),
    "coalesce": coalesce(coalesce_records),
}
_CONTROL_CAPACITY = 16
_UNSPOOLED_BYTES = 1_000_000  # A sink with no spool still stores what a checkpoint makes it.


class Assembly:
    def __init__(
        self,
        plan: GraphPlan,
        machine: Machine,
        disk: Disk,
        committer: Committer,
        times: Timekeeper,
        buses: Buses | None,
    ) -> None:
        self._plan, self._machine, self._times = plan, machine, times
        self.buses = buses or Buses(machine)
        self.sources = [self._source(source) for source in plan.sources]
        self._views = {node.name: _view(each, node) for each, node in zip(plan.sources, self.sources, strict=True)}
        self.nodes: list[Node] = [self._node(node) for node in plan.nodes]
        self.sinks = [self._sink(sink, disk, committer) for sink in plan.sinks]
        self.graph = Subgraph.from_nodes(plan.gateway.name, [*self.sources, *self.nodes, *self.sinks])
        for node in plan.nodes:
            for wire in node.wires:
                self._connect(wire, node.name, wire.label if node.options.input_per_entry else "in")
        links = [(edge.source, edge.target) for edge in self.graph.edges]
        durable = {
            node.name for node in after_durable([*self.sources, *self.nodes], links, plan.gateway.checkpoint_every)
        }
        feeds = {source.name for source in plan.sources if isinstance(source.driver, RecordFeed)}
        for sink in plan.sinks:
            for wire in sink.wires:
                unchanged = wire.node in feeds and sink.every_s is None  # Sent twice, it would have the same id.
                self._connect(wire, sink.name, AFTER_STATE if wire.node in durable and not unchanged else "in")
        for node in plan.nodes:
            for target in node.options.commands():
                if target in self.graph.nodes:  # It may be disabled.
                    self.graph.connect((node.name, "ctl"), (target, "ctl"), _CONTROL_CAPACITY, drop())

    def _node(self, plan: NodePlan) -> Node:
        inputs = [wire.label for wire in plan.wires]
        return plan.options.build(NodeContext(plan.name, self._plan.gateway.name, inputs, self._machine.is_isolated))

    def _source(self, plan: SourcePlan) -> Source:
        machine, driver = self._machine, plan.driver
        settings = SourceSettings(
            self._plan.gateway.name,
            plan.name,
            plan.fields,
            plan.every_s,
            plan.timeout_s,
            plan.tags or None,
            machine.marks_records_simulated,
            self._times,
        )
        if plan.replay is not None:
            from tickgate.recordings.source import ReplaySource

            return ReplaySource(settings, machine.clock, plan.replay)
        if isinstance(driver, RecordFeed):
            from tickgate.service.fleets import fleet_source

            return fleet_source(settings, driver, machine)
        if isinstance(driver, SerialStreamDriver | UsbStreamDriver):
            return StreamingSource(settings, machine.clock, self.buses.stream_link(driver, plan.address), driver.decode)
        return PolledSource(settings, machine.clock, self.buses.polled_link(driver, plan.address))

    def _sink(self, plan: SinkPlan, disk: Disk, committer: Committer) -> Sink:
        rules = SpoolRules(plan.spool_bytes or _UNSPOOLED_BYTES, plan.when_full, plan.live_first)
        backlog = Backlog(plan.name, disk, rules, self._times)
        worker, clock = self._machine.worker(f'sink "{plan.name}"'), self._machine.clock
        gateway, fields = self._plan.gateway, self._plan.streams.get(plan.name, {})
        clock_wait_s = gateway.clock_wait if plan.spool_bytes else 0.0
        settings = CourierSettings(gateway.name, plan.name, clock_wait_s, fields, self._views, gateway.commit_every)
        courier = Courier(settings, plan.uplink, backlog, worker, clock)
        for source in self.sources:
            source.health.listeners.append(plan.uplink.notice_sources)
        return Sink(SinkSettings(plan.name, plan.spool_bytes is not None, plan.every_s), courier, committer, clock)

    def _connect(self, wire: Wire, target: str, port: str) -> None:
        select = partial(Record.select, names=wire.fields) if wire.fields else None
        policy = _POLICIES[wire.policy]
        self.graph.connect((wire.node, wire.port), (target, port), wire.capacity, policy, patient=True, select=select)


def _view(plan: SourcePlan, source: Source) -> SourceView:
    return SourceView(plan.driver_name, lambda: source.health.state == "up", plan.every_s)
