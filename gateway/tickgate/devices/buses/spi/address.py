"""Which chip select of which SPI bus a chip is on."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tickgate.devices.buses.addresses import Address, BusUser, Problems
from tickgate.kit import OptionError, SPIDriver, option

SPIDEV = re.compile(r"/dev/spidev(\d+)\.(\d+)")


@dataclass(frozen=True)
class SPIAddress(Address):
    bus_name = "spi"

    bus: int | str = option(0, help="The bus's number, or the path of one chip select's device.", min=0)
    chip_select: int = option(0, help="The line that selects the chip: 0 for a Pi's CE0, 1 for CE1.", min=0, max=255)
    speed_hz: int = option(1_000_000, help="The clock's rate. Lower it for long wires.", min=10_000, max=50_000_000)

    def __post_init__(self) -> None:
        if not str(self.bus).isdecimal():
            if not (str(self.bus).startswith("/") and str(self.bus).isprintable()):
                raise OptionError("bus", 'must be a number such as 0, or a path such as "/dev/spidev0.1"')
            if self.chip_select:
                raise OptionError("chip_select", "the path in `bus` names a chip select already. Remove one of the two")

    @property
    def path(self) -> str:
        return f"/dev/spidev{int(self.bus)}.{self.chip_select}" if str(self.bus).isdecimal() else str(self.bus)

    @property
    def key(self) -> object:
        return self.path

    def for_driver(self, driver: SPIDriver, given: Collection[str]) -> Self:
        return self if "speed_hz" in given else replace(self, speed_hz=driver.default_speed_hz)

    @classmethod
    def defaults_from(cls, driver: SPIDriver) -> dict[str, Any]:
        return {"speed_hz": driver.default_speed_hz}

    @classmethod
    def check_sharing(cls, users: Sequence["SPIUser"], problems: Problems) -> None:
        first: dict[str, SPIUser] = {}
        for user in users:
            if (other := first.setdefault(user.address.path, user)) is not user:
                clash = f"{user.address.path} is also the chip select of {other.label}"
                fix = "give each chip its own `chip_select`, and name all of a chip's inputs in one source"
                problems.error((*user.path, "chip_select"), f"{clash}; {fix}")


SPIUser = BusUser[SPIAddress, SPIDriver]
