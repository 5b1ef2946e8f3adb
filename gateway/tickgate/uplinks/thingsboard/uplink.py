"""The `thingsboard` sink type."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.net.mqtt import reasons
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.messages import MAX_PACKET_BYTES, TooLarge
from tickgate.readings import Record
from tickgate.uplinks.mqtt.keeper import Keeper
from tickgate.uplinks.thingsboard.devices import Devices
from tickgate.uplinks.thingsboard.limits import Limits
from tickgate.uplinks.thingsboard.options import ThingsBoardOptions
from tickgate.uplinks.thingsboard.telemetry import CONNECT, TELEMETRY, Message, Packer, Times

if TYPE_CHECKING:
    from tickgate.uplinks.thingsboard.link import Link

_MAX_BATCH_RECORDS = 500
_ENVELOPE_BYTES = 10 + len(TELEMETRY)
_CROWDED = "over 1,000 readings a second from one source replace each other in ThingsBoard. Send them through a window."


@dataclass
class ThingsBoard(ThingsBoardOptions, Uplink):
    """Is a ThingsBoard gateway, with a device for each source."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._limits = Limits(self.max_rate, self.max_value_rate)
        self._times = Times()
        self._points_per_record = 10.0
        self._keeper = Keeper()
        self._session: tuple[Link, Devices, UplinkContext] | None = None
        self._rehearsal: tuple[UplinkContext, Devices] | None = None

    @property
    def max_batch_records(self) -> int:
        return max(1, int(min(_MAX_BATCH_RECORDS, self._limits.batch_points() / self._points_per_record)))

    @property
    def flush_interval_s(self) -> float:
        """ThingsBoard counts messages, and its hosted plans charge by them."""
        return 1.0

    def wire(self, records: Sequence[Record], context: UplinkContext) -> list[dict[str, object]]:
        if self._rehearsal is None or self._rehearsal[0] is not context:
            self._rehearsal = context, Devices(context, self._name_of, self.device_profile)
        devices, by_device, now = self._rehearsal[1], self._by_device(records), asyncio.get_running_loop().time()
        messages = devices.greetings(by_device, now) + self._telemetry(by_device, self._times.assign(records)[0])
        _assume_accepted(devices, messages)
        _assume_accepted(devices, changes := list(devices.review(now)))
        return [message.shown() for message in messages + changes]

    def wire_bytes(self, records: Sequence[Record], context: UplinkContext, idle_s: float) -> int:
        from tickgate.net.traffic import mqtt_bytes

        times_ms = {record.id: record.time_ns // 10**6 for record in records}
        return mqtt_bytes(self, self._telemetry(self._by_device(records), times_ms), idle_s)

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        if isinstance(outcome := await self.probe(context), Accepted):
            self._keeper.start(self._review, context.connection_lost)
            self._keeper.stir()
        return outcome

    async def probe(self, context: UplinkContext) -> Accepted | TryAgain:
        from tickgate.uplinks.thingsboard.link import Link  # paho is slow to import, and `check` needs none of it.

        await self.disconnect()
        link = Link(self, context, self._limits)
        self._session = link, Devices(context, self._name_of, self.device_profile), context
        try:
            await link.open(context.run_blocking)
        except LinkError as error:
            return TryAgain(self.about_broker(str(error)), after_s=link.retry_after_s)
        return Accepted()

    def on_sources_changed(self) -> None:
        self._keeper.stir()

    async def send(self, records: Sequence[Record]) -> Outcome:
        async with self._keeper.turn:
            if self._session is None:
                return TryAgain(self.about_broker(reasons.CLOSED))
            link, devices, context = self._session
            by_device, (times_ms, is_crowded) = self._by_device(records), self._times.assign(records)
            try:
                telemetry = self._telemetry(by_device, times_ms, link.max_packet_bytes)
            except TooLarge as error:
                return Rejected(self.about_broker(str(error)))
            if is_crowded:
                context.report_loss(_CROWDED)
            self._points_per_record = max(1.0, sum(message.points for message in telemetry) / max(1, len(records)))
            greetings = devices.greetings(by_device, asyncio.get_running_loop().time())
            refused = await _deliver_by_device(link, [each for each in greetings if each.topic == CONNECT])
            rest = [each for each in greetings + telemetry if each.topic != CONNECT and each.device not in refused]
            refused |= await _deliver_by_device(link, rest)
            devices.note(greetings)
        return self._outcome(link, telemetry, refused)

    async def disconnect(self) -> None:
        try:
            await self._keeper.stop()
        finally:
            session, self._session = self._session, None
            if session is not None:
                await session[0].close()

    async def _review(self) -> str | None:
        """Why it failed, if it did. A refusal is left for the device's records to meet and report."""
        if self._session is None:
            return self.about_broker(reasons.CLOSED)
        link, devices, _ = self._session
        await link.deliver(messages := list(devices.review(asyncio.get_running_loop().time())))
        devices.note(messages)
        return link.failure and self.about_broker(link.failure)

    def _outcome(self, link: "Link", telemetry: Sequence[Message], refused: Mapping[str, Message]) -> Outcome:
        owed = {record_id for message in telemetry if not message.accepted for record_id in message.record_ids}
        if not owed:
            return Accepted()
        delivered = frozenset({record_id for message in telemetry for record_id in message.record_ids} - owed)
        first = min(refused.values(), key=lambda message: message.device, default=None)
        reason = self.about_broker(_explain(first) if first else link.failure or reasons.CLOSED)
        if link.failure is not None or first is None:
            return TryAgain(reason, after_s=link.retry_after_s, delivered=delivered)
        if first.refusal == "Payload format invalid":  # A repeat of the rest is harmless.
            return Rejected(reason)
        return TryAgain(reason, delivered=delivered, denied=dict.fromkeys(owed, ()))

    def _telemetry(
        self, by_device: Mapping[str, Sequence[Record]], times_ms: Mapping[str, int], max_packet_bytes: int = 0
    ) -> list[Message]:
        room_bytes = (max_packet_bytes or self.max_packet or MAX_PACKET_BYTES) - _ENVELOPE_BYTES
        packer = Packer(self.stats, min(room_bytes, self._limits.max_bytes), self._limits.message_points())
        return [message for name, records in by_device.items() for message in packer.pack(name, records, times_ms)]

    def _by_device(self, records: Sequence[Record]) -> dict[str, list[Record]]:
        by_device: dict[str, list[Record]] = {}
        for record in records:
            by_device.setdefault(self._names.for_record(record), []).append(record)
        return by_device

    def _name_of(self, gateway: str, source: str) -> str:
        return self._names.for_record(Record(gateway, source, "", 0, {}))


async def _deliver_by_device(link: "Link", messages: Sequence[Message]) -> dict[str, Message]:
    """The first refused message of each device that has one. The other devices' messages still go."""
    refused: dict[str, Message] = {}
    while messages and link.failure is None:
        await link.deliver(messages)
        refused = {each.device: each for each in reversed(messages) if each.refusal} | refused
        messages = [each for each in messages if not each.accepted and each.device not in refused]
    return refused


def _explain(message: Message) -> str:
    device = f'device "{message.device}"'
    if message.topic == CONNECT and message.refusal == reasons.IGNORED:
        return f'it did not connect {device}. Check "Is gateway" on the gateway\'s device, and the limit on devices.'
    if message.refusal == "Quota exceeded":
        return f"it refused a message of {device} (Quota exceeded). Check the tenant's limits, or set max_value_rate."
    return f"it refused a message of {device} ({message.refusal}). Its log should say more."


def _assume_accepted(devices: Devices, messages: Sequence[Message]) -> None:
    for message in messages:
        message.accepted = True
    devices.note(messages)
