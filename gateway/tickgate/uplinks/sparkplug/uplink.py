"""The `sparkplug` sink type."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.net.mqtt import reasons
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.messages import Publish
from tickgate.net.mqtt.topics import escape
from tickgate.observability.logging import get_logger
from tickgate.readings import Record
from tickgate.uplinks.mqtt.keeper import Keeper
from tickgate.uplinks.sparkplug.bd_seq import BdSeq
from tickgate.uplinks.sparkplug.device import Now
from tickgate.uplinks.sparkplug.edge_node import EdgeNode, Unsendable
from tickgate.uplinks.sparkplug.messages import ROUND_BYTES, Messages
from tickgate.uplinks.sparkplug.options import SparkplugOptions
from tickgate.uplinks.sparkplug.payload import read_command

if TYPE_CHECKING:
    from tickgate.uplinks.sparkplug.link import Link

_MAX_COMMAND_BYTES = 65_536
_FIRST_HOST_WAIT_S = 3.0  # Its STATE is retained, so it comes at once. The status then says what is wrong.
_HOST_WAIT_S = 300.0
_FIRST_LOGIN_S = 2.0  # What was read so shortly before the first login has met no outage.


@dataclass
class Sparkplug(SparkplugOptions, Uplink):
    """Is a Sparkplug B edge node, with a device for each source."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._node: EdgeNode | None = None  # It outlives connections, so that each new one can be told everything.
        self._rehearsal: tuple[UplinkContext, EdgeNode] | None = None
        self._link: Link | None = None
        self._keeper = Keeper()
        self._awaits_host = self._has_warned = False

    @property
    def flush_interval_s(self) -> float:
        return 0.1

    def wire(self, records: Sequence[Record], context: UplinkContext) -> list[dict[str, object]]:
        return [message.shown() for message in self._rehearse(records, context)]

    def wire_bytes(self, records: Sequence[Record], context: UplinkContext, idle_s: float) -> int:
        """Births are left out, since they are made once for a connection."""
        from tickgate.net.traffic import mqtt_bytes, unacknowledged_bytes

        data = [message for message in self._rehearse(records, context) if message.record_ids]
        if self.confirm == "ack":
            return mqtt_bytes(self, data, idle_s)
        return mqtt_bytes(self, [], idle_s) + unacknowledged_bytes(self, data, is_echoed=self.confirm == "echo")

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        await self.disconnect()
        is_first, awaited_host, self._awaits_host = self._node is None, self._awaits_host, False
        if self._node is None:
            self._node, self._context = self._new_node(context), context
            place = f"{self.address} {self.url_file} {self.url_env} {self._node.messages.topic('NDEATH')}"
            self._bd_seq = BdSeq(context.state_folder, place)
        node, messages = self._node, self._node.messages
        messages.bd_seq = await self._bd_seq.next()
        link = self._link = self._new_link(context, messages, messages.node_death(_now().ms))
        try:
            await link.open(context.run_blocking)
        except LinkError as error:
            return TryAgain(self.about_broker(str(error)))
        finally:
            if link.has_logged_in:
                await self._bd_seq.use(messages.bd_seq)
        if failure := await link.wait_for_host(_HOST_WAIT_S if awaited_host else _FIRST_HOST_WAIT_S):
            self._awaits_host = link.failure is None
            return TryAgain(self.about_broker(failure))
        messages.max_packet_bytes = link.max_packet_bytes
        node.begin(_now().s - (_FIRST_LOGIN_S if is_first else 0.0))
        if failure := await self._review():
            return TryAgain(failure)
        self._keeper.start(self._review, context.connection_lost)
        return Accepted()

    async def probe(self, context: UplinkContext) -> Outcome:
        """It leaves no will and no birth, or the host would take the running gateway for dead."""
        link = self._link = self._new_link(context, self._new_node(context).messages, None)
        try:
            await link.open(context.run_blocking)
        except LinkError as error:
            return TryAgain(self.about_broker(str(error)))
        failure = await link.wait_for_host(_FIRST_HOST_WAIT_S)
        return TryAgain(self.about_broker(failure)) if failure else Accepted()

    def on_sources_changed(self) -> None:
        self._keeper.stir()

    async def send(self, records: Sequence[Record]) -> Outcome:
        async with self._keeper.turn:
            if self._node is None or self._link is None:
                return TryAgain(self.about_broker(reasons.CLOSED))
            try:
                messages = self._node.take(records, _now())
            except Unsendable as error:
                return Rejected(str(error))
            if not (failure := await self._link.deliver(messages)):
                return Accepted()
        owed = {record_id for message in messages if not message.accepted for record_id in message.record_ids}
        return TryAgain(self.about_broker(failure), delivered=frozenset({record.id for record in records} - owed))

    async def disconnect(self) -> None:
        try:
            await self._keeper.stop()
        finally:
            link, self._link = self._link, None
            if link is not None:
                await link.close()

    async def _review(self) -> str | None:
        """Why it failed, if it did."""
        if self._node is None or self._link is None:
            return self.about_broker(reasons.CLOSED)
        failure = await self._link.deliver(self._node.review(_now()))
        return failure and self.about_broker(failure)

    def _new_node(self, context: UplinkContext) -> EdgeNode:
        messages = Messages(self.group, self.node or escape(context.gateway))
        messages.max_packet_bytes = self.max_packet or ROUND_BYTES
        return EdgeNode(context, messages, self.stats)

    def _new_link(self, context: UplinkContext, messages: Messages, will: Publish | None) -> "Link":
        from tickgate.uplinks.sparkplug.link import Link  # paho is slow to import, and `check` needs none of it.

        return Link(self, context, messages, will, self._on_command, self._owe_birth)

    def _rehearse(self, records: Sequence[Record], context: UplinkContext) -> list[Publish]:
        """The clock may be virtual, so the newest record tells the time."""
        if not records:
            return []
        if self._rehearsal is None or self._rehearsal[0] is not context:
            self._rehearsal = context, self._new_node(context)
            self._rehearsal[1].begin(-math.inf)
        now_ms = max(record.time_ns for record in records) // 10**6
        node = self._rehearsal[1]
        return node.take(records, Now(now_ms, now_ms / 1000)) + node.review(Now(now_ms, now_ms / 1000))

    def _owe_birth(self) -> None:
        if self._node is not None:
            self._node.owes_birth = True
            self._keeper.stir()

    def _on_command(self, command: bytes) -> None:
        try:
            is_rebirth, is_other = read_command(command) if len(command) <= _MAX_COMMAND_BYTES else (False, True)
        except ValueError:
            is_rebirth, is_other = False, True
        if is_rebirth:
            self._owe_birth()
        if is_other and self._node is not None and not self._has_warned:
            self._has_warned, sink = True, self._context.sink
            message = f'sink "{sink}": a Sparkplug command was ignored. The only one that it obeys is a rebirth.'
            get_logger().warning("sink.command_ignored", message, sink=sink)


def _now() -> Now:
    return Now(time.time_ns() // 10**6, asyncio.get_running_loop().time())
