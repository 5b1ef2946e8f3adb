"""What a running gateway tells its uplinks of itself. Every MQTT sink asks, so its imports wait until they are used."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tickgate.config.plan import NodePlan
from tickgate.devices.sources.source import Source, with_sensors
from tickgate.kit.gateway_view import AlarmState, GatewayView
from tickgate.observability.health import Problem
from tickgate.service.topology import Topology

# A cloned card has its twin's machine-id, but a Raspberry Pi has a serial number of its own.
_IDENTITY_FILES = ("/etc/machine-id", "/proc/device-tree/serial-number")


class UplinkView(GatewayView):
    def __init__(
        self, topology: Topology, problems: Callable[[], list[Problem]], now: float, state_folder: Path | None
    ) -> None:
        self._topology, self._problems, self._now, self._state_folder = topology, problems, now, state_folder

    def problems(self) -> Sequence[Problem]:
        return self._problems()

    def _counts(self) -> tuple[int, int]:
        sources, sinks = self._topology.sources, self._topology.sinks
        return sum(source.is_failing() for source in sources), sum(len(sink.backlog) for sink in sinks)

    def alarms(self) -> Sequence[AlarmState]:
        from tickgate.nodes._reporting import Alarming

        plan, rules = self._topology.plan, self._topology.rules
        feeds = {(plan.gateway.name, source.name) for source in plan.sources if source.is_feed or source.is_split}
        return [
            AlarmState(state.gateway, state.source, name, state.event, state.since_ns is not None)
            for name, node in (rules.nodes.items() if rules else ())
            if isinstance(node, Alarming)
            for state in node._alarm_states()
            if state.since_ns is not None or (state.gateway, state.source) not in feeds
        ]

    def live_fields(self, source: str, stream: str | None) -> Collection[str] | None:
        topology, rules = self._topology, self._topology.rules
        origin = topology.graph.nodes.get(source) or self._sensors.get(source)
        if origin is None and any(each.makes(source) for each in topology.plan.sources):
            return ()
        is_node = any(each.name == source and each.is_source for each in topology.plan.nodes)
        is_feed = any(each.is_feed for each in topology.plan.sources if each.name == source)
        if is_feed or not (isinstance(origin, Source) or (is_node and stream)):
            return None
        if stream is None and isinstance(origin, Source):
            stale = origin.stale_fields(self._now)
            made = self._made(source, None)  # A user's node may add fields to the source's own records.
            return (origin.latest.keys() | made).difference(stale)
        node = next((each for each in topology.plan.nodes if each.name == stream), None)
        if rules is None or node is None or stream is None:
            return None
        stale = [name for label, name in self._stale[stream] if label == source]
        from tickgate.nodes.alarm_options import AlarmOptions

        if not isinstance(node.options, AlarmOptions):
            return self._made(source, stream).difference(stale)
        if node.options.when is not None or not isinstance(origin, Source):
            return self._live_of_test(node, source, origin)
        seen = origin.latest.keys() | {name for _, tap in rules.taps.get(stream, ()) for name in tap.names}
        live = set() if origin.health.state != "up" else seen.difference(stale)
        events = list(node.options.events(stream))
        if node.options.field not in live:  # It is blind, and can only tell that the field is missing.
            events = events[-1:] if node.options.missing else []
        return live.union(events)

    def _live_of_test(self, node: NodePlan, source: str, origin: object) -> Collection[str]:
        """Of an alarm that tells by itself when it is blind."""
        from tickgate.nodes._reporting import Diagnosing

        alarm, events = self._topology.graph.nodes[node.name], list(node.options.events(node.name))
        faults = alarm._present_faults(self._now) if isinstance(alarm, Diagnosing) else ()
        is_blind = any(fault.source in (source, "") for fault in faults)
        is_blind |= isinstance(origin, Source) and origin.is_stale(self._now)
        is_blind |= any(label == source for label, _ in self._stale[node.name]) and not isinstance(origin, Source)
        missing = events[-1:] if getattr(node.options, "missing", None) else []
        return missing if is_blind else [*events, *node.options._included()]

    def _made(self, source: str, stream: str | None) -> set[str]:
        rules, sender = self._topology.rules, (self._topology.plan.gateway.name, source, stream)
        return {name for each in (rules.results.values() if rules else ()) for name in each.fields.get(sender, ())}

    @cached_property
    def _sensors(self) -> Mapping[str, Source]:
        return {each.name: each for each in with_sensors(self._topology.origins)}

    @cached_property
    def _stale(self) -> Mapping[str, Collection[tuple[str, str]]]:
        from tickgate.service.rules.values import NodeValues

        rules = self._topology.rules
        return NodeValues(rules, self._topology.origins, self._now).stale if rules else {}

    def silent_gateways(self) -> Collection[str]:
        members = [each for roster in self._topology.rosters for each in roster.members.items()]
        heard = {name for name, member in members if member.silent_at is None}
        return {name for name, _ in members} - heard

    def has_sink(self, sink: str) -> bool:
        return any(each.name == sink for each in self._topology.plan.sinks)

    def can_reach(self, sink: str, gateway: str, source: str, stream: str | None, field: str) -> bool:
        from tickgate.config.analysis.reach import can_reach

        return can_reach(self._topology.plan, sink, gateway, source, stream, field)

    def installation_id(self) -> str:
        """It is worked out and not stored, so that it outlasts a state folder that is emptied, or kept in RAM."""
        import hashlib

        machine = b""
        for file in _IDENTITY_FILES:
            with suppress(OSError):
                machine += Path(file).read_bytes().strip()
        folder = self._state_folder.resolve() if self._state_folder else self._topology.plan.gateway.name
        return hashlib.sha256(repr((machine or os.uname().nodename, str(folder))).encode()).hexdigest()[:16]
