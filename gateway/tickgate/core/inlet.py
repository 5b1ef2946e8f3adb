"""What a node that chooses among its inputs may see of them."""

from tickgate.core.edge import Edge
from tickgate.core.message import Message


class Inlet:
    """A live view of the plain data on one edge. The same object stands for the edge all through a run."""

    __slots__ = ("_lane", "port")

    def __init__(self, edge: Edge) -> None:
        self.port = edge.target_port.name
        self._lane = edge._data

    @property
    def depth(self) -> int:
        return len(self._lane.queue)

    @property
    def head(self) -> Message:
        """The next message, which stays on the edge. Raises IndexError if `depth` is 0."""
        for message in self._lane.queue:
            return message
        raise IndexError(f'nothing waits on input "{self.port}"')

    def is_full(self) -> bool:
        return len(self._lane.queue) >= self._lane.edge.capacity
