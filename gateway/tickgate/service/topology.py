"""From a plan to nodes and edges. After a reload, what has not changed is the same object as before."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tickgate.config.analysis.memory import early_records
from tickgate.config.plan import EdgePlan, GraphPlan, NodePlan, OutputPlan, SinkPlan, SourcePlan
from tickgate.core import Node, Subgraph
from tickgate.core.policies import Policy, block, coalesce, drop, latest
from tickgate.delivery.checkpoints.graph_state import after_durable
from tickgate.delivery.sender import SenderSettings
from tickgate.delivery.sink import AFTER_STATE, Sink, SinkSettings
from tickgate.delivery.spool.disk_queue import SpoolRules
from tickgate.delivery.spooler import Spooler
from tickgate.devices.buses.registry import Buses
from tickgate.devices.machine import Machine
from tickgate.devices.sources.reading import ReadingSource
from tickgate.devices.sources.settings import SourceSettings
from tickgate.devices.sources.source import Source, with_sensors
from tickgate.devices.sources.streaming import StreamingSource
from tickgate.kit.drivers import split_field_of
from tickgate.kit.gateway_view import GatewayView
from tickgate.kit.receivers import SourceViews
from tickgate.kit.uplinks import SourceView
from tickgate.nodes.commands import Pause
from tickgate.nodes.options import NodeContext
from tickgate.nodes.stateful import Stateful
from tickgate.observability.health import Problem
from tickgate.readings import Record, coalesce_records, new_id, replace_record
from tickgate.readings.timekeeper import Timekeeper
from tickgate.service.new_source import new_source
from tickgate.service.plan_diff import PlanDiff
from tickgate.service.source_views import view_of
from tickgate.service.stepper import Stepper

if TYPE_CHECKING:
    from tickgate.devices.outputs.output import Output
    from tickgate.nodes._reporting import Diagnosing
    from tickgate.service.fleet.roster import Roster
    from tickgate.service.rules.watch import RuleWatch
    from tickgate.service.switchboard import Switchboard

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
class SharedResources:
    """What outlasts a reload."""

    machine: Machine
    spooler: Spooler
    times: Timekeeper
    buses: Buses
    stepper: Stepper
    survey: Callable[[], "tuple[Topology, list[Problem]]"]  # The gateway as it is now.
    view: Callable[[], GatewayView]
    history_folder: Path | None
    views: dict[str, SourceView] = field(default_factory=SourceViews)


class Topology:
    def __init__(self, plan: GraphPlan, shared: SharedResources, old: "Topology | None" = None) -> None:
        self.plan, self._shared = plan, shared
        self.changes = PlanDiff(old.plan if old else None, plan)
        before = {part.name: part for part in old.graph.all_nodes()} if old else {}
        self._kept = {name: before[name] for name in self.changes.kept}
        self.nodes = [self._node(node) for node in plan.nodes]  # First, since a user's node may raise.
        self.idle_buses = shared.buses.split_off(each.address for each in plan.origins if each.name in self._kept)
        self.sources = [self._source(source, before.get(source.name)) for source in plan.sources]
        self.outputs = [self._output(output) for output in plan.outputs]
        self.origins: list[Source] = [*self.sources, *self.outputs]
        self.rosters: list[Roster] = [each.roster for each in self.sources if hasattr(each, "roster")]  # A hub's.
        if old is None:
            self.show_sources()
        else:
            self._succeed_sources(old)
        self.sinks = [self._sink(sink) for sink in plan.sinks]
        listeners = [sink.sender.uplink.on_sources_changed for sink in self.sinks]
        for source in self.origins:
            source.health.listeners = listeners
        self.graph: Subgraph = Subgraph.from_nodes(plan.gateway.name, [*self.origins, *self.nodes, *self.sinks])
        self._edge_places: dict[object, int] = {}  # What makes each edge what it is, and its place among the graph's.
        self._planned: list[tuple[EdgePlan, int]] = []  # With its place, for each edge that carries records.
        self._wire_up()
        if old:
            for what, place in self._edge_places.items():
                if what in old._edge_places:
                    self.graph.edges[place] = old.graph.edges[old._edge_places[what]]
        self._give_slack()
        self.rules: RuleWatch | None = self._watch_rules(old.rules if old else None)
        self.switchboard: Switchboard | None = (
            self._switchboard() if self.outputs or (old and old.switchboard) else None
        )

    def show_sources(self) -> None:
        """To the uplinks. Call it as this becomes the gateway's topology, or they would see half of each graph."""
        self._shared.views.clear()
        for plan, source in zip(self.plan.origins, self.origins, strict=True):
            self._shared.views[plan.name] = view_of(plan, source, self._shared.machine.clock)
        for each, node in zip(self.plan.nodes, self.nodes, strict=True):
            if each.is_source:
                self._shared.views[each.name] = SourceView(driver=each.type, is_up=partial(self._gives_results, node))

    def _gives_results(self, node: Node) -> bool:
        """Of a node that is the source of its results."""
        faults = cast("Diagnosing", node)._present_faults(self._shared.machine.clock.monotonic())
        lacking = {fault.field for fault in faults if fault.source == node.name}
        homes = next(each.options._homes for each in self.plan.nodes if each.name == node.name)
        return "" not in lacking and any(homes[name].source == node.name for name in homes.keys() - lacking)

    def problems(self, now: float) -> list[Problem]:
        """Those of its outputs, nodes and edges, and of a hub's gateways."""
        problems = self.switchboard.problems(now) if self.switchboard else []
        if self.rules:
            from tickgate.service.rules.problems import rule_problems

            problems += rule_problems(self.rules, self.origins, now)
        if any(edge._losses for edge in self.graph.edges) or any(sink._runner.errors for sink in self.sinks):
            from tickgate.service.rules.mishaps import mishaps

            problems += mishaps(self.sinks, self.graph.edges, now)
        for roster in self.rosters:
            from tickgate.service.fleet.health import problems_of

            problems += problems_of(roster, now)
        return problems

    def _succeed_sources(self, old: "Topology") -> None:
        """A new name or unit must not hide a dead field. A polled device needs no help: it refuses the field anew."""
        for plan, source in zip(self.plan.sources, self.sources, strict=True):
            if source.warm_up and plan.replay is None and plan.name not in self._kept:
                for was, before in zip(old.plan.sources, old.sources, strict=True):
                    if before.warm_up and (was.address, was.replay) == (plan.address, None):
                        source.warm_up.succeed(before.warm_up)
            if (type(source) is StreamingSource or source.sensors) and plan.name not in self._kept:
                for was, before in zip(old.plan.sources, old.sources, strict=True):
                    if (was.driver, was.address, was.replay) == (plan.driver, plan.address, None):
                        source.succeed(before)

    def _watch_rules(self, old: "RuleWatch | None") -> "RuleWatch | None":
        if old:
            old.yield_to(self.nodes, self.changes.renames)
        if not self.nodes and not any(planned.fields or planned.needs for planned, _ in self._planned):
            return None
        from tickgate.nodes._reporting import Sources
        from tickgate.service.rules.watch import RuleWatch

        if any(node.type == "total" for node in self.plan.nodes):
            from tickgate.service.rules.totals import place_totals

            place_totals(self.plan, self.nodes, self._shared.times, self._shared.spooler.checkpoints.save_soon)
        sources = Sources(self._new_record, self._stale_fields)
        edges = [(planned, self.graph.edges[place]) for planned, place in self._planned]
        return RuleWatch(self.plan, self.nodes, edges, old, self._shared.machine.clock, sources)

    def _stale_fields(self, source: str) -> list[str]:
        now = self._shared.machine.clock.monotonic()
        return next((each.stale_fields(now) for each in with_sensors(self.origins) if each.name == source), [])

    def _new_record(self, source: str) -> Record:
        """An empty one, as the source would make it now."""
        machine, times = self._shared.machine, self._shared.times
        tags = next((each.tags for each in self.plan.origins if each.makes(source)), self.plan.gateway.tags)
        record = Record(self.plan.gateway.name, source, new_id(), machine.clock.time_ns(), {}, {}, tags or None)
        record.simulated, record.boot = machine.marks_records_simulated, None if times.is_synced else times.boot_now()
        record.time_uncertain = times.is_stepped()
        return record

    def _give_slack(self) -> None:
        """A stream need not hurry if it has no events, and all who take it send in batches."""
        waits_s: dict[Node, float] = {
            source: _MAX_SLACK_S for source in self.sources if not source.validator.has_events
        }
        for edge in self.graph.edges:
            if edge.source in waits_s:
                flush_interval_s = edge.target.sender.uplink.flush_interval_s if isinstance(edge.target, Sink) else 0.0
                waits_s[edge.source] = min(waits_s[edge.source], flush_interval_s / 2)
        switching = {edge.node for output in self.plan.outputs for edge in output.edges}
        for source in self.sources:
            if type(source) is StreamingSource:
                source.slack_s = (
                    0.0 if source.settings.every_s or source.name in switching else waits_s.get(source, 0.0)
                )

    def _wire_up(self) -> None:
        plan = self.plan
        for node in plan.nodes:
            for planned in node.edges:
                self._connect(planned, node.name, planned.label if node.options.input_per_entry else "in")
        links = [(edge.source, edge.target) for edge in self.graph.edges]
        durable = {
            node.name for node in after_durable([*self.origins, *self.nodes], links, plan.gateway.checkpoint_every)
        }
        feeds = {source.name for source in plan.sources if source.is_feed}
        for sink in plan.sinks:
            for planned in sink.edges:
                unchanged = planned.node in feeds and sink.every_s is None  # Sent twice, it would have the same id.
                self._connect(planned, sink.name, AFTER_STATE if planned.node in durable and not unchanged else "in")
        for node in plan.nodes:
            for target in node.options.commands():
                if target in self.graph.nodes:  # It may be disabled.
                    self.graph.connect((node.name, "ctl"), (target, "ctl"), _CONTROL_CAPACITY, drop())
                    self._note_edge(None)

    def _node(self, plan: NodePlan) -> Node:
        inputs = [planned.label for planned in plan.edges]
        gateway = self.plan.gateway
        isolated = self._shared.machine.is_isolated
        context = NodeContext(plan.name, gateway.name, inputs, isolated, gateway.timezone, gateway.tags or None)
        node = self._kept[plan.name] if plan.name in self._kept else plan.options.build(context)
        if isinstance(node, Stateful):
            node._calibration = self.plan.calibration_before(plan)
        return node

    def _switchboard(self) -> "Switchboard":
        from tickgate.nodes._reporting import Sources
        from tickgate.service.switchboard import Switchboard

        parts = {part.name: part for part in (*self.origins, *self.nodes)}
        sources = Sources(self._new_record, self._stale_fields)
        return Switchboard(self.plan, parts, self.outputs, self._shared.times, sources)

    def _output(self, plan: OutputPlan) -> "Output":
        from tickgate.service.switchboard import new_output

        if (kept := cast("Output | None", self._kept.get(plan.name))) is None:
            return new_output(plan, self._settings(plan), self._shared.buses, self.plan.gateway.timezone)
        kept.retune(self._settings(plan))
        return kept

    def _settings(self, plan: SourcePlan) -> SourceSettings:
        return SourceSettings(
            self.plan.gateway.name,
            plan.name,
            plan.raw_fields,
            plan.every_s,
            plan.timeout_s,
            plan.tags or None,
            self._shared.machine.marks_records_simulated,
            self._shared.times,
            self._shared.stepper,
            plan.calibrations,
        )

    def _source(self, plan: SourcePlan, before: Node | None) -> ReadingSource:
        settings, shared = self._settings(plan), self._shared
        if isinstance(source := self._kept.get(plan.name), ReadingSource):
            if plan.name in self.changes.retuned:
                source.retune(settings)
            if source.sleep:
                source.sleep.set_timezone(self.plan.gateway.timezone)
            return source
        source = new_source(plan, settings, shared.buses, shared.spooler, shared.survey)
        if plan.driver.warm_up_s and plan.replay is None:
            from tickgate.devices.sources.warm_up import WarmUp

            source.warm_up = WarmUp(plan.driver, shared.machine.clock.monotonic, shared.buses.powered_s(plan.address))
        source.if_away = plan.driver._if_away
        if plan.sleeps and plan.replay is None:
            from tickgate.devices.sources.sleep import Sleep

            source.sleep = Sleep(plan.sleeps, self.plan.gateway.timezone, shared.machine.clock)
        source.count_skips_of(plan.driver if plan.replay is None else plan.replay.driver)
        if plan.is_split and not source.sensors:
            from tickgate.devices.sources.sensors import Sensors

            source.sensors = Sensors(source, split_field_of(plan.driver))
        if isinstance(before, Source) and before.is_paused:
            source.obey(Pause())
        return source

    def _sink(self, plan: SinkPlan) -> Sink:
        shared, gateway, fields = self._shared, self.plan.gateway, self.plan.streams.get(plan.name, {})
        early = early_records(self.plan, plan)
        rules = SpoolRules(plan.spool_bytes or _UNSPOOLED_BYTES, plan.when_full, plan.live_first, early)
        if isinstance(sink := self._kept.get(plan.name), Sink):
            sink.backlog.rules = rules  # Its records may have become wider.
            sink.sender.expect(fields)
            return sink
        clock_wait_s, spool = gateway.clock_wait if plan.spool_bytes else 0.0, shared.spooler.disk.path
        sender = SenderSettings(
            gateway.name,
            plan.name,
            clock_wait_s,
            fields,
            shared.views,
            gateway.commit_every,
            shared.view,
            gateway.timezone,
            shared.history_folder if plan.type == "history" else spool and spool.parent,
            self.plan.renames,
        )
        settings = SinkSettings(sender, rules, plan.spool_bytes is not None, plan.every_s)
        return shared.spooler.new_sink(settings, plan.uplink, shared.machine.worker(f'sink "{plan.name}"'))

    def _connect(self, planned: EdgePlan, target: str, port: str) -> None:
        policy = _POLICIES[planned.policy]
        self.graph.connect((planned.node, planned.port), (target, port), planned.capacity, policy, patient=True)
        self._planned.append((planned, len(self.graph.edges) - 1))  # The watch's tap applies its `fields`.
        self._note_edge(planned)

    def _note_edge(self, planned: EdgePlan | None) -> None:
        edge = self.graph.edges[-1]
        self._edge_places[edge.source._runner, edge.target._runner, edge.id, planned] = len(self.graph.edges) - 1
