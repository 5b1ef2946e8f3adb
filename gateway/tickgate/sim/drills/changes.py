"""The changed graph that a drill's reload or restart brings: `with air.every=5s`, `without air` or `with new.toml`."""

from dataclasses import dataclass
from pathlib import Path

from tickgate.config.graph import load_graph
from tickgate.config.plan import GraphPlan
from tickgate.config.toml.problems import InvalidGraph


@dataclass(frozen=True)
class GraphFile:
    """Each change is made to this text, as `tickgate set` or `remove` would make it. The file is never written."""

    path: Path
    text: str | None = None  # By default the file's.

    def changed(self, change: str) -> GraphPlan:
        """Raises ValueError."""
        from tickgate.config.edit.drafts import Drafts
        from tickgate.config.edit.edits import BadEdit

        word, rest = [*change.split(None, 1), ""][:2]
        key, is_edit, value = rest.partition("=")
        try:
            if not rest:
                raise BadEdit('say what changes, as in "with air.every=5s", "without air" or "with new.toml"')
            if word == "with" and not is_edit:
                return load_graph(self.path.parent / rest.strip("\"'"))
            drafts = Drafts(self.path, self.text)
            if word == "with":
                drafts.set(key, value)
            else:
                drafts.remove_all([name.strip() for name in rest.split(",")])
            return drafts.check()
        except (BadEdit, InvalidGraph) as error:
            raise ValueError(str(error)) from None
