"""A plan's outline, for `tickgate graph`."""

from tickgate.config.plan import GraphPlan, NodePlan, SinkPlan, Wire
from tickgate.core._sketch import Arrow, Box, Sketch
from tickgate.kit.quantities import format_duration, format_size


def sketch_of(plan: GraphPlan) -> Sketch:
    boxes = {s.name: Box(s.name, _kind(s.driver_name, s.every_s), is_end=True) for s in plan.sources}
    boxes |= {node.name: Box(node.name, _kind(node.type, getattr(node.options, "every", None))) for node in plan.nodes}
    for sink in plan.sinks:
        spool = f", spool {format_size(sink.spool_bytes)}" if sink.spool_bytes else ""
        boxes[sink.name] = Box(sink.name, _kind(sink.type, sink.every_s) + spool, is_end=True)
    readers: list[NodePlan | SinkPlan] = [*plan.nodes, *plan.sinks]
    arrows = [Arrow(boxes[w.node], w.port, boxes[each.name], _label(w)) for each in readers for w in each.wires]
    for node in plan.nodes:
        for target, commands in node.options.commands().items():
            if target in boxes:
                arrows.append(Arrow(boxes[node.name], "ctl", boxes[target], ", ".join(sorted(map(str, commands)))))
    return Sketch(plan.gateway.name, [*boxes.values()], arrows)


def _kind(name: str, every_s: float | None) -> str:
    return f"{name}, every {format_duration(every_s)}" if every_s else name


def _label(wire: Wire) -> str:
    return f"{wire.policy} {wire.capacity}" + (f", only {', '.join(sorted(wire.fields))}" if wire.fields else "")
