"""Which of a graph's state goes into a checkpoint, and bringing it back. It does no I/O of its own.

- A checkpoint holds the durable nodes, every node and edge after them, and the nodes that are saved alongside.
- What only a clean stop saves is deleted before the next run uses it.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from tickgate.core import Edge, Message, MessageType, Node
from tickgate.delivery.store.database import Store
from tickgate.nodes.stateful import SavedInParts, Saving, Stateful, pack_payload, state_key, unpack_payload
from tickgate.observability.logging import get_logger

MIN_GAP_S = 0.1  # Between checkpoints, so that a stream of output shares its commits.
PART = "\t"  # Between a node's key and the name of a part of its state.
QUEUE = "Queue "  # Begins the key of what a backup found on an edge that no checkpoint holds. It is used once.
_CALIBRATION = "\tcalibration"  # A key that no state has.

Changes = dict[str, str | None]
Restorer = Callable[[Stateful, Any], None]


def after_durable(nodes: Iterable[Node], links: Iterable[tuple[Node, Node]], every_s: float) -> set[Node]:
    """The durable nodes, and those that their output reaches."""
    readers: dict[Node, list[Node]] = {}
    for source, target in links:
        readers.setdefault(source, []).append(target)
    ahead = [n for n in nodes if isinstance(n, Stateful) and n.saving(every_s) in (Saving.DURABLE, Saving.WHEN_OLD)]
    reached: set[Node] = set(ahead)
    frontier: list[Node] = list(ahead)
    while frontier:
        new = set(readers.get(frontier.pop(), ())) - reached
        reached |= new
        frontier += new
    return reached


class GraphState:
    def __init__(self, nodes: Sequence[Node], edges: Sequence[Edge], every_s: float) -> None:
        self.all_nodes = [*dict.fromkeys([*nodes, *(edge.target for edge in edges)])]
        edges = self.all_edges = [edge for edge in edges if edge.target_port.name != "ctl"]
        durable = after_durable(nodes, [(edge.source, edge.target) for edge in edges], every_s)
        stateful = [node for node in nodes if isinstance(node, Stateful)]
        self.nodes = {state_key(node): node for node in stateful}
        if len(self.nodes) < len(stateful):
            raise ValueError("state is saved by a node's name, so stateful nodes need different names")
        self.saving = {key: node.saving(every_s) for key, node in self.nodes.items()}
        self._checkpointed = {
            key: node for key, node in self.nodes.items() if node in durable or self.saving[key] is not Saving.AT_STOP
        }
        # A node that chooses among its inputs leaves what it holds on them.
        keepers = {node for node in stateful if node.chooses_inputs and node.saving(every_s) is Saving.DURABLE}
        self.edges = {f"Edge {edge.id}": edge for edge in edges if edge.source in durable or edge.target in keepers}
        self.durable_keys = {key for key, node in self.nodes.items() if node in durable} | self.edges.keys()
        # What a durable node has passed on will not come again, so the nodes after it are saved however young.
        self._fed_durably = {edge.target for edge in edges if edge.source in durable}
        self._always_replayable = Saving.DURABLE in self.saving.values()
        self.written: dict[str, str] = {}  # What the disk holds, but for states that are saved in parts.
        self.unwritten_parts: Changes = {}
        self._unread: set[str] = set()  # The nodes and edges whose state on disk could not be read.
        self._was_read = True
        self.on_handing_over: Callable[[Changes], Changes] = dict  # A rename changes what its nodes' states say.
        self._periodic_at = -math.inf
        self._in_progress: tuple[Changes, list[Stateful]] = {}, []
        self._has_begun = False  # While the disk fails, a commit holds no checkpoint.

    def succeed(self, old: "GraphState", stored: Mapping[str, str] | None) -> None:
        """Take over from the graph before a reload, whose leaving nodes have stopped. `stored` is the disk's state,
        or None if that cannot be read.

        A node that stays is left alone, and a new one gets the state of its name. Until the next checkpoint, the disk
        holds the old graph's last one whole.
        """
        self.written, self._periodic_at = old.written, old._periodic_at
        self.unwritten_parts = dict(old.unwritten_parts)
        handed: Changes = {}
        for key, node in old.nodes.items():
            if self.nodes.get(key) is not node:
                if isinstance(node, SavedInParts) or (node._outlives_removal and key not in self.nodes):
                    self.unwritten_parts |= {} if old.is_unread(key) else old.on_handing_over(states_of(key, node))
                    self.written.pop(key, None)
                else:
                    handed |= old.on_handing_over(states_of(key, node)) if node.will_be_restored else {key: None}
        entering = {key for key, node in self.nodes.items() if old.nodes.get(key) is not node}
        self._was_read, self._unread = old._was_read, set(old._unread)
        if stored is None:
            self._unread |= entering - handed.keys()
            known = handed
        else:
            self.written |= {key: stored[key] for key in entering if key in stored}
            known = {**stored, **self.unwritten_parts, **handed}
        owed = {key: text for key, text in known.items() if text and key.partition(PART)[0] in entering}
        shelved = self.shelved_for(entering, known)
        gone = (states_of(k, node) for k, node in old.nodes.items() if node._follows_renames and k not in self.nodes)
        left = {key: text for states in gone for key, text in states.items() if text}
        owed = self.follow_renames(owed | shelved | left, entering)
        for key in sorted(owed.keys() & left.keys()):
            if not old.nodes[key]._outlives_removal:
                get_logger().warning("state.dropped", f"{key} has left the graph, and no node goes on from its state")
        self.restore_all({key: text for key, text in owed.items() if key not in shelved | left})

    def prepare_to_yield(self, heir: "GraphState") -> None:
        """A node that is replaced by one of its kind and name keeps what it holds, for that one."""
        for key, node in self.nodes.items():
            node.will_be_restored = heir.nodes.get(key, node) is not node

    def dismiss(self, heir: "GraphState", stored: bool) -> None:
        """Give the nodes that left their last checkpoint's outcome."""
        for key, node in self.nodes.items():
            if node.will_be_restored and heir.nodes.get(key) is not node:
                with node.reporting_errors():
                    node.on_checkpoint(stored)

    @property
    def has_checkpoints(self) -> bool:
        return bool(self._checkpointed)

    @property
    def is_replayable(self) -> bool:
        """Whether, after a crash, what is on disk could make the durable nodes' output again."""
        if self._always_replayable:
            return True
        return any(key in self.durable_keys for key in (*self.written, *self._in_progress[0]))

    def may_be_on_disk(self, write_may_land: bool) -> bool:
        """Whether a window's readings may be, or a queue's."""
        keys = [*self.written, *(self._in_progress[0] if write_may_land else ())]
        return any(self.saving.get(key) is not Saving.ALONGSIDE for key in keys)

    def read(self, store: Store) -> dict[str, str]:
        """What an earlier run saved. Call it within a transaction."""
        saved = store.read_states()
        consumed = self.nodes.keys() - self._checkpointed.keys() | {key for key in saved if key.startswith(QUEUE)}
        store.write_states(dict.fromkeys(key for key in saved if key.partition(PART)[0] in consumed))
        return saved

    def restore(self, saved: Mapping[str, str] | None) -> None:
        """Call it once the scheduler has started. None means that the disk could not be read."""
        if saved is None:
            self._was_read = False
        else:
            self.take_up(saved)
            self.restore_all(self.follow_renames(saved, self.nodes))

    def is_unread(self, key: str) -> bool:
        return not self._was_read or key in self._unread

    def take_up(self, saved: Mapping[str, str]) -> None:
        """Note what the disk held before `read`."""
        self._was_read, self._unread = True, set()
        ours = self._checkpointed.keys() | self.edges.keys() | self.written.keys()
        self.written = {key: saved[key] for key in saved if key in ours}

    def doubt_the_disk(self) -> None:
        """It may have lost what was written, so the next checkpoint writes every state, changed or not."""
        self.written = dict.fromkeys(self.written, "")

    def shelved_for(self, entering: Iterable[str], known: Mapping[str, str | None]) -> dict[str, str]:
        """The states that outlived their nodes, and that one of these might inherit."""
        classes = {_class_of(key) for key in entering if self.nodes[key]._outlives_removal}
        return {k: text for k, text in known.items() if text and k not in self.nodes and _class_of(k) in classes}

    def follow_renames(self, saved: Mapping[str, str], entering: Iterable[str]) -> dict[str, str]:
        """With a renamed node's state under its new key. The next checkpoint moves it on the disk too."""
        newcomers = {key: self.nodes[key] for key in entering if key not in saved and self.nodes[key]._follows_renames}
        orphans = {key: text for key, text in saved.items() if key not in self.nodes} if newcomers else {}
        heirs = _find_heirs(orphans, newcomers)
        for old, new in heirs.items():
            get_logger().info("state.inherited", f"{new} goes on from the state of {old}")
            if not self.is_unread(old):  # Or the disk has an older part of it, which is yet to be joined.
                self.unwritten_parts[old] = None
                self._unread.discard(new)
        return {heirs.get(key, key): text for key, text in saved.items()}

    def restore_all(self, saved: Mapping[str, str], into: Restorer = lambda node, s: node.restore_state(s)) -> None:
        by_owner: dict[str, dict[str, str]] = {}
        for key, text in saved.items():
            owner, _, part = key.partition(PART)
            by_owner.setdefault(owner, {})[part] = text
        for owner in sorted(by_owner, key=lambda owner: owner in self.nodes):  # Edges hold the older output.
            try:
                self._restore_one(owner, {part: json.loads(text) for part, text in by_owner[owner].items()}, into)
            except Exception:
                get_logger().error("state.unreadable", f"{owner} starts afresh: its state is unfit", exc_info=True)

    def _restore_one(self, owner: str, parts: dict[str, Any], into: Restorer) -> None:
        queues = (edge for edge in self.all_edges if owner.startswith(QUEUE) and owner == QUEUE + edge.id)
        if (edge := self.edges[owner] if owner in self.edges else next(queues, None)) is not None:
            for packed, urgent in parts[""]:
                edge.put(Message(MessageType.DATA, unpack_payload(packed), urgent=urgent))
        elif isinstance(node := self.nodes.get(owner), SavedInParts):
            into(node, {json.loads(part): state for part, state in parts.items()})
        elif node is not None:
            state, calibration = _unmark(parts[""])
            into(node, state)
            if calibration != node._calibration:
                node._leave_old_calibration()
        else:
            get_logger().warning("state.orphaned", f"keeping the saved state of {owner}, which the graph no longer has")

    def prepare_to_stop(self, will_be_saved: bool) -> None:
        for node in self.nodes.values():
            node.will_be_restored = will_be_saved

    def begin(self, *, periodic_at: float | None = None, final: bool = False) -> Changes:
        """What to write for a checkpoint; None deletes. `conclude` must follow before the next."""
        if periodic_at is not None:
            self._periodic_at = periodic_at
        nodes = {k: n for k, n in self.nodes.items() if k in self._checkpointed or (final and n.will_be_restored)}
        whole: Changes = dict.fromkeys(self.written)  # What a reload took out of the checkpoints is deleted.
        whole |= {key: contents_of(key, edge) for key, edge in self.edges.items()}
        for key, node in nodes.items():
            young = self.saving[key] is Saving.WHEN_OLD and node.held_since() > self._periodic_at
            young &= not (self._always_replayable and node in self._fed_durably)
            if isinstance(node, SavedInParts):
                self.unwritten_parts |= states_of(key, node)
            else:
                self.unwritten_parts.pop(key, None)  # From a reload that took it out, before one brought it back.
                whole |= {key: None} if young and not final else states_of(key, node)
        changes = {key: text for key, text in whole.items() if text != self.written.get(key)}
        self._in_progress = changes, list(nodes.values())
        self._has_begun = True
        return changes | self.unwritten_parts

    def conclude(self, stored: bool) -> None:
        (changes, nodes), self._in_progress = self._in_progress, ({}, [])
        has_begun, self._has_begun = self._has_begun, False
        if stored and has_begun:
            self.written = {key: text for key, text in (self.written | changes).items() if text is not None}
            self.unwritten_parts = {}
        for node in nodes:
            with node.reporting_errors():
                node.on_checkpoint(stored)


def states_of(key: str, node: Stateful) -> Changes:
    try:
        state = node.save_state()
        if isinstance(node, SavedInParts):
            return {f"{key}{PART}{json.dumps(part)}": _encode(value) for part, value in state.items()}
        if node._calibration and state is not None:
            state = {_CALIBRATION: node._calibration, "state": state}
        return {key: _encode(state)}
    except Exception:
        get_logger().error("state.unsaved", f"the state of {key} cannot be saved", exc_info=True)
        return {key: None}


def _class_of(key: str) -> str:
    return key.partition(" ")[0]


def _unmark(saved: Any) -> tuple[Any, str]:
    """A state, and the calibration that it was saved under."""
    return (saved["state"], saved[_CALIBRATION]) if isinstance(saved, dict) and _CALIBRATION in saved else (saved, "")


def _find_heirs(orphans: Mapping[str, str], newcomers: Mapping[str, Stateful]) -> dict[str, str]:
    """The new key for each old one, where a state suits just one node, and no other state suits that."""
    pairs = []
    for (old, text), (new, node) in product(orphans.items(), newcomers.items()):
        with suppress(Exception):  # A state that is unfit has no heir.
            if _class_of(old) == _class_of(new) and node._may_inherit(_unmark(json.loads(text))[0]):
                pairs.append((old, new))
    keys = [key for pair in pairs for key in pair]
    return {old: new for old, new in pairs if keys.count(old) == keys.count(new) == 1}


def contents_of(key: str, edge: Edge) -> str | None:
    try:
        return _encode([[pack_payload(msg.payload), msg.urgent] for msg in edge.pending() if msg.is_data()] or None)
    except (TypeError, ValueError):
        get_logger().error("state.unsaved", f"{key} is not saved: its payloads are neither records nor JSON values")
        return None


def _encode(state: Any) -> str | None:
    return None if state is None else json.dumps(state, separators=(",", ":"))
