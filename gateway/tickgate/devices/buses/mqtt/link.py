"""Joining the driver to its topics."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from tickgate.devices.buses.links import Listener
from tickgate.devices.buses.mqtt import makers
from tickgate.devices.buses.mqtt.address import MqttAddress
from tickgate.devices.buses.mqtt.broker import Broker, Brokers, SharedBroker, Subscriber
from tickgate.devices.buses.mqtt.driver import MqttJson
from tickgate.devices.buses.mqtt.filters import from_frame, has_wildcard, match, to_frame
from tickgate.devices.buses.registry import Buses, Linker
from tickgate.kit import Unreachable

_RTL_433_REPEATS_S = 2.0
_MAX_SENDERS = 256


class Topics:
    """One source's subscription."""

    def __init__(self, driver: MqttJson, address: MqttAddress, buses: Buses) -> None:
        self._driver, self._address, self._buses = driver, address, buses
        self._open: tuple[Broker, Subscriber] | None = None

    async def open(self, on_frame: Callable[[bytes], None], on_lost: Callable[[str], None]) -> None:
        driver, machine = self._driver, self._buses.machine
        broker = machine.hardware(Brokers).broker(
            driver, lambda: self._buses.share(self._address, lambda: SharedBroker(driver, machine.worker("broker")))
        )
        guessed = driver.availability_filters if driver.availability is None else []
        told = [] if guessed else driver.availability_filters
        subscriber = Subscriber(
            driver.topic + told, guessed, lambda it: on_frame(to_frame(it.topic, it.payload, it.retained)), on_lost
        )
        self._open = broker, subscriber
        await broker.subscribe(subscriber)

    def close(self) -> None:
        if self._open is not None:
            self._open[0].unsubscribe(self._open[1])
        self._open = None


class MqttLink:
    def __init__(self, topics: Topics, driver: MqttJson) -> None:
        self._topics, self._driver = topics, driver
        self._newest: dict[object, tuple[int, float]] = {}  # Each sender's last message, and when it first came.

    async def listen(self, listener: Listener) -> NoReturn:
        lost: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

        def end(error: Exception) -> None:
            if not lost.done():
                lost.set_result(error)

        def on_frame(frame: bytes) -> None:
            try:
                if self._is_wanted(frame):
                    listener.on_frames([frame], frame + b"\n")
            except Exception as error:  # It must not reach the connection, which other sources share.
                end(error)

        try:
            await self._topics.open(on_frame, lambda reason: end(Unreachable(reason)))
            listener.on_open()
            raise await lost
        finally:
            self._topics.close()

    def _is_wanted(self, frame: bytes) -> bool:
        driver, (topic, payload, is_retained) = self._driver, from_frame(frame)
        if driver.availability_in(frame):
            return True
        if all(has_wildcard(each) and makers.is_no_device(each, topic) for each in driver.topic if match(each, topic)):
            return False
        if not is_retained and self._is_repeat(topic, payload):
            driver.report_skipped("repeat", topic, "It is a copy of the message before it, and no new reading.")
            return False
        return True

    def _is_repeat(self, topic: str, payload: bytes) -> bool:
        """Only of the sender's last message, so a door that opens, shuts and opens again is left open."""
        within_s, sender = self._driver.repeats, (topic, b"")
        if makers.is_from_rtl_433(payload):
            sensor, payload = makers.as_transmitted(payload)
            sender = topic if self._driver.splits_by_topic else "", sensor  # Two receivers may hear one sensor.
            within_s = _RTL_433_REPEATS_S if within_s is None else within_s
        if not within_s:
            return False
        now, last = asyncio.get_running_loop().time(), self._newest.get(key := hash(sender))
        if last and last[0] == hash(payload) and now < last[1] + within_s:
            return True
        self._newest.pop(key, None)
        self._newest[key] = hash(payload), now
        if len(self._newest) > _MAX_SENDERS:
            del self._newest[next(iter(self._newest))]
        return False


class MqttLinker(Linker):
    def streaming(self, driver: MqttJson, address: MqttAddress) -> MqttLink:
        return MqttLink(self.buses.make(Topics, driver, address, self.buses), driver)
