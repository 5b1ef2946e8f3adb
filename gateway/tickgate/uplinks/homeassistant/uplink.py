"""The `homeassistant` sink type."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tickgate.kit.options import option
from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.net.mqtt import reasons
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.messages import Publish, TooLarge, fits
from tickgate.net.mqtt.options import PublisherOptions
from tickgate.net.mqtt.subscription import Delivery, Subscription
from tickgate.net.mqtt.topics import Template
from tickgate.observability.logging import get_logger
from tickgate.readings import Record
from tickgate.uplinks.homeassistant.denials import Denials
from tickgate.uplinks.homeassistant.device import Topics, erased
from tickgate.uplinks.homeassistant.discovery import DiscoveryState, TooManyEntities
from tickgate.uplinks.homeassistant.earlier import (
    SurveyRefused,
    own_devices,
    read_retained,
    under_present_names,
    until_quiet,
)
from tickgate.uplinks.mqtt.probe import probe_broker

if TYPE_CHECKING:
    from tickgate.net.mqtt.connection import Connection

_QUIET_S = 0.3  # With no record for this long after connecting, what waited in the graph has all come.
_MAX_CATCH_UP_S = 2.0
_LAST_WORD_S = 1.0
_REVIEW_EVERY_S = 1.0
_IDENTITY_TIMEOUT_S = 5.0
_RETIRE_TIMEOUT_S = 5.0
_MAX_BIRTH_BYTES = 8192


@dataclass
class HomeAssistant(PublisherOptions, Uplink):
    """Shows each source as a device in Home Assistant, with its latest values."""

    discovery_prefix: str = option("homeassistant", help="as set in Home Assistant's MQTT options")
    birth_topic: str = option("homeassistant/status", help='where Home Assistant says "online" when it starts')
    state_prefix: str = option("tickgate-ha", help="the first level of the topics for values and availability")

    spools_by_default = False
    can_spool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._topics = Topics(
            Template("discovery_prefix", self.discovery_prefix.strip().rstrip("/")).text,
            Template("state_prefix", self.state_prefix.strip().rstrip("/")).text,
        )
        self._birth_topic = Template("birth_topic", self.birth_topic).text
        # It outlives connections, so that each new one can be told everything.
        self._discovery: DiscoveryState | None = None
        self._estimated: tuple[UplinkContext, DiscoveryState] | None = None
        self._connection: Connection | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        self._stirred = asyncio.Event()
        self._catching_up = False
        self._owes_status = False

    @property
    def max_batch_records(self) -> int:
        return 5000

    @property
    def flush_interval_s(self) -> float:
        return 0.1

    def wire_bytes(self, records: Sequence[Record], context: UplinkContext, idle_s: float) -> int:
        """Announcements are left out, since they are made once for a connection."""
        from tickgate.net.traffic import mqtt_bytes

        return mqtt_bytes(self, self._rehearse(records, context).values_owed(), idle_s)

    def wire(self, records: Sequence[Record], context: UplinkContext) -> list[dict[str, object]]:
        discovery = self._rehearse(records, context)
        discovery.review(asyncio.get_running_loop().time())
        return [message.shown() for message in discovery.owed()]

    def _rehearse(self, records: Sequence[Record], context: UplinkContext) -> DiscoveryState:
        if self._estimated is None or self._estimated[0] is not context:
            self._estimated = context, DiscoveryState(self._topics, context)
        for record in records:
            self._estimated[1].take(record)
        return self._estimated[1]

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        await self.disconnect()
        try:
            if self._discovery is None:
                await self._open_first(context)
            else:
                await self._open(context)
        except LinkError as error:
            return TryAgain(self.about_broker(str(error)))
        self._catching_up = True
        self._review(anew=True)
        if failure := await self._publish_owed():
            return TryAgain(failure)
        self._keeper = asyncio.create_task(self._keep_current(context))
        return Accepted()

    async def retire(self, context: UplinkContext, remaining: Sequence[Uplink]) -> None:
        """A sink that starts in the same place takes over what it needs, and retires the rest itself."""
        place = self.address.host, self.address.port, self._topics
        neighbours = [
            each
            for each in remaining
            if isinstance(each, HomeAssistant) and (each.address.host, each.address.port, each._topics) == place
        ]
        running = [each for each in neighbours if each._discovery is not None]
        for each in running:  # They share the status topic, on which this one has just said "offline".
            each._owes_status = True
        if self._discovery is None or len(running) < len(neighbours):
            return
        from tickgate.net.mqtt.connection import Connection

        connection = Connection(self, (context.gateway, context.sink), None, lambda _: None)
        self._discovery.retire_all(but_health=bool(running))
        messages = [*self._discovery.owed(), *erased([] if running else [self._topics.status(context.gateway)])]
        try:
            with suppress(LinkError, TimeoutError):
                async with asyncio.timeout(_RETIRE_TIMEOUT_S):
                    await connection.open(context.run_blocking)
                    await connection.publish(messages)
        finally:
            await connection.close()
        for each in running:
            each._review(anew=True)
        if not all(message.accepted for message in messages):
            _warn_of_leftovers(context, connection.failure or "the broker did not take every removal")

    def on_sources_changed(self) -> None:
        self._stirred.set()

    async def probe(self, context: UplinkContext) -> Outcome:
        return await probe_broker(self, context, self._topics.status(context.gateway))

    async def send(self, records: Sequence[Record]) -> Outcome:
        if self._discovery is None or self._connection is None:
            return TryAgain(self.about_broker(reasons.CLOSED))
        try:
            for record in records:
                self._discovery.take(record, every_event=not self._catching_up)
        except TooManyEntities as error:
            self._stirred.set()
            return Rejected(str(error))
        if self._catching_up:
            self._stirred.set()
            return Accepted()
        if self._discovery.has_revived():
            self._review()
        failure = await self._publish_owed()
        return TryAgain(failure) if failure else Accepted()

    async def disconnect(self) -> None:
        keeper, self._keeper = self._keeper, None
        try:
            if keeper is not None and keeper.cancel():
                await asyncio.wait([keeper])
                self._catching_up = False
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._publish_owed(), _LAST_WORD_S)
        finally:
            connection, self._connection = self._connection, None
            if connection is not None:
                await connection.close()

    async def _open(self, context: UplinkContext) -> None:
        from tickgate.net.mqtt.connection import Connection  # paho is slow to import, and `check` needs none of it.

        connection = Connection(
            self,
            (context.gateway, context.sink),
            self._topics.status(context.gateway),
            lambda reason: context.connection_lost(self.about_broker(reason)),
            subscription=Subscription([self._birth_topic], self._on_birth, max_packet_bytes=_MAX_BIRTH_BYTES),
            max_packet_bytes=self.max_packet,
        )
        await connection.open(context.run_blocking)
        self._connection, self._report_loss = connection, context.report_loss
        self._denials = Denials(self._topics.discovery_prefix, self._topics.state_prefix)

    async def _open_first(self, context: UplinkContext) -> None:
        """A broker that lets us in, but not to read what it holds, still gets the present entities."""
        retained, refusal = {}, None
        try:
            retained = await read_retained(self, context, self._topics)
        except SurveyRefused as error:
            refusal = str(error)
        installation = await context.run_blocking(context.view().installation_id, _IDENTITY_TIMEOUT_S)
        await self._open(context)
        if refusal:
            _warn_of_leftovers(context, refusal)
        self._discovery = DiscoveryState(self._topics, context, installation)
        found, renames = own_devices(retained, self._topics, self._discovery.owner), context._renames
        self._discovery.inherit(under_present_names(e, renames, context.gateway) if renames else e for e in found)

    def _review(self, anew: bool = False) -> None:
        if self._discovery is not None:
            if anew:
                self._discovery.forget_what_was_sent()
            self._discovery.review(asyncio.get_running_loop().time())

    def _on_birth(self, delivery: Delivery) -> None:
        if delivery.payload == b"online" and not delivery.retained:
            self._review(anew=True)
            self._stirred.set()

    async def _keep_current(self, context: UplinkContext) -> None:
        """Home Assistant would record what waited out an outage as happening now, so only its end is published."""
        await until_quiet(self._stirred, _QUIET_S, _MAX_CATCH_UP_S)
        self._catching_up = False
        failure = None
        while failure is None:
            try:
                self._review()
                failure = await self._publish_owed()
            except Exception as error:  # Or the entities would freeze while the sink seemed well.
                failure = f"its uplink raised {type(error).__name__}"
            if failure is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_REVIEW_EVERY_S):  # Going stale is silence, so no event tells of it.
                        await self._stirred.wait()
                        self._stirred.clear()
                        # Paces a flapping source, and lets its first reading go before it.
                        await asyncio.sleep(self.flush_interval_s)
        context.connection_lost(failure)

    async def _publish_owed(self) -> str | None:
        """Why it failed, if it did."""
        async with self._turn:
            connection = self._connection
            if self._discovery is None or connection is None:
                return self.about_broker(reasons.CLOSED)
            messages = self._denials.due(asyncio.get_running_loop().time())
            messages += self._discovery.owed(with_values=not self._catching_up)
            if self._owes_status:
                self._owes_status = False
                messages.append(Publish(self._topics.status(self._discovery.owner.gateway), b"online", retain=True))
            try:
                oversize = [message.topic for message in messages if not fits(message, connection.max_packet_bytes)]
            except TooLarge as error:
                return self.about_broker(str(error))
            if oversize:
                return self.about_broker(reasons.too_large(oversize[0]))
            await connection.publish(messages)
            can_go_on = self._denials.note(messages)
        if refusals := [(message.topic, message.refusal) for message in messages if message.refusal]:
            topic, code = min(refusals)
            too_large = code == reasons.TOO_LARGE
            reason = self.about_broker(reasons.too_large(topic) if too_large else reasons.publish_refused(topic, code))
            if not can_go_on:
                return reason
            self._report_loss(reason)
        return self.about_broker(connection.failure) if connection.failure else None


def _warn_of_leftovers(context: UplinkContext, cause: str) -> None:
    message = f'sink "{context.sink}": old devices may stay in Home Assistant, so delete them there. Cause: {cause}'
    get_logger().warning("sink.leftovers", message, sink=context.sink)
