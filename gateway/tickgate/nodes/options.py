"""What a graph file's `[node.NAME]` table becomes."""

from abc import ABC, abstractmethod

from tickgate.core import Node


class NodeOptions(ABC):
    """A dataclass whose fields are the table's keys."""

    def outputs(self) -> list[str]:
        """`from = "NAME"` takes the output "out", and `from = "NAME.port"` any other."""
        return ["out"]

    @abstractmethod
    def build(self, name: str) -> Node: ...
