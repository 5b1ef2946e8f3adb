"""Which parts of a graph are on one board, and so share its power, its wires and its terminals."""

from collections.abc import Hashable
from typing import NamedTuple

from tickgate.config.plan import SourcePlan
from tickgate.kit.drivers import board_number_of


class Board(NamedTuple):
    bus: str
    place: object
    number: Hashable  # Among those on its bus or port.

    @property
    def is_chip(self) -> bool:
        """Only one model can answer at an I2C address, so it serves the chip's source as well as its outputs."""
        return self.bus == "i2c"


def board_of(part: SourcePlan) -> Board | None:
    """None for a source whose device can have no outputs of the graph."""
    if (number := board_number_of(part.driver)) is None:
        return None
    address = part.address
    return Board(address.bus_name, address if address.key is None else address.branch, *number)
