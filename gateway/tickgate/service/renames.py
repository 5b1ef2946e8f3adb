"""The state folder's list of renames, and following a new one while the gateway runs. It is a stored format.

`tickgate rename` first notes a rename as begun, then edits the graph, then notes it as done. One that is only begun
counts if the graph has been edited. The store and history each remember which renames they have followed, and catch up
when they are next used. So wherever a crash comes, the state matches the graph at the next start.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tickgate.config.plan import GraphPlan
from tickgate.delivery.checkpoints.graph_state import Changes, GraphState
from tickgate.delivery.renaming import follow_renames, renamed_key, renamed_states
from tickgate.delivery.spooler import Spooler
from tickgate.delivery.store.database import Store
from tickgate.delivery.store.disk import DiskFault
from tickgate.nodes.options import NodeContext
from tickgate.readings.renames import Rename, Renames
from tickgate.service.folders import RENAMES_FILE, write_if_changed
from tickgate.service.plan_diff import Part

FORMAT_VERSION = 1
MAX_RENAMES = 1000


@dataclass
class Journal:
    done: list[Rename] = field(default_factory=list)
    begun: Rename | None = None

    @classmethod
    def read(cls, folder: Path) -> "Journal":
        """Raises ValueError, with the cause."""
        file = folder / RENAMES_FILE
        try:
            saved = json.loads(file.read_bytes())
            if (version := saved["format"]) <= FORMAT_VERSION:
                return cls([Rename(**each) for each in saved["done"]], saved["begun"] and Rename(**saved["begun"]))
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{file}: {getattr(error, 'strerror', 'it is damaged')}") from None
        raise ValueError(f"{file}: its format is version {version}, and this release reads up to {FORMAT_VERSION}")

    def write(self, folder: Path) -> None:
        text = json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=1)
        write_if_changed(folder / RENAMES_FILE, text.encode(), 0o640)

    def finish(self) -> None:
        self.done, self.begun = [*self.done, *filter(None, [self.begun])], None


def with_renames(plan: GraphPlan, folder: Path) -> GraphPlan:
    """A list that cannot be read is no reason not to collect."""
    try:
        journal = Journal.read(folder)
    except ValueError as error:
        fix = "Renamed parts may show under both names. Restore it from a backup, or delete it"
        return replace(plan, warnings=[*plan.warnings, f"{error}. {fix}"])
    parts: list[Part] = [*plan.origins, *plan.nodes, *plan.sinks]
    names = {*(part.name for part in parts), *plan.unit_ranges}
    if (begun := journal.begun) and begun.new in names and begun.old not in names:
        journal.finish()
        with suppress(OSError):
            journal.write(folder)
    return replace(plan, renames=Renames(journal.done, names)) if journal.done else plan


async def take_up_renames(spooler: Spooler, old: GraphPlan, plan: GraphPlan) -> dict[str, str]:
    """For a reload, which has the disk's turn. Gives the states on disk.

    Raises DiskFault or a node's ValueError, having changed nothing.
    """
    renames = plan.renames
    assert renames is not None

    def follow(store: Store) -> dict[str, str]:
        follow_renames(store, renames)
        return store.read_states()

    for node in plan.nodes:  # A user's node may raise, and after the store has changed there is no way back.
        labels = [edge.label for edge in node.edges]
        node.options.build(NodeContext(node.name, plan.gateway.name, labels, True, plan.gateway.timezone))
    if spooler.checkpoints.outage is not None:
        raise DiskFault
    stored = await spooler.disk.transact(follow)
    for rename in renames.since(old.renames):
        _move_states(spooler.checkpoints.state, rename)
        if rename.section == "sink":
            spooler.rename_sink(rename.old, rename.new)
    with suppress(DiskFault):  # A removed sink may have left records under the new name.
        await spooler._transact_and_recount(lambda store: None)
    return stored


def _move_states(state: GraphState, rename: Rename) -> None:
    """Those of the graph that is about to be replaced, so that the new one finds its heirs."""
    earlier = state.on_handing_over

    def on_handing_over(states: Changes) -> Changes:
        return renamed_states(rename, earlier(states))

    state.nodes = {renamed_key(rename, key): node for key, node in state.nodes.items()}
    state.written = renamed_states(rename, state.written)
    state.unwritten_parts = renamed_states(rename, state.unwritten_parts)
    state.on_handing_over = on_handing_over
