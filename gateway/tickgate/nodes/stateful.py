"""Nodes whose state outlives a run."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any

from tickgate.core import Node


class Saving(Enum):
    AT_STOP = auto()  # Saved by a clean stop and consumed by the next start; a crash loses it.
    ALONGSIDE = auto()  # Saved at every checkpoint too; after a crash it may repeat a value.
    DURABLE = auto()  # Saved in one transaction with its output, so that nothing counts twice.


class Stateful(Node, ABC):
    will_be_restored = False
    """Set before `on_stop` if the state is about to be saved. Otherwise a node should emit what it holds."""

    @abstractmethod
    def saving(self, checkpoint_every_s: float) -> Saving: ...

    @abstractmethod
    def save_state(self) -> Any:
        """The state as JSON values, or None if there is nothing to keep."""

    @abstractmethod
    def restore_state(self, state: Any) -> None:
        """Take what `save_state` gave in an earlier run, perhaps with other options. Runs after `on_start`."""
