"""Where a source's messages come from. The driver's own keys say that."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from tickgate.devices.buses.addresses import Address, BusUser, Problems
from tickgate.net.mqtt.options import BrokerOptions

_HELD_BYTES = 300_000  # A message, and what it is parsed into.


@dataclass(init=False, unsafe_hash=True)
class MqttAddress(Address):
    bus_name = "mqtt"
    frames_a_read = 64

    topics: tuple[str, ...] = field(init=False)  # These are no keys of the table.
    login: tuple[object, ...] = field(init=False, repr=False)

    def __init__(self, topics: tuple[str, ...] = (), login: tuple[object, ...] = ()) -> None:
        self.topics, self.login = topics, login

    @property
    def key(self) -> object:
        return self.login

    @property
    def is_on_network(self) -> bool:
        return True

    def held_bytes(self, driver: Any) -> int:
        return _HELD_BYTES

    def for_driver(self, driver: Any, given: Collection[str]) -> Self:
        login = (driver.address, *(getattr(driver, key.name) for key in fields(BrokerOptions) if key.name != "url"))
        return type(self)(tuple(driver.topic), login)

    @classmethod
    def check_sharing(cls, users: Sequence[BusUser[Any, Any]], problems: Problems) -> None:
        for user in users:
            for key, warning in user.driver.warnings().items():
                problems.warn((*user.path, key), warning)
        first: dict[object, BusUser[Any, Any]] = {}
        for user in (user for user in users if user.driver.client_id):
            driver = user.driver
            other = first.setdefault((str(driver.address), driver.url_file, driver.url_env, driver.client_id), user)
            if other.address.key != user.address.key:
                cause = f"{other.label} has it too, with other keys for the broker, so each would evict the other"
                problems.error((*user.path, "client_id"), f"{cause}. Make those keys the same, or choose another")
