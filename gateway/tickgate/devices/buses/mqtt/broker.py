"""One connection to a broker, for all the sources that log in to it in the same way."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from tickgate.devices.buses.mqtt.driver import MqttJson
from tickgate.devices.buses.mqtt.filters import match
from tickgate.devices.machine import Hardware
from tickgate.kit import Unreachable
from tickgate.kit.blocking import Worker
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.options import BrokerOptions
from tickgate.net.mqtt.subscription import Delivery

if TYPE_CHECKING:
    from tickgate.net.mqtt.listening import Listening

_RETRY_S = (0.0, 1.0, 1.0, 2.0, 2.0, 5.0, 5.0, 10.0)  # From one try to the next; the last repeats.
_STEADY_S = 60.0  # A connection that lasts so long is no failed try.
_COPY_S = 0.1


@dataclass(eq=False)
class Subscriber:
    filters: Sequence[str]
    optional_filters: Sequence[str]  # Guesses, which the broker may refuse.
    on_message: Callable[[Delivery], None]
    on_lost: Callable[[str], None]

    @property
    def all_filters(self) -> list[str]:
        return [*self.filters, *self.optional_filters]

    def wants(self, topic: str) -> bool:
        return any(match(each, topic) for each in self.all_filters)


class Broker(Protocol):
    async def subscribe(self, subscriber: Subscriber) -> None:
        """Raises Unreachable."""

    def unsubscribe(self, subscriber: Subscriber) -> None:
        """Follows every `subscribe`, even one that failed."""


class Brokers(Hardware):
    bus_name = "mqtt"

    def broker(self, driver: MqttJson, real: Callable[[], Broker]) -> Broker:
        return real()


class SharedBroker:
    def __init__(self, options: BrokerOptions, worker: Worker) -> None:
        self._options, self._worker = options, worker
        self._subscribers: list[Subscriber] = []
        self._connection: Listening | None = None
        self._opening: asyncio.Task[str | None] | None = None
        self._tries, self._tried_at = 0, -math.inf
        self._last: tuple[Delivery, int, float] | None = None  # With how many copies may follow, and until when.

    async def subscribe(self, subscriber: Subscriber) -> None:
        if self._connection is None:
            if self._opening is None or self._opening.done():
                self._opening = asyncio.create_task(self._open())
            if failure := await asyncio.shield(self._opening):
                raise self._unreachable(failure)
        if (connection := self._connection) is None:
            raise self._unreachable("it hung up just after the login. Its log should say more.")
        self._subscribers.append(subscriber)
        try:
            for each in subscriber.all_filters:
                if (refusal := await connection.add(each)) and each in subscriber.filters:
                    raise self._unreachable(refusal)
        except LinkError as error:
            raise self._unreachable(str(error)) from None

    def unsubscribe(self, subscriber: Subscriber) -> None:
        if self._connection is not None and subscriber in self._subscribers:
            self._subscribers.remove(subscriber)
            for each in set(subscriber.all_filters) - self._filters():
                self._connection.remove(each)

    def close(self) -> None:
        if self._opening is not None:
            self._opening.cancel()
        if self._connection is not None:
            self._connection.leave()
        self._connection = None
        self._worker.close()

    async def _open(self) -> str | None:
        from tickgate.net.mqtt.listening import Listening  # paho is slow to import, and `check` needs none of it.

        loop = asyncio.get_running_loop()
        if loop.time() > self._tried_at + _STEADY_S:
            self._tries = 0
        await asyncio.sleep(max(0.0, self._tried_at + _RETRY_S[min(self._tries, len(_RETRY_S) - 1)] - loop.time()))
        self._tries, self._tried_at = self._tries + 1, loop.time()
        connection = Listening(self._options, self._on_message, self._on_lost)
        try:
            await connection.open(self._worker.call)
        except LinkError as error:
            return str(error)
        self._connection = connection
        return None

    def _filters(self) -> set[str]:
        return {each for subscriber in self._subscribers for each in subscriber.all_filters}

    def _on_message(self, message: Delivery) -> None:
        """A broker may send a copy for each filter that matches, one straight after another."""
        now = asyncio.get_running_loop().time()
        if self._last and self._last[0] == message and self._last[1] and now < self._last[2] and not message.retained:
            self._last = message, self._last[1] - 1, self._last[2]
            return
        matching = {each for each in self._filters() if match(each, message.topic)}
        self._last = message, max(0, len(matching) - 1), now + _COPY_S
        for subscriber in self._subscribers:
            if not matching.isdisjoint(subscriber.all_filters):
                subscriber.on_message(message)

    def _on_lost(self, reason: str) -> None:
        subscribers, self._subscribers, self._connection = self._subscribers, [], None
        for subscriber in subscribers:
            subscriber.on_lost(self._options.about_broker(reason))

    def _unreachable(self, reason: str) -> Unreachable:
        return Unreachable(self._options.about_broker(reason))
