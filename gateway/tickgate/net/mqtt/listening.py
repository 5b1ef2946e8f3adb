"""A connection that only listens, and whose topics come and go."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from tickgate.net.mqtt import reasons
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.options import BrokerOptions
from tickgate.net.mqtt.session import Session
from tickgate.net.mqtt.subscription import Delivery, Subscription

_ANSWER_S = 10.0
_MAX_PACKET_BYTES = 2**20


class Listening(Session):
    """It keeps no session, and takes messages at QoS 0. So each comes at most once, and none comes late."""

    def __init__(
        self, options: BrokerOptions, on_message: Callable[[Delivery], None], on_lost: Callable[[str], None]
    ) -> None:
        subscription = Subscription((), on_message, max_packet_bytes=_MAX_PACKET_BYTES, is_for_commands=True)
        super().__init__(options, ("sources", os.urandom(2).hex()), on_lost, subscription)
        self._asked: dict[int | None, asyncio.Future[Any]] = {}

    async def add(self, topic_filter: str) -> str | None:
        """Why the broker refused it, if it did. It sends the retained messages anew. Raises LinkError."""
        code = None
        if self._buffer is not None:
            _, packet_id = self._client.subscribe(topic_filter, 0)
            self._asked[packet_id] = answer = self._loop.create_future()
            self._buffer.flush()
            try:
                code = await asyncio.wait_for(answer, _ANSWER_S)
            except TimeoutError:
                self._end(reasons.SILENT)
            finally:
                del self._asked[packet_id]
        if code is None or self.failure:
            raise LinkError(self.failure)
        return reasons.subscription_refused(topic_filter, str(code)) if code.is_failure else None

    def remove(self, topic_filter: str) -> None:
        if self._buffer is not None:
            self._client.unsubscribe(topic_filter)
            self._buffer.flush()

    def leave(self) -> None:
        self._in_service = False
        if self._buffer is not None:
            self._client.disconnect()
            self._buffer.flush()
        self._end(reasons.CLOSED)

    def _on_suback(self, _: Any, __: Any, packet_id: int, codes: list[Any], ____: Any) -> None:
        if (answer := self._asked.get(packet_id)) and not answer.done():
            answer.set_result(codes[0])

    def _end(self, reason: str) -> None:
        super()._end(reason)
        for answer in self._asked.values():
            if not answer.done():
                answer.set_result(None)
