"""How a running gateway is, as plain data: what `tickgate status --json` prints."""

import time
from typing import Any

from tickgate.config.analysis.memory import budget_bytes, worst_case_bytes
from tickgate.config.plan import SinkPlan, SourcePlan
from tickgate.core import Edge
from tickgate.delivery.sink import Sink
from tickgate.devices.sources.source import Source, with_sensors
from tickgate.kit.uplinks import unwrapped
from tickgate.observability.health import Problem
from tickgate.readings.fields import presentation
from tickgate.readings.record import format_time
from tickgate.service.control.fault_log import Fault, FaultLog
from tickgate.service.gateway import Gateway
from tickgate.service.memory_use import resident_bytes

_WORST_GATEWAYS = 50  # The page asks each second, perhaps over a phone's link.
_ENOUGH_STORED = 500  # Records; fewer are not yet packed as tightly as they will be.
_STORED_RECORD_BYTES, _STORED_NUMBER_BYTES = 8, 2.6  # Compressed, as measured on the catalogue's devices.


def status_of(gateway: Gateway, faults: FaultLog, uptime_s: float, *, whole_fleet: bool = False) -> dict[str, Any]:
    plan, topology = gateway.plan, gateway.topology
    now = gateway.machine.clock.monotonic()
    sources = {
        each.name: _source(p, each, now) | ({} if each is source else {"receiver": p.name, "errors": 0})
        for p, source in zip(plan.sources, topology.sources, strict=True)
        for each in with_sensors([source])
    }
    has_disk = gateway.disk.health.state != "down"
    sinks = {p.name: _sink(p, each, now, has_disk) for p, each in zip(plan.sinks, topology.sinks, strict=True)}
    nodes = {
        p.name: {"type": p.type, "messages": (counts := each.get_counts()).messages, "errors": counts.errors}
        for p, each in zip(plan.nodes, topology.nodes, strict=True)
    }
    alarms = []
    if topology.rules:
        from tickgate.service.rules.values import NodeValues, alarms_of

        alarms = alarms_of(topology.rules)
        for name, values in NodeValues(topology.rules, topology.origins, now).by_node.items():
            nodes[name] |= values
    widest = max((source.widest for source in topology.sources), default=0)
    problems, now_ns = gateway.problems(), gateway.machine.clock.time_ns()
    return {
        "gateway": plan.gateway.name,
        "timezone": plan.gateway.timezone or None,
        "time": format_time(now_ns),
        "uptime_s": round(uptime_s, 3),
        "simulated": gateway.machine.marks_records_simulated,
        "clock_synced": gateway.clock_watch.times.is_synced,
        "readings_left_out": gateway.field_cap.left_out.readings,
        "healthy": not problems,
        "problems": [str(problem) for problem in problems],
        "problem_details": [_problem(problem, now, now_ns) for problem in problems],
        "alarms": alarms,
        "memory": {
            "resident_bytes": resident_bytes(),
            "worst_case_bytes": worst_case_bytes(plan, widest) if widest else plan.worst_case_bytes,
            "budget_bytes": budget_bytes(plan),
        },
        "sources": sources,
        "nodes": nodes,
        "outputs": _outputs(gateway, now) if plan.outputs else {},
        "edges": [_edge(edge) for edge in topology.graph.edges if edge.target_port.name != "ctl"],
        "sinks": sinks,
        "faults": [_fault(each) for each in faults.newest_first()],
        **(_fleet(gateway, None if whole_fleet else _WORST_GATEWAYS) if topology.rosters else {}),
    }


def _fleet(gateway: Gateway, most: int | None) -> dict[str, Any]:
    from tickgate.service.fleet.health import fleet_status

    return {"fleet": fleet_status(gateway.topology.rosters, most=most)}


def _outputs(gateway: Gateway, now: float) -> dict[str, Any]:
    from tickgate.service.control.outputs import output_status, remote_status

    pairs = zip(gateway.plan.outputs, gateway.topology.outputs, strict=True)
    return {p.name: output_status(p, output, now) | {"remote": remote_status(p, gateway)} for p, output in pairs}


def values_of(source: Source) -> dict[str, Any]:
    shown = presentation({name: source.validator.outgoing(name) for name in source.validator.fields})
    shown["units"] = {name: unit for name, unit in shown["units"].items() if name in source.latest}
    return {"values": dict(source.latest), **shown}


def skipped_by(source: Source) -> list[dict[str, Any]]:
    return source.skips.as_data(has_readings=source.read_at is not None)


def _problem(problem: Problem, now: float, now_ns: int) -> dict[str, Any]:
    age_s = max(0.0, now - problem.since)
    since = format_time(now_ns - round(age_s * 1e9))
    return {"kind": problem.kind, "name": problem.name, "text": problem.text, "since": since, "age_s": round(age_s, 3)}


def _fault(fault: Fault) -> dict[str, Any]:
    age_s = round(time.monotonic() - fault.at, 3)
    return {"time": format_time(fault.time_ns), "age_s": age_s, "level": fault.level, "message": fault.message}


def _source(plan: SourcePlan, source: Source, now: float) -> dict[str, Any]:
    counts, state, problems = source.counts, source.health.state, source.problems(now)
    problems = [each for each in problems if each.name == source.name] if source.sensors else problems
    if problems and source.read_at is None and not plan.is_feed:
        state = "down"
    if warming := None if problems else source.warming:
        state = "starting"
    read_at = source.roster.heard_at if hasattr(source, "roster") else source.read_at
    return {
        "driver": plan.driver_name,
        "state": "paused" if source.is_paused else "asleep" if source.is_asleep else state,
        "reason": problems[0].text if problems else warming.describe() if warming else source.health.reason,
        "warming_up": warming is not None,
        "age_s": None if read_at is None else round(now - read_at, 3),
        "stale": source.is_stale(now),
        "stale_fields": source.stale_fields(now),
        "fields": _fields(source, now),
        "every_s": source.settings.every_s,
        **values_of(source),
        "errors": source.health.failures,
        **vars(counts),
        "skipped": skipped_by(source),
        "skipped_polls": counts.skipped_polls + source.get_counts().skipped_ticks,
    }


def _fields(source: Source, now: float) -> dict[str, Any]:
    stale = diagnosis.stale if (diagnosis := source.diagnose(now)) else {}
    return {
        name: {
            "age_s": round(now - source.freshness.paces[name].at, 3) if name in source.latest else None,
            "stale": name in stale,
            "reason": stale[name].cause if name in stale else "",
        }
        for name in (*source.latest, *stale)
    }


def _edge(edge: Edge) -> dict[str, Any]:
    return {
        "from": edge.source.name,
        "port": edge.source_port.name,
        "to": edge.target.name,
        "policy": type(edge.policy).__name__.lower(),
        "capacity": edge.capacity,
        "depth": edge.depth(),
        "waiting": edge.waiting(),
        "taken": edge.taken,
        "outcomes": edge.outcomes(),
    }


def _sink(plan: SinkPlan, sink: Sink, now: float, has_disk: bool) -> dict[str, Any]:
    sender, backlog = sink.sender, sink.backlog
    return {
        "type": plan.type,
        "state": sink.state(),
        "reason": sender.health.reason,
        "backlog": len(backlog),
        "stored": backlog.stored_count(),
        "stored_bytes": backlog.stored_bytes(),
        "spool_bytes": plan.spool_bytes and round(backlog.max_bytes),
        "spool_hours_left": _hours_left(sink, now, has_disk) if plan.spool_bytes else None,
        "delivered": sender.delivered,
        "merged": backlog.merged,
        "dropped": backlog.dropped,
        "rejected": sender.rejected,
        "errors": sender.health.failures,
        **(_history(sink) if plan.type == "history" else {}),
    }


def _history(sink: Sink) -> dict[str, Any]:
    from tickgate.uplinks.history.uplink import History

    return {"history": history.status()} if isinstance(history := unwrapped(sink.sender.uplink), History) else {}


def _hours_left(sink: Sink, now: float, has_disk: bool) -> float | None:
    """Of an outage, before the spool is full (or memory, with no disk), at the rate that the sink has seen so far."""
    backlog, newest = sink.backlog, sink.newest
    if newest is None or now <= sink.started_at:
        return None
    if backlog.stored_count() >= _ENOUGH_STORED:
        record_bytes = backlog.stored_bytes() / backlog.stored_count()
    else:
        record_bytes = _STORED_RECORD_BYTES + _STORED_NUMBER_BYTES * (len(newest.values) + 6 * len(newest.stats or ()))
    records_an_hour = max(1, sink.get_counts().messages) / (now - sink.started_at) * 3600
    if not has_disk:
        return round(max(0, backlog.rules.early_records - len(backlog) + backlog.stored_count()) / records_an_hour, 4)
    return round(max(0.0, backlog.max_bytes - backlog.stored_bytes()) / record_bytes / records_an_hour, 2)
