"""Which I2C bus a chip is on. Its address on that bus is an option of its driver."""

from collections.abc import Sequence
from dataclasses import dataclass

from tickgate.devices.buses.addresses import Address, BusUser, Problems
from tickgate.kit import I2CDriver, OptionError, option
from tickgate.kit.drivers import SharedChip


@dataclass(frozen=True)
class I2CAddress(Address):
    bus_name = "i2c"

    bus: int | str = option(1, help="The bus's number, or a device path.", min=0)

    @property
    def path(self) -> str:
        return f"/dev/i2c-{self.bus}" if str(self.bus).isdecimal() else str(self.bus)

    @property
    def key(self) -> object:
        return self.path

    @classmethod
    def check_sharing(cls, users: Sequence["I2CUser"], problems: Problems) -> None:
        chips: dict[tuple[str, int], list[I2CUser]] = {}
        for user in users:
            path, address = user.address.path, user.driver.address
            mates = chips.setdefault((path, address), [])
            if other := next((mate for mate in mates if not _can_share(user, mate)), None):
                clash = f"address {address:#04x} on {path} is also that of {other.label}"
                is_one_chip = isinstance(user.driver, SharedChip) and user.driver_name == other.driver_name
                fix = "name all of a chip's inputs in one source" if is_one_chip else "two chips cannot share one"
                problems.error((*user.path, "address"), f"{clash}; {fix}")
            else:
                mates.append(user)
        for mates in chips.values():
            for user in mates:
                try:
                    if isinstance(user.driver, SharedChip):
                        user.driver.share_chip({mate.label: mate.driver for mate in mates})
                        user.driver.check_active_high([mate.label for mate in mates if mate.is_active_high])
                except OptionError as error:
                    problems.error((*user.path, error.key), str(error))


I2CUser = BusUser[I2CAddress, I2CDriver]


def _can_share(one: I2CUser, other: I2CUser) -> bool:
    """A chip may have one source and several outputs. Drivers of one name, or from one file, are of one chip."""
    kinds = {user.driver_name.partition(":")[0].lower() for user in (one, other)}
    return len(kinds) == 1 and "output" in (one.path[0], other.path[0])
