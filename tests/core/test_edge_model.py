"""The invariants at the top of edge.py, against a model made of plain lists."""

from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.graphs import Burst, Keyed, Sink, chain, scheduler_for, settle
from tickgate.core import Message, MessageType, OutboxFull
from tickgate.core.policies import block, coalesce, drop, latest

OUTBOX, KEYS, RESERVE = 4, 1, 2  # Small enough for short runs to reach.
LANES = {"control": (MessageType.CONTROL, False), "urgent": (MessageType.DATA, True), "data": (MessageType.DATA, False)}


def merge(older, newer):
    return Keyed((*older, *newer[2:]))


POLICIES = {"block": block(), "drop": drop(), "latest": latest(), "coalesce": coalesce(merge)}


class Model:
    """A payload is (key, lane, the numbers merged into it...)."""

    def __init__(self, policy, capacity):
        self.policy, self.capacity = policy, capacity
        self.pending = {lane: [] for lane in LANES}
        self.lost = Counter()

    def refuses(self, lane):
        return self.policy == "block" and len(self.pending[lane]) == self.capacity + OUTBOX

    def put(self, item):
        key, lane, _ = item
        queue = self.pending[lane]
        same = [index for index, queued in enumerate(queue) if queued[0] == key]
        if self.policy == "block" or len(queue) < self.capacity:
            queue.append(item)
        elif lane != "data":
            queue.append(item)
            if len(queue) > self.capacity + RESERVE:
                del queue[0]
                self.lost["dropped"] += 1
        elif self.policy == "drop" or (not same and len(queue) == self.capacity + KEYS):
            self.lost["dropped"] += 1
        elif not same:
            queue.append(item)
        elif self.policy == "latest":
            del queue[same[0]]
            queue.append(item)
            self.lost["replaced"] += 1
        else:
            queue[same[-1]] = merge(queue[same[-1]], item)
            self.lost["coalesced"] += 1


puts = st.tuples(st.sampled_from("abc-"), st.sampled_from(["data", "data", *LANES]), st.integers(1, 5))


@pytest.mark.parametrize("policy", POLICIES)
@given(capacity=st.integers(1, 3), steps=st.lists(puts | st.integers(1, 4), min_size=8, max_size=25))
def test_an_edge_keeps_its_invariants(policy, capacity, steps):
    def take(payload):
        assert payload == model.pending[payload[1]].pop(0)
        if len(sink.got) >= wanted:
            sink.hold_inputs()

    model, wanted, number = Model(policy, capacity), 0, 0
    source, sink = Burst(), Sink(then=take)
    graph = chain(source, sink, capacity=capacity, policy=POLICIES[policy], select=lambda p: None if p[0] == "-" else p)
    (edge,), scheduler = graph.edges, scheduler_for(graph)
    scheduler.start()
    with patch.multiple("tickgate.core.edge", MAX_OUTBOX=OUTBOX, MAX_KEYS=KEYS, RESERVE=RESERVE):
        for step in [*steps, 1000]:
            if isinstance(step, int):
                wanted = len(sink.got) + step
                sink.release_inputs()
                settle(scheduler)
            else:
                key, lane, times = step
                for _ in range(times):
                    item = Keyed((key, lane, number := number + 1))
                    message = Message(LANES[lane][0], item, urgent=LANES[lane][1])
                    if key == "-" and lane != "control":
                        source.emit("out", message)
                        model.lost["filtered"] += 1
                    elif model.refuses(lane):
                        with pytest.raises(OutboxFull):
                            source.emit("out", message)
                    else:
                        source.emit("out", message)
                        model.put(item)
            lost = Counter({name: getattr(edge, name) for name in ("dropped", "replaced", "coalesced", "filtered")})
            assert lost == model.lost
            assert edge.offered == edge.taken + edge.depth() + edge.waiting() + lost.total()
            assert edge.depth() <= edge.bound
            assert source.has_outbox() == bool(edge.waiting())
            assert {
                lane: [m.payload for m in edge.pending() if m.payload[1] == lane] for lane in LANES
            } == model.pending
    assert (sink.get_counts().errors, edge.taken, list(edge.pending())) == (0, len(sink.got), [])
