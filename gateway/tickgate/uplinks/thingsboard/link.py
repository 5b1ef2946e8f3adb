"""A connection to ThingsBoard: a token for a login, and messages that go no faster than it allows."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from tickgate.kit.secrets import CredentialError, read_secret
from tickgate.kit.uplinks import RunBlocking, UplinkContext
from tickgate.net.mqtt import reasons
from tickgate.net.mqtt.connection import Connection
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.subscription import Delivery, Subscription
from tickgate.uplinks.thingsboard.limits import Limits
from tickgate.uplinks.thingsboard.options import ThingsBoardOptions
from tickgate.uplinks.thingsboard.telemetry import Message

_REQUEST, _RESPONSES = "v1/devices/me/rpc/request/1", "v1/devices/me/rpc/response/+"
_ASK_FOR_LIMITS = b'{"method":"getSessionLimits","params":{}}'
_REPLY_TIMEOUT_S = 1.0  # It follows the acknowledgement at once. A later one still counts.
_READ_TIMEOUT_S = 5.0
_MAX_REPLY_BYTES = 8192
_MAX_WAIT_S = 60.0
_LEAST_WAIT_S = 0.001
_BAD_LOGINS = ("Not authorized", "Bad user name or password")


class Link(Connection):
    def __init__(self, options: ThingsBoardOptions, context: UplinkContext, limits: Limits) -> None:
        super().__init__(
            options,
            (context.gateway, context.sink),
            None,  # ThingsBoard has no topic for a status. It sees for itself when a gateway has gone.
            lambda reason: context.connection_lost(options.about_broker(reason)),
            subscription=Subscription([_RESPONSES], self._on_reply, max_packet_bytes=_MAX_REPLY_BYTES),
            max_packet_bytes=options.max_packet,
        )
        self.retry_after_s = 0.0
        self._token = options.token_file, options.token_env
        self._limits = limits
        self._replied = asyncio.Event()

    async def open(self, run_blocking: RunBlocking) -> None:
        token = await self._read_token(run_blocking)
        if token:
            self._client.username_pw_set(token)
        try:
            await super().open(run_blocking)
        except LinkError as error:
            if token and str(error) in [reasons.login_refused(code, self._options) for code in _BAD_LOGINS]:
                raise LinkError("it refused the access token. Copy it again from the gateway's device.") from None
            raise
        await self.deliver([Message(_REQUEST, _ASK_FOR_LIMITS)])
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPLY_TIMEOUT_S if self.failure is None else 0):
                await self._replied.wait()
        if self.failure is not None:
            raise LinkError(self.failure)
        if self._limits.is_gateway is False:
            raise LinkError('this login is that of a plain device. Turn on "Is gateway" in the device\'s details.')

    async def deliver(self, messages: Sequence[Message]) -> None:
        """Send in order, and mark each message as it is answered. It stops at the first burst that has a refusal."""
        left, limits = deque(messages), self._limits
        while left and self.failure is None:
            wait_s = limits.wait_s(left[0].points, self._loop.time())
            if wait_s > _MAX_WAIT_S:
                self.failure = "its rate limit is used up. Send less, with a window or `every`, or raise the limit."
                self.retry_after_s = wait_s
                return
            if wait_s > _LEAST_WAIT_S:
                await asyncio.sleep(wait_s)
                continue
            burst: list[Message] = []
            while left and (not burst or not limits.wait_s(left[0].points, self._loop.time())):
                burst.append(left.popleft())
                limits.spend(burst[-1].points, self._loop.time())
            await self.publish(burst)
            if not all(message.accepted for message in burst):
                self._note_refusal(burst)
                return
            limits.note_success(self._loop.time())

    def _note_refusal(self, burst: Sequence[Message]) -> None:
        """Under MQTT 3.1.1, ThingsBoard can only hang up. A device that it will not make is met with silence."""
        answered = [message for message in burst if message.refusal != reasons.IGNORED]
        has_hung_up = self._options.protocol != "5" and self.failure == reasons.dropped(self._options, sending=True)
        if reasons.is_over_rate(answered, self.failure) or has_hung_up:
            self._limits.note_refusal(len(burst), sum(message.points for message in burst), self._loop.time())

    async def _read_token(self, run_blocking: RunBlocking) -> str | None:
        try:
            token = await run_blocking(partial(read_secret, "token", *self._token), _READ_TIMEOUT_S)
        except CredentialError as error:
            raise LinkError(str(error)) from None
        except TimeoutError:
            raise LinkError("reading the token does not finish. Check the disk.") from None
        if token and not (token.strip().isprintable() and token.strip()):
            raise LinkError("the token is not one line of text. Put only the access token in its file or variable.")
        return token and token.strip()

    def _on_reply(self, delivery: Delivery) -> None:
        self._limits.read(delivery.payload[:_MAX_REPLY_BYTES])
        self._replied.set()
