"""What a reload has to touch."""

from tickgate.config.plan import GraphPlan, NodePlan, OutputPlan, SinkPlan, SourcePlan

Part = SourcePlan | NodePlan | SinkPlan


class PlanDiff:
    """Each set holds names. A `kept` part goes on running; a source among them may be `retuned`."""

    def __init__(self, old: GraphPlan | None, new: GraphPlan) -> None:
        before, after = _parts(old) if old else {}, _parts(new)
        self.added, self.removed = after.keys() - before.keys(), before.keys() - after.keys()
        self.kept: set[str] = set()
        self.retuned: set[str] = set()
        self.changed: set[str] = set()
        self.renames = new.renames.since(old.renames) if old and new.renames else []
        for name in before.keys() & after.keys():
            assert old is not None
            was, now = before[name], after[name]
            is_same = _essence(was, old) == _essence(now, new) and not self._holds_old_names(now, new)
            if is_same and not _shows_stale_series(now, old, new):
                self.kept.add(name)
            if isinstance(now, SourcePlan) and _details(was, old) != _details(now, new):
                self.retuned.add(name)
            if name not in self.kept or _details(was, old) != _details(now, new):
                self.changed.add(name)

    def _holds_old_names(self, part: Part, plan: GraphPlan) -> bool:
        if self.renames and isinstance(part, NodePlan):
            return any(each.undo(name) != name for name in plan.upstream_of(part) for each in self.renames)
        return bool(self.renames) and isinstance(part, SinkPlan)

    def summary(self) -> dict[str, list[str]]:
        return {"added": sorted(self.added), "changed": sorted(self.changed), "removed": sorted(self.removed)}


def _parts(plan: GraphPlan) -> dict[str, Part]:
    parts: list[Part] = [*plan.origins, *plan.nodes, *plan.sinks]
    return {part.name: part for part in parts}


def _essence(part: Part, plan: GraphPlan) -> object:
    """What cannot change while it runs."""
    gateway = plan.gateway
    if isinstance(part, OutputPlan):
        return OutputPlan, part.fingerprint, gateway.timezone if part.rules.names.hours else None
    if isinstance(part, SourcePlan):
        return SourcePlan, part.fingerprint, None if part.is_tunable else (gateway.name, part.tags)
    if isinstance(part, NodePlan):
        inputs = part.options.input_per_entry and [edge.label for edge in part.edges]
        settings = gateway.name, gateway.timezone, gateway.tags if part.options._uses() else None
        return NodePlan, part.fingerprint, settings, inputs, plan.calibration_before(part)
    return SinkPlan, part.fingerprint, gateway.name, gateway.timezone, gateway.commit_every, gateway.clock_wait


def _details(part: Part, plan: GraphPlan) -> object:
    if isinstance(part, OutputPlan):
        return part.every_s, part.tags, plan.gateway.name, part.edges, part.never_with
    return (part.every_s, part.tags, plan.gateway.name) if isinstance(part, SourcePlan) else part.edges


def _shows_stale_series(part: Part, old: GraphPlan, new: GraphPlan) -> bool:
    """An uplink that shows the present remembers each series as it was declared."""
    if not isinstance(part, SinkPlan) or part.uplink.can_spool:
        return False
    declared = new.streams[part.name]
    return any(
        origin not in declared or not fields.items() <= declared[origin].items()
        for origin, fields in old.streams[part.name].items()
    )
