"""A broker for each simulated source, with no socket. Unplugged, it is the broker that is gone; hung, the devices."""

import asyncio
from collections.abc import Callable
from typing import Any, NoReturn

from tickgate.devices.buses.addresses import BusUser
from tickgate.devices.buses.mqtt.broker import Broker, Brokers, Subscriber
from tickgate.devices.buses.mqtt.driver import MqttJson
from tickgate.devices.buses.sim import Device, Simulator
from tickgate.devices.machine import Machine
from tickgate.kit import Unreachable
from tickgate.net.mqtt.subscription import Delivery

_FIRST_S = 1.0


class SimulatedBrokers(Simulator, Brokers):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._brokers: list[_SimulatedBroker] = []

    def attach(self, device: Device, user: BusUser[Any, Any]) -> None:
        self._brokers = [each for each in self._brokers if not each.device.is_removed]
        self._brokers.append(_SimulatedBroker(device, user.driver))

    def broker(self, driver: MqttJson, real: Callable[[], Broker]) -> Broker:
        """A graph that is read again has equal drivers, and not the same ones."""
        return max(
            self._brokers,
            key=lambda each: (
                not each.device.is_removed,
                each.driver is driver,
                (each.driver, each.driver.paths, each.driver.named) == (driver, driver.paths, driver.named),
            ),
        )


class _SimulatedBroker:
    def __init__(self, device: Device, driver: MqttJson) -> None:
        self.device, self.driver = device, driver
        self._publishing: dict[Subscriber, asyncio.Task[NoReturn]] = {}
        self._due_at: float | None = None
        device.on_unplug = self._hang_up

    async def subscribe(self, subscriber: Subscriber) -> None:
        if self.device.model is None:
            raise Unreachable(self.driver.about_broker("connection refused. Check that the broker is running."))
        self._publishing[subscriber] = asyncio.create_task(self._publish(subscriber))

    def unsubscribe(self, subscriber: Subscriber) -> None:
        if task := self._publishing.pop(subscriber, None):
            task.cancel()

    def _hang_up(self) -> None:
        self._due_at = None
        for subscriber in list(self._publishing):
            self.unsubscribe(subscriber)
            subscriber.on_lost(self.driver.about_broker("the connection was lost. Check the broker and the network."))

    async def _publish(self, subscriber: Subscriber) -> NoReturn:
        device = self.device
        while True:
            now = device.world.now()
            if self._due_at is None or self._due_at < now:
                self._due_at = now + _FIRST_S
            await asyncio.sleep(self._due_at - now)
            self._due_at = device.world.now() + device.model.period_s
            for topic, payload in () if device.is_hung else device.model.speak(self.driver):
                if subscriber.wants(topic):
                    subscriber.on_message(Delivery(topic, device.through_noise(payload), False, 0))
