"""From a plan to nodes and edges. After a reload, what has not changed is the same object as before."""

from dataclasses import dataclass, field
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
from tickgate.service.changes import Changes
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
_MAX_SLACK_S = 0.05
_UNSPOOLED_BYTES = 1_000_000  # A sink with no spool still stores what a checkpoint makes it.


@dataclass
class Ground:
    """What outlasts a reload."""

    machine: Machine
    disk: Disk
    committer: Committer
    times: Timekeeper
    buses: Buses
    backlogs: dict[str, Backlog] = field(default_factory=dict)
    views: dict[str, SourceView] = field(default_factory=dict)


class Assembly:
    def __init__(self, plan: GraphPlan, ground: Ground, old: "Assembly | None" = None) -> None:
        self.plan, self._ground = plan, ground
        self.changes = Changes(old.plan if old else None, plan)
        before = {part.name: part for part in old.graph.all_nodes()} if old else {}
        self._kept = {name: before[name] for name in self.changes.kept}
        self.nodes = [self._node(node) for node in plan.nodes]  # First, since a user's node may raise.
        self.idle_buses = ground.buses.split_off(each.address for each in plan.sources if each.name in self._kept)
        self.sources = [self._source(source, before.get(source.name)) for source in plan.sources]
        ground.views.clear()
        ground.views |= {node.name: _view(each, node) for each, node in zip(plan.sources, self.sources, strict=True)}
        self.sinks = [self._sink(sink) for sink in plan.sinks]
        listeners = [sink.courier.uplink.notice_sources for sink in self.sinks]
        for source in self.sources:
            source.health.listeners = listeners
        self.graph: Subgraph = Subgraph.from_nodes(plan.gateway.name, [*self.sources, *self.nodes, *self.sinks])
        self.wires: dict[object, int] = {}  # What makes each edge what it is, and its place among the graph's.
        self._wire_up()
        if old:
            for what, place in self.wires.items():
                if what in old.wires:
                    self.graph.edges[place] = old.graph.edges[old.wires[what]]
        self._give_slack()

    def _give_slack(self) -> None:
        """A stream need not hurry if it has no events, and all who take it send in batches."""
        waits_s: dict[Node, float] = {source: _MAX_SLACK_S for source in self.sources if not source.screen.has_events}
        for edge in self.graph.edges:
            if edge.source in waits_s:
                gather_s = edge.target.courier.uplink.gather_s if isinstance(edge.target, Sink) else 0.0
                waits_s[edge.source] = min(waits_s[edge.source], gather_s / 2)
        for source in self.sources:
            if type(source) is StreamingSource:
                source.slack_s = 0.0 if source.settings.every_s else waits_s.get(source, 0.0)

    def _wire_up(self) -> None:
        plan = self.plan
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
                    self._note_edge(None)

    def _node(self, plan: NodePlan) -> Node:
        inputs = [wire.label for wire in plan.wires]
        context = NodeContext(plan.name, self.plan.gateway.name, inputs, self._ground.machine.is_isolated)
        return self._kept[plan.name] if plan.name in self._kept else plan.options.build(context)

    def _source(self, plan: SourcePlan, before: Node | None) -> Source:
        settings = SourceSettings(
            self.plan.gateway.name,
            plan.name,
            plan.fields,
            plan.every_s,
            plan.timeout_s,
            plan.tags or None,
            self._ground.machine.marks_records_simulated,
            self._ground.times,
        )
        if isinstance(source := self._kept.get(plan.name), Source):
            if plan.name in self.changes.retuned:
                source.retune(settings)
            return source
        source = self._new_source(plan, settings)
        source.is_paused = isinstance(before, Source) and before.is_paused
        return source

    def _new_source(self, plan: SourcePlan, settings: SourceSettings) -> Source:
        machine, buses, driver = self._ground.machine, self._ground.buses, plan.driver
        if plan.replay is not None:
            from tickgate.recordings.source import ReplaySource

            return ReplaySource(settings, machine.clock, plan.replay)
        if isinstance(driver, RecordFeed):
            from tickgate.service.fleets import fleet_source

            return fleet_source(settings, driver, machine)
        if isinstance(driver, SerialStreamDriver | UsbStreamDriver):
            return StreamingSource(settings, machine.clock, buses.stream_link(driver, plan.address), driver.decode)
        return PolledSource(settings, machine.clock, buses.polled_link(driver, plan.address))

    def _sink(self, plan: SinkPlan) -> Sink:
        ground, gateway, fields = self._ground, self.plan.gateway, self.plan.streams.get(plan.name, {})
        if isinstance(sink := self._kept.get(plan.name), Sink):
            sink.courier.expect(fields)
            return sink
        rules = SpoolRules(plan.spool_bytes or _UNSPOOLED_BYTES, plan.when_full, plan.live_first)
        if plan.name not in ground.backlogs:
            ground.backlogs[plan.name] = Backlog(plan.name, ground.disk, rules, ground.times)
            ground.backlogs[plan.name].resume()
        backlog = ground.backlogs[plan.name]
        backlog.rules, backlog.max_bytes = rules, rules.max_bytes
        worker, clock = ground.machine.worker(f'sink "{plan.name}"'), ground.machine.clock
        clock_wait_s = gateway.clock_wait if plan.spool_bytes else 0.0
        settings = CourierSettings(gateway.name, plan.name, clock_wait_s, fields, ground.views, gateway.commit_every)
        courier = Courier(settings, plan.uplink, backlog, worker, clock)
        spools = plan.spool_bytes is not None
        return Sink(SinkSettings(plan.name, spools, plan.every_s), courier, ground.committer, clock)

    def _connect(self, wire: Wire, target: str, port: str) -> None:
        select = partial(Record.select, names=wire.fields) if wire.fields else None
        policy = _POLICIES[wire.policy]
        self.graph.connect((wire.node, wire.port), (target, port), wire.capacity, policy, patient=True, select=select)
        self._note_edge(wire)

    def _note_edge(self, wire: Wire | None) -> None:
        edge = self.graph.edges[-1]
        self.wires[edge.source._runner, edge.target._runner, edge.id, wire] = len(self.graph.edges) - 1


def _view(plan: SourcePlan, source: Source) -> SourceView:
    return SourceView(plan.driver_name, lambda: source.health.state == "up", plan.every_s)
