from collections.abc import Sequence
from dataclasses import dataclass

from tickgate.kit import OptionError
from tickgate_drivers._expanders import ExpanderSource
from tickgate_drivers.pcf8574.chip import ADDRESSES, Pcf8574Chip


@dataclass
class Pcf8574(Pcf8574Chip, ExpanderSource):
    """PCF8574, PCF8574A and PCF8575 pin expanders: switches and other inputs.

    Every input has a weak pull-up, so wire a switch between the pin and ground. A reading in which a pin has changed
    has the event `changed`, so no window merges it away. A change that is over within `every` can be missed.
    """

    checked_against = "real bytes"
    addresses = ADDRESSES
    simulator = "tickgate_drivers.pcf8574.sim:Pcf8574Model"

    def __post_init__(self) -> None:
        self.check_address()
        self.declare("up")
        if any(each.pull != "up" for each in self.wired.values()):
            raise OptionError("pins", "this chip's pull-ups cannot be turned off. Leave out `pull`")

    def inputs_beside(self, outputs: Sequence[int]) -> Sequence[int]:
        return self._inputs if self.pins else [pin for pin in range(self.pin_count) if pin not in outputs]

    def check_active_high(self, labels: list[str]) -> None:
        if labels and not self.pins:
            danger = f"that would switch on the load of {labels[0]}, which is active high, if it were ever removed"
            raise OptionError("pins", f"with no `pins`, every free pin is pulled up, and {danger}. Name the inputs")
