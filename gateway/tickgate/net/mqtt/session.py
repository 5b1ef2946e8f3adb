"""Logging in to a broker, subscribing, and staying connected. A session is never reopened."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from paho.mqtt.enums import MQTTErrorCode

from tickgate.kit.uplinks import RunBlocking
from tickgate.net.mqtt import reasons
from tickgate.net.mqtt.dial import LinkError, dial, load_credentials, look_up, tunnel
from tickgate.net.mqtt.options import BrokerOptions
from tickgate.net.mqtt.socket_buffer import BufferedClient, SocketBuffer
from tickgate.net.mqtt.subscription import Delivery, Grant, Subscription
from tickgate.net.mqtt.topics import escape

if TYPE_CHECKING:
    from socket import socket

    from paho.mqtt.client import ConnectFlags, DisconnectFlags, MQTTMessage
    from paho.mqtt.properties import Properties
    from paho.mqtt.reasoncodes import ReasonCode

_CONNECT_TIMEOUT_S = 5.0
_CHECKS_PER_KEEPALIVE = 4  # So a ping leaves by 1.25 keepalives, and the broker allows 1.5.
_PONG_LOOK_S = 0.1

# Nothing on a cloned SD card differs from its twin, and two clients with one id evict each other.
_PROCESS_SUFFIX = os.urandom(4).hex()


class Session:
    """It calls `on_lost` if it drops while idle. To publish too, use a `Connection`."""

    def __init__(
        self,
        options: BrokerOptions,
        names: Sequence[str],
        on_lost: Callable[[str], None],
        subscription: Subscription | None,
    ) -> None:
        self.failure: str | None = None  # Why it ended.
        self.grant = Grant()
        self._options = options
        self._on_lost = on_lost
        self._subscription = subscription
        self._unconfirmed_filters = subscription.filters if subscription else ()
        self._asides: dict[int | None, Callable[[bool], None]] = {}
        self._heard: deque[Delivery] = deque()
        self._loop = asyncio.get_running_loop()
        self._buffer: SocketBuffer | None = None
        self._logged_in = False
        self._in_service = False  # From the end of `open` to the start of its goodbye.
        self._keepalive_s = round(options.keepalive)
        self._waiter: asyncio.Future[None] | None = None
        self._timers: dict[Callable[[], None], asyncio.TimerHandle] = {}
        client_id = options.client_id or "-".join(["tickgate", *map(escape, names), _PROCESS_SUFFIX])
        self._client = BufferedClient(client_id, options.protocol, subscription)
        self._client.on_connect = self._on_connack
        self._client.on_disconnect = self._on_disconnect
        self._client.on_subscribe = self._on_suback
        self._client.on_message = self._on_message

    @property
    def has_logged_in(self) -> bool:
        return self._logged_in

    async def open(self, run_blocking: RunBlocking) -> None:
        """Log in and subscribe, or raise LinkError and leave nothing open."""
        password, tls = await load_credentials(self._options, run_blocking, _CONNECT_TIMEOUT_S)
        address = self._options.address
        if self._options.via:
            sock = await tunnel(self._options.via, address, tls, run_blocking, _CONNECT_TIMEOUT_S)
            deadline = self._loop.time() + _CONNECT_TIMEOUT_S
        else:
            endpoints = await look_up(address, run_blocking)
            deadline = self._loop.time() + _CONNECT_TIMEOUT_S
            sock = await dial(address.host, endpoints, tls, run_blocking, _CONNECT_TIMEOUT_S)
        self._buffer = self._client.buffer = self._buffer_for(sock)
        try:
            if username := self._options.username or address.username:
                self._client.username_pw_set(username, password and os.fsencode(password))  # type: ignore[arg-type]
            self._client.log_in(address.host, address.port, self._keepalive_s)
            self._buffer.flush()
            async with asyncio.timeout_at(deadline):
                await self._wait()
        except TimeoutError:
            self._end(reasons.silent_on_login(address))
        except BaseException:
            self._end(reasons.CLOSED)
            raise
        if self.failure is not None:
            raise LinkError(self.failure)
        self._in_service = True
        self._after(self._keepalive_s / _CHECKS_PER_KEEPALIVE, self._keep_alive)

    async def subscribe_again(self) -> None:
        """The broker then sends its retained messages anew. It waits for the answer, with no deadline."""
        if self._buffer is not None and self._subscription is not None:
            self._unconfirmed_filters = self._subscription.filters
            self._client.ask_for_messages(self._subscription)
            self._buffer.flush()
            await self._wait()

    def subscribe_aside(self, topic_filter: str, on_answer: Callable[[bool], None]) -> None:
        """At QoS 0. `on_answer` hears whether it was granted, and a refusal ends nothing."""
        if self._buffer is not None:
            self._asides[self._client.subscribe(topic_filter, 0)[1]] = on_answer
            self._buffer.flush()

    async def answers(self) -> bool:
        """Whether the broker answers a ping."""
        if self._buffer is not None and not self._client.awaits_pong():
            self._client.ping()
            self._buffer.flush()
        while self._buffer is not None and self._client.awaits_pong():  # The keepalive ends the wait.
            await asyncio.sleep(_PONG_LOOK_S)
        return self._buffer is not None

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        """Give them in their order of arrival. Once the connection has ended, the broker sends them again instead."""
        if self._buffer is not None:
            from tickgate.net.mqtt.bulk import acknowledgements

            self._buffer.send(acknowledgements(packet_ids))
            self._buffer.flush()

    def listen(self, wanted: bool) -> None:
        """While not wanted, nothing is read; so a pause that outlasts the keepalive ends the connection."""
        if self._buffer is not None:
            self._buffer.listen(wanted)

    # What publishing adds to.

    def _take_limits(self, limits: Properties | None) -> str | None:
        """Why a broker with these will not do, if it will not."""
        return None

    def _pump(self) -> None:
        if self._buffer is not None:
            self._buffer.flush()

    def _awaits_answers(self) -> bool:
        return bool(self._unconfirmed_filters)

    def _why_broken(self) -> str:
        if self._logged_in:
            return reasons.dropped(self._options, sending=False)
        return reasons.hung_up_on_login(self._options, False)

    # The socket, the broker's packets, and the timers.

    def _buffer_for(self, sock: socket) -> SocketBuffer:
        if not self._options.address.is_websocket:
            return SocketBuffer(sock, self._on_input, self._on_broken)
        from tickgate.net.mqtt.websocket import WebSocketBuffer

        return WebSocketBuffer(sock, self._on_input, self._on_broken, self._options.address)

    def _wait(self) -> asyncio.Future[None]:
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> bool:
        """Whether a caller was waiting."""
        waiter, self._waiter = self._waiter, None
        if waiter is None or waiter.done():
            return False
        waiter.set_result(None)
        return True

    def _on_input(self) -> None:
        while self._buffer is not None and self._buffer.incoming:
            if self._logged_in and self._subscription and self._subscription.manual_ack:
                self._heard += self._client.take_publishes()
                if self._client.awaits_rest():
                    break
            try:
                failed = self._client.loop_read() != MQTTErrorCode.MQTT_ERR_SUCCESS
            except Exception:  # paho's decoders raise errors of many kinds.
                failed = True
            if failed:
                self._end(reasons.garbled(self._options, self._logged_in))
        if self._buffer is not None and self._client.want_write():  # paho only queues what a callback sends.
            self._client.loop_write()
        while self._heard and self._subscription:  # Outside paho, so that a listener's error is not the broker's.
            self._subscription.on_message(self._heard.popleft())
        self._pump()
        if self._logged_in and not self._awaits_answers():
            self._wake()

    def _on_broken(self) -> None:
        self._end((self._buffer and self._buffer.fault) or self._why_broken())

    def _on_connack(self, _: Any, __: Any, flags: ConnectFlags, code: ReasonCode, limits: Properties | None) -> None:
        if code.is_failure:
            self._end(reasons.login_refused(str(code), self._options))
            return
        if refusal := self._take_limits(limits):
            self._end(reasons.login_refused(refusal, self._options))
            return
        self._logged_in = True
        self._keepalive_s = getattr(limits, "ServerKeepAlive", 0) or self._keepalive_s
        self.grant = Grant(flags.session_present, getattr(limits, "SessionExpiryInterval", None))
        if flags.session_present and self._subscription and self._subscription.former_filters:
            self._client.unsubscribe(list(self._subscription.former_filters))
        if self._subscription and self._unconfirmed_filters:
            self._client.ask_for_messages(self._subscription)

    def _on_suback(self, _: Any, __: Any, packet_id: int, codes: list[ReasonCode], ___: Any) -> None:
        if on_answer := self._asides.pop(packet_id, None):
            on_answer(not codes[0].is_failure)
            return
        for topic_filter, code in zip(self._unconfirmed_filters, codes, strict=True):
            if code.is_failure:
                self._end(reasons.subscription_refused(topic_filter, str(code)))
            self.grant.qos = min(self.grant.qos, code.value)
        self._unconfirmed_filters = ()

    def _on_message(self, _: Any, __: Any, message: MQTTMessage) -> None:
        payload, notes = bytes(message.payload), getattr(message.properties, "UserProperty", ())
        self._heard.append(Delivery(message.topic, payload, message.retain, message.mid, message.dup, notes))

    def _on_disconnect(self, _: Any, __: Any, flags: DisconnectFlags, code: ReasonCode, ___: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._end(reasons.dismissed(str(code)))

    def _after(self, delay_s: float, callback: Callable[[], None]) -> None:
        self._timers[callback] = self._loop.call_later(delay_s, callback)

    def _keep_alive(self) -> None:
        self._after(self._keepalive_s / _CHECKS_PER_KEEPALIVE, self._keep_alive)
        self._client.loop_misc()
        if self._client.socket() is None:
            self._end(reasons.SILENT)
        self._pump()

    def _end(self, reason: str) -> None:
        if self._buffer is None:
            return
        self.failure = reason
        self._buffer.hang_up()
        self._buffer = None
        self._heard.clear()
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()
        if not self._wake() and self._in_service:
            self._on_lost(reason)
