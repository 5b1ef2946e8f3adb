"""Which I2C bus a chip is on. Its address on that bus is an option of its driver."""

from collections.abc import Sequence
from dataclasses import dataclass

from tickgate.devices.buses.addresses import Address, BusUser, Problems
from tickgate.kit import I2CDriver, NoReply, OptionError, option
from tickgate.kit.drivers import SharedChip

SWITCH_ADDRESSES = range(0x70, 0x78)


class KernelOwned(NoReply):
    """A driver in the kernel has the address."""


@dataclass(frozen=True, kw_only=True)
class Mux:
    """One channel of a TCA9548A switch."""

    address: int = option(0x70, help="The switch's: 0x70 to 0x77.")
    channel: int = option(help="The one that the chip is on.", min=0, max=7)

    def __post_init__(self) -> None:
        if self.address not in SWITCH_ADDRESSES:
            raise OptionError("address", f"a TCA9548A cannot be at {self.address:#04x}. Use 0x70 to 0x77")

    def __str__(self) -> str:
        return f"channel {self.channel} of switch {self.address:#04x}"


@dataclass(frozen=True)
class I2CAddress(Address):
    bus_name = "i2c"

    bus: int | str = option(1, help="The bus's number, or a device path.", min=0)
    mux: Mux | None = option(None, help="For a chip behind a TCA9548A switch, as in { address = 0x70, channel = 3 }.")

    @property
    def path(self) -> str:
        return f"/dev/i2c-{self.bus}" if str(self.bus).isdecimal() else str(self.bus)

    @property
    def key(self) -> object:
        return self.path

    @property
    def branch(self) -> object:
        return self.path if self.mux is None else (self.path, self.mux)

    @classmethod
    def check_sharing(cls, users: Sequence["I2CUser"], problems: Problems) -> None:
        _check_switches(users, problems)
        chips: dict[tuple[object, int], list[I2CUser]] = {}
        for user in users:
            path, mux, address = user.address.path, user.address.mux, user.driver.address
            mates = chips.setdefault((user.address.branch, address), [])
            if other := next((mate for mate in mates if not _can_share(user, mate)), None):
                clash = f"address {address:#04x} on {mux or path} is also that of {other.label}"
                is_one_chip = isinstance(user.driver, SharedChip) and user.driver_name == other.driver_name
                fix = "two chips cannot share one, unless each has its own channel of a switch (`mux`)"
                fix = "name all of a chip's inputs in one source" if is_one_chip else fix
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


def _check_switches(users: Sequence[I2CUser], problems: Problems) -> None:
    """Whatever is on the bus itself, a switch included, answers on every channel."""
    switches = {(user.address.path, mux.address): user for user in users if (mux := user.address.mux)}
    on_bus = {(user.address.path, user.driver.address): user for user in users if not user.address.mux}
    for user in users:
        place = path, address = user.address.path, user.driver.address
        if other := switches.get(place):
            clash = f"address {address:#04x} on {path} is also that of the switch of {other.label}"
            problems.error((*user.path, "address"), f"{clash}; move the switch to another with its pins A0 to A2")
        elif user.address.mux and (other := on_bus.get(place)):
            clash = f"address {address:#04x} is also that of {other.label}, which is on {path} itself"
            problems.error((*user.path, "mux"), f"{clash} and so answers on every channel; give it a channel too")


def _can_share(one: I2CUser, other: I2CUser) -> bool:
    """A chip may have one source and several outputs. Drivers of one name, or from one file, are of one chip."""
    kinds = {user.driver_name.partition(":")[0].lower() for user in (one, other)}
    return len(kinds) == 1 and "output" in (one.path[0], other.path[0])
