"""The source that takes other gateways' records.

Invariants:
- Messages are acknowledged in order, each once all that entered the graph up to its end is delivered or stored.
  So a repeat is never acknowledged before its first copy is safe.
- An id is saved only in a checkpoint that also holds whatever is left of its record.
- Nothing is merged or dropped here: with no room, messages wait, and then the broker does.
"""

import asyncio
import random
from collections import deque
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from tickgate.config.sections.mqtt_feed import MqttFeed
from tickgate.core import Clock, Message, MessageType
from tickgate.delivery.backoff import MAX_RETRY_S, MIN_RETRY_S
from tickgate.devices.sources.reading import ReadingSource
from tickgate.devices.sources.settings import SourceCounts, SourceSettings
from tickgate.kit import BadFrame, DeviceError
from tickgate.net.mqtt.subscription import Delivery
from tickgate.nodes._ledger import Ledger, digest_of
from tickgate.nodes.commands import Command, Every
from tickgate.nodes.stateful import SavedInParts, Saving
from tickgate.observability.health import Problem
from tickgate.readings import Record
from tickgate.readings.record import id_prefix
from tickgate.service.fleet.acknowledger import LOOK_AGAIN_S, Acknowledger
from tickgate.service.fleet.downstream import MAX_UNSAFE_RECORDS, FleetOutputs
from tickgate.service.fleet.feed import BrokerFeed, Feed
from tickgate.service.fleet.lookout import Lookout
from tickgate.service.fleet.payloads import Forwarded, read_record, shapes_in
from tickgate.service.fleet.receipts import Mark, Receipts
from tickgate.service.fleet.roster import Roster
from tickgate.service.fleet.session import Session
from tickgate.service.fleet.statuses import Statuses
from tickgate.service.fleet.usual import read_usual

_MAX_INBOX_BYTES = 2 * 2**20
_DELIVERY_BYTES = 200  # What one costs beside its topic and payload.
_SLICE = 64  # Messages and records between two turns of the loop.
_VALUES_PER_STATS = 3  # A field's statistics take as much memory as so many more values.
_REMEMBERED = 64  # Runs, and topic filters.


@dataclass
class FleetCounts(SourceCounts):
    """None of these is among `readings`."""

    repeats: int = 0
    echoes: int = 0  # Records that this gateway made.
    ignored: int = 0  # Statuses and retained messages.
    sessions_lost: int = 0


class FleetSource(ReadingSource, SavedInParts):
    _state_name = "FleetSource"

    counts: FleetCounts
    downstream: FleetOutputs  # Set once the graph is wired.

    def __init__(self, settings: SourceSettings, clock: Clock, options: MqttFeed, feed: Feed) -> None:
        super().__init__(settings, clock)
        self.counts = FleetCounts()
        self._options, self._feed = options, feed
        self._ledger = Ledger(options.keep)
        self._receipts = Receipts()
        self._acknowledger = Acknowledger(self, self._receipts, feed, options.window, clock)
        self._saving = Mark()
        self._inbox: deque[Delivery] = deque()
        self._inbox_bytes = self._steps = self._failures = 0
        self._arrived = asyncio.Event()
        self._has_state = asyncio.Event()
        self._has_state.set()
        self._is_held = self._is_deaf = False
        self._own_prefixes = [id_prefix()]
        self._former_filters: list[str] = []
        self._history_is_saved = False
        self._session = Session(options, settings.gateway, settings.name)
        self._saved_session: str | None = None
        self.roster = Roster(settings.name, options, clock)
        self._statuses = Statuses(options, self.roster, settings.gateway)
        self._lookout = Lookout(self.roster, feed.answers if isinstance(feed, BrokerFeed) else None)
        self._filters = [options.topic_filter, *filter(None, [options.status_filter])]

    def problems(self, now: float) -> list[Problem]:
        return [*super().problems(now), *self._session.problems(now)]

    def is_failing(self) -> bool:
        return self.health.state == "down"

    def obey(self, command: Command) -> None:
        if isinstance(command, Every):
            raise ValueError(f'source "{self.name}" has no interval')
        super().obey(command)
        self._arrived.set()

    async def _read_until_failure(self) -> NoReturn:
        await self._has_state.wait()  # The broker keeps the records meanwhile.
        if not self._history_is_saved:
            await self.downstream.checkpoint()
        lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        tasks: list[asyncio.Future[Any]] = [
            asyncio.create_task(self._take()),
            asyncio.create_task(self._acknowledger.run(self.downstream)),
        ]
        try:
            self.roster.doubt_statuses()
            if grant := await self._feed.open(self._on_delivery, lost.set_result, self._former_filters):
                self.counts.sessions_lost += self._session.is_lost(grant)
                self._session.note(grant, self._clock.monotonic())
            if self._saved_session != self._session.held:
                await self.downstream.checkpoint()
            self._acknowledger.note_working()
            looking = self._lookout.run(lambda: self._steps, self._is_behind, self.downstream.checkpoint_soon)
            tasks.append(asyncio.create_task(looking))
            opened_at = self._clock.monotonic()
            done, _ = await asyncio.wait([lost, *tasks], return_when=asyncio.FIRST_COMPLETED)
            if self._clock.monotonic() - opened_at > MAX_RETRY_S:
                self._failures = 0
            raise DeviceError(done.pop().result())
        finally:
            for task in tasks:
                task.cancel()
            self._receipts.forget()
            self._inbox.clear()
            self._inbox_bytes, self._is_deaf = 0, False
            await self._feed.close()

    async def _wait_to_retry(self, error: Exception, failures: int) -> None:
        # Not `failures`, which any record resets: two hubs with one client id would evict each other each second.
        longest_s = min(MAX_RETRY_S, MIN_RETRY_S * 2 ** min(self._failures, 8))
        self._failures += 1
        await asyncio.sleep(random.uniform(max(MIN_RETRY_S, longest_s / 2), longest_s))

    def _is_behind(self) -> bool:
        """Whether messages may be waiting at the broker."""
        is_full = len(self._inbox) + len(self._receipts) >= self._options.window
        is_stopped = self.is_paused or self._acknowledger.is_stuck or self._is_held
        return is_full or is_stopped or self._inbox_bytes > _MAX_INBOX_BYTES // 2

    def _on_delivery(self, delivery: Delivery) -> None:
        self._inbox.append(delivery)
        self._inbox_bytes += _size_of(delivery)
        if self._inbox_bytes > _MAX_INBOX_BYTES:
            self._is_deaf = True
            self._feed.listen(False)
        self._arrived.set()

    async def _take(self) -> NoReturn:
        while True:
            while not self._inbox or self.is_paused:
                self._arrived.clear()
                await self._arrived.wait()
            delivery = self._inbox.popleft()
            self._inbox_bytes -= _size_of(delivery)
            if self._is_deaf and self._inbox_bytes < _MAX_INBOX_BYTES // 2:
                self._is_deaf = False
                self._feed.listen(True)
            await self._wait_for_room()
            make = Forwarded if self.downstream.only_sinks else Record
            if self._statuses.take(delivery) or delivery.retained:
                self.counts.ignored += 1
            elif record := read_usual(delivery.payload, make):
                self._admit(record)
            else:
                await self._admit_each(delivery, make)
            self._receipts.add(delivery.packet_id, self._clock.monotonic())
            self._acknowledger.entered.set()
            self._acknowledger.note_working()

    async def _admit_each(self, delivery: Delivery, make: type[Record]) -> None:
        for place, shape in enumerate(self._shapes_in(delivery)):
            if place:
                await self._wait_for_room()
            try:
                self._admit(read_record(shape, make))
            except BadFrame as fault:
                self._note_bad(delivery, fault)
            self._acknowledger.entered.set()

    async def _wait_for_room(self) -> None:
        self._steps += 1
        if self._steps % _SLICE == 0 or self.has_outbox():
            await asyncio.sleep(0)
        receipts = self._receipts
        while (
            self.has_outbox()
            or receipts.unsafe_records >= MAX_UNSAFE_RECORDS
            or len(receipts) > self._options.window + MAX_UNSAFE_RECORDS  # No window limits QoS 0.
            or self.downstream.is_behind()
        ):
            self._is_held = True
            await asyncio.sleep(LOOK_AGAIN_S)
        self._is_held = False

    def _shapes_in(self, delivery: Delivery) -> list[Any]:
        try:
            shapes = shapes_in(delivery.payload)
        except BadFrame as fault:
            self._note_bad(delivery, fault)
            return []
        self.counts.ignored += not shapes
        return shapes

    def _note_bad(self, delivery: Delivery, fault: BadFrame) -> None:
        self.counts.bad_frames += 1
        self.log.warn_once("source.bad_message", f"skipping what is not a record: {fault}", topic=delivery.topic[:200])

    def _admit(self, record: Record) -> None:
        if record.id.rpartition("-")[0] in self._own_prefixes:
            self.counts.echoes += 1
            return
        self.roster.hear(record, self._clock.monotonic())
        digest = digest_of(f"{record.gateway}\n{record.id}")
        if digest in self._ledger:
            self.counts.repeats += 1
            return
        if self.settings.tags:
            record = replace(record, tags={**self.settings.tags, **(record.tags or {})})
        self.counts.readings += 1
        width = len(record.values) + len(record.tags or ()) + _VALUES_PER_STATS * len(record.stats or ())
        self.widest = max(self.widest, width)
        for observer in self._runner.observers:
            observer.on_read(self, record)
        self.emit("out", Message(MessageType.DATA, record, None, record.is_event))
        self.counts.emitted += 1
        self._ledger.add(digest)
        self._receipts.records += 1

    def saving(self, checkpoint_every_s: float) -> Saving:
        return Saving.DURABLE

    def save_state(self) -> Any:
        self._saving = self._receipts.mark()
        parts: dict[str, Any] = self._ledger.take_changes()
        if not self._history_is_saved:
            self._history_is_saved = True
            parts |= {"runs": self._own_prefixes, "filters": [*self._former_filters, *self._filters]}
        if self._saved_session != self._session.held:
            parts["session"] = self._saved_session = self._session.held
        return parts

    def on_checkpoint(self, stored: bool) -> None:
        if stored:
            self._acknowledger.acknowledge(self._saving)

    def _can_join(self) -> bool:
        """A repeat that it lets through meanwhile keeps its id, unless a node makes something of it."""
        return self.downstream.only_sinks

    def _join_state(self, state: Any) -> None:
        self.restore_state(state)

    def _await_state(self) -> None:
        self._has_state.clear()

    def _go_on(self) -> None:
        self._has_state.set()

    def restore_state(self, state: Any) -> None:
        self._own_prefixes = [*dict.fromkeys([*state.pop("runs", []), *self._own_prefixes])][-_REMEMBERED:]
        self._saved_session = state.pop("session", None)
        self._session.held = self._session.held or self._saved_session
        filters = state.pop("filters", [])[-_REMEMBERED:]
        self._former_filters = [each for each in filters if each not in self._filters]
        self._ledger = self._ledger.joined_to(state)


def _size_of(delivery: Delivery) -> int:
    return len(delivery.topic) + len(delivery.payload) + _DELIVERY_BYTES
