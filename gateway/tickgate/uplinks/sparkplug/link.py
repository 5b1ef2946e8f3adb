"""A connection as Sparkplug wants it: a death for a will, and QoS 0, of which MQTT itself acknowledges nothing."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from tickgate.kit.uplinks import UplinkContext
from tickgate.net.mqtt import reasons
from tickgate.net.mqtt.connection import Connection
from tickgate.net.mqtt.messages import Publish, fits
from tickgate.net.mqtt.subscription import Delivery, Subscription
from tickgate.uplinks.sparkplug.messages import NAMESPACE, ROUND_BYTES, Messages, rounds
from tickgate.uplinks.sparkplug.options import SparkplugOptions

_ANSWER_TIMEOUT_S = 10.0
_GOODBYE_TIMEOUT_S = 1.0
_MAX_PACKET_BYTES = 1 << 20  # Both ways, since what is sent may come back.
_MAX_STATE_BYTES = 1024
_WITH_WILL = 0x04


class Link(Connection):
    def __init__(
        self,
        options: SparkplugOptions,
        context: UplinkContext,
        messages: Messages,
        will: Publish | None,
        on_command: Callable[[bytes], None],
        on_new_host: Callable[[], None],
    ) -> None:
        self.is_host_online = options.primary_host is None
        self._confirm, self._host = options.confirm, options.primary_host
        self._will, self._on_command, self._on_new_host = will, on_command, on_new_host
        self._command_topic, self._state_topic = messages.topic("NCMD"), f"{NAMESPACE}/STATE/{self._host}"
        self._host_time_ms: float = -1  # Of the newest STATE.
        self._is_born = self._has_host_left = False
        self._unechoed: dict[tuple[str, bytes], Publish] = {}
        self._news = asyncio.Event()
        filters = [self._command_topic, *([self._state_topic] if self._host else [])]
        filters += messages.filters() if self._confirm == "echo" else []
        super().__init__(
            options,
            (context.gateway, context.sink),
            None,
            lambda reason: context.connection_lost(options.about_broker(reason)),
            subscription=Subscription(filters, self._on_delivery, max_packet_bytes=_MAX_PACKET_BYTES + 64),
            max_packet_bytes=min(options.max_packet or _MAX_PACKET_BYTES, _MAX_PACKET_BYTES),
        )
        if will is not None:
            self._client.will_set(will.topic, will.payload, qos=1, retain=False)

    @property
    def host_absence(self) -> str:
        return (
            f'the primary host "{self._host}" is not online, so records wait. '
            f"Start it, or check primary_host and that this user may read {self._state_topic}."
        )

    async def wait_for_host(self, timeout_s: float) -> str | None:
        """Why it is not there, if it is not."""
        await self._until(lambda: self.is_host_online, timeout_s)
        return self.failure or (None if self.is_host_online else self.host_absence)

    async def deliver(self, messages: Sequence[Publish]) -> str | None:
        """Send in order, and mark each message that the broker is known to have. After a failure, it sends no more."""
        for message in messages:
            if not fits(message, self.max_packet_bytes):
                self.failure = self.failure or reasons.too_large(message.topic)
        for part in rounds([len(each.topic) + len(each.payload) for each in messages], ROUND_BYTES):
            if self.failure is None and self.is_host_online:
                self._is_born = True
                failure = await (self._send_acknowledged if self._confirm == "ack" else self._send)(messages[part])
                self.failure = self.failure or failure
            if self._has_host_left or not self.is_host_online:  # The broker had them, but nobody was listening.
                for message in messages[part]:
                    message.accepted = False
                self.failure = self.host_absence
        return self.failure

    async def close(self) -> None:
        """A node that was never born has no death to tell of, and its goodbye withdraws the will."""
        if self._is_born and self._will is not None:
            self._in_service, death = False, Publish(self._will.topic, self._will.payload)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GOODBYE_TIMEOUT_S):
                        await self.publish([death])
                if self._buffer is not None and death.accepted:
                    is_5 = self._options.protocol == "5"
                    self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, identifier=_WITH_WILL) if is_5 else None)
                    self._buffer.flush()
            finally:
                self._end(reasons.CLOSED)
        await super().close()

    async def _send_acknowledged(self, messages: Sequence[Publish]) -> str | None:
        await self.publish(messages)
        refused = next((message for message in messages if not message.accepted), None)
        if refused is None:
            return None
        for message in messages[messages.index(refused) :]:  # A host drops what follows a gap in the numbers.
            message.accepted = False
        return reasons.publish_refused(refused.topic, refused.refusal) if refused.refusal else reasons.CLOSED

    async def _send(self, messages: Sequence[Publish]) -> str | None:
        """A ping's answer shows that all before it has arrived. Only an echo shows that it was let in."""
        self._unechoed = {(each.topic, each.payload): each for each in messages if self._confirm == "echo"}
        for message in messages:
            self._client.publish(message.topic, message.payload, qos=0)
        self._client.ping()
        pings = self._client.pings
        self._pump()
        if not await self._until(lambda: self._client.pongs >= pings, _ANSWER_TIMEOUT_S):
            return reasons.SILENT
        await self._until(lambda: not self._unechoed, _ANSWER_TIMEOUT_S)
        missing = next(iter(self._unechoed.values()), None)
        for message in messages:
            if message is missing:  # A host drops what follows a gap in the numbers.
                return (
                    f"what was published to {message.topic} did not come back, so it may have been dropped. Let this "
                    "user write and read that topic in its ACL, set max_packet to its size limit, or see `confirm`."
                )
            message.accepted = True
        return None

    async def _until(self, condition: Callable[[], bool], timeout_s: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition() and self._buffer is not None:
                    self._news.clear()
                    await self._news.wait()
        return condition()

    def _on_input(self) -> None:
        super()._on_input()
        self._news.set()

    def _end(self, reason: str) -> None:
        super()._end(reason)
        self._news.set()

    def _on_delivery(self, delivery: Delivery) -> None:
        if delivery.topic == self._state_topic:
            self._on_state(delivery.payload)
        elif delivery.topic != self._command_topic:
            self._unechoed.pop((delivery.topic, delivery.payload), None)
        elif not delivery.retained:
            self._on_command(delivery.payload)

    def _on_state(self, payload: bytes) -> None:
        """A host's will has the time of its birth, so an older one is that of a connection which it has replaced."""
        try:
            state = json.loads(payload[:_MAX_STATE_BYTES])
            is_online, time_ms = state["online"], state["timestamp"]
            if not isinstance(is_online, bool) or not time_ms >= self._host_time_ms:
                return
        except (ValueError, KeyError, TypeError, RecursionError):
            return
        if is_online and time_ms > self._host_time_ms:
            self._on_new_host()
        self._host_time_ms, self.is_host_online = time_ms, is_online
        if self._is_born and not is_online and self._in_service:
            self._has_host_left = True
            self._on_lost(self.host_absence)
