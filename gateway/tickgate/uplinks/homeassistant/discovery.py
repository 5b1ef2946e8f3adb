"""What Home Assistant should be showing, and the messages that it is owed. Nothing here needs a connection."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import cast

from tickgate.kit.gateway_view import GatewayView
from tickgate.kit.receivers import ReceiverView, declarer_of
from tickgate.kit.uplinks import SourceView, UplinkContext
from tickgate.net.mqtt.messages import Publish
from tickgate.net.mqtt.topics import escape
from tickgate.readings import Field, Record, Value
from tickgate.readings.fields import Kind, usual
from tickgate.uplinks.homeassistant.classes import Traits, describe, flag
from tickgate.uplinks.homeassistant.device import HEALTH, Device, Key, Owner, Topics, erased, lowered
from tickgate.uplinks.homeassistant.earlier import Earlier
from tickgate.uplinks.homeassistant.entities import OVER, Entity, stable_id, title
from tickgate.uplinks.homeassistant.health import HealthEntities
from tickgate.uplinks.homeassistant.outputs import controls_of

MAX_ENTITIES = 10_000

# A driver that declares more than this covers a family of devices, and each of them sends only some.
_MAX_FIELDS_AHEAD = 12


class TooManyEntities(Exception):
    """A record has a new field, and there is no room for it."""


class DiscoveryState:
    def __init__(self, topics: Topics, context: UplinkContext, installation: str = "") -> None:
        self.owner = Owner(installation, context.gateway, context.sink)
        self._topics, self._context = topics, context
        self._devices: dict[tuple[str, str], Device] = {}
        self._entity_count = 0
        self._changed: dict[str, Entity] = {}
        self._turns: list[Publish] = []  # Events that a later one of the same batch would hide.
        self._farewells: list[Publish] = []  # Each stays until the broker has answered it.
        self._shrunk: set[tuple[str, str]] = set()  # The devices that have lost an entity.
        self._health = HealthEntities()
        self._shape: object = None  # Of the graph that the entities were last matched with.
        self._follow_graph(context.view())

    def inherit(self, announced: Iterable[Earlier]) -> None:
        """Keep what an earlier run announced and may still come, and retire the rest. Call it before `take`."""
        view = self._context.view()
        for old, gateway, sink in announced:
            if self._is_another_sinks(old, gateway, sink, view):
                continue
            if gateway != self.owner.gateway and old.gateway == gateway:
                self._farewells += [*old.farewell(), *erased([self._topics.status(gateway)])]
                continue
            device = self._device(old.gateway, old.source)
            device.first_name = old.known_as
            device.driver = device.driver if device.driver is not None else old.driver
            for key, entity in old.entities.items():
                if (own := device.entities.get(key)) is None:
                    device.entities[key] = entity
                    self._entity_count += 1
                elif own.platform != entity.platform:
                    self._farewells.append(device.removal_of([entity], self.owner))
        self._shape = None
        self._follow_graph(view)

    def take(self, record: Record, every_event: bool = True) -> None:
        """Raises TooManyEntities, having taken the fields that are already known."""
        device = self._devices.get((record.gateway, record.source))
        known = device.entities if device else {}
        names = [name for name in record.values if (record.stream, name) in known]
        new = [name for name in record.values if (record.stream, name) not in known and self._has_future(record, name)]
        has_room = self._entity_count + len(new) <= MAX_ENTITIES
        for name in names + new if has_room else names:
            self._take_field(self._device(record.gateway, record.source), record, name, every_event)
        if new and not has_room:
            raise TooManyEntities(f"it would make over {MAX_ENTITIES} entities. Choose fewer with `fields`")

    def review(self, now: float) -> None:
        """Take up all that no record tells: a changed graph, alarms' states, stale fields and problems."""
        view = self._context.view()
        self._follow_graph(view)
        alarms = view.alarms()
        for alarm in alarms:
            device = self._devices.get((alarm.gateway, alarm.source))
            if device and (entity := device.entities.get((alarm.node, alarm.event))) and entity.is_alarm:
                self._show(entity, alarm.raised)
        health = self._device(self.owner.gateway, HEALTH)
        shown = list(self._health.now(view.problems(), alarms, now))
        for name, traits, value in shown:
            self._show(self._entity(health, (None, name), traits), value)
        self._retire(health, health.entities.keys() - {(None, name) for name, _, _ in shown})
        live_fields = cache(view.live_fields)
        for device in self._devices.values():
            if source := self._view_of(device.gateway, device.source):
                is_up = source.is_up()
                for (stream, name), entity in device.entities.items():
                    live = live_fields(device.source, stream)
                    has_value = entity.payload is not None or entity.is_alarm
                    entity.judge(is_up and has_value if live is None else name in live, now)

    def has_revived(self) -> bool:
        """Whether a value has come for an entity that was not live, so that a review should not wait."""
        return any(entity.shown_live is False for entity in self._changed.values())

    def retire_all(self, but_health: bool = False) -> None:
        for device in list(self._devices.values()):
            if not (but_health and device.source == HEALTH):
                self._retire(device, list(device.entities))

    def forget_what_was_sent(self) -> None:
        """Everything is owed again, except events, which would happen twice."""
        for device in self._devices.values():
            device.announced, device.shown_up = False, None
            for entity in device.entities.values():
                entity.shown_live = None
                if entity.payload is not None and entity.platform != "event":
                    self._changed[entity.topic] = entity

    def owed(self, with_values: bool = True) -> list[Publish]:
        """Farewells, announcements, values, then availability: a source that returns never shows its old value."""
        self._farewells = [each for each in self._farewells if not each.accepted and not each.refusal]
        messages = list(self._farewells)
        for device in self._devices.values():
            if device.entities and not device.announced:
                device.announced = True
                messages += device.announcement(self.owner)
        if with_values:
            messages += self.values_owed()
        return [*messages, *self._availability(with_values)]

    def values_owed(self) -> list[Publish]:
        messages = [*self._turns, *(entity.message() for entity in self._changed.values())]
        self._turns, self._changed = [], {}
        return messages

    def _availability(self, may_rise: bool) -> Iterator[Publish]:
        for device in self._devices.values():
            view = self._view_of(device.gateway, device.source)
            if view is None or not device.entities:
                continue
            for entity in device.entities.values():
                is_live = entity.is_available
                if entity.has_state and entity.shown_live != is_live and (may_rise or not is_live):
                    entity.shown_live = is_live
                    yield _presence(entity.availability_topic, is_live)
            if device.shown_up != (is_up := view.is_up()):
                device.shown_up = is_up
                yield _presence(device.topic, is_up)

    def _is_another_sinks(self, old: Device, gateway: str, sink: str | None, view: GatewayView) -> bool:
        if sink is None:  # With no note of its sink, only a source that is gone is surely nobody's.
            is_gone = old.driver is not None and self._context.sources.get(old.source) is None
            return not is_gone and not any(self._reaches(view, old.gateway, old.source, key) for key in old.entities)
        if sink == self.owner.sink or gateway != self.owner.gateway:
            return False
        return any(view.can_reach(sink, old.gateway, old.source, *key) for key in old.entities)

    def _follow_graph(self, view: GatewayView) -> None:
        alarms = view.alarms()
        shape = list(self._context.sources.values()), {alarm[:4] for alarm in alarms}  # Each reload makes new views.
        if shape == self._shape or not view.has_sink(self.owner.sink):  # A renamed sink's heir keeps its entities.
            return
        self._shape = shape
        declared = dict(self._declared())
        for gateway, name, node, event, _ in alarms:
            if gateway != self.owner.gateway:
                if self._entity_count < MAX_ENTITIES and self._reaches(view, gateway, name, (node, event)):
                    self._entity(self._device(gateway, name), (node, event), flag("problem"))
            elif self._context.fields.get((name, node)) is not None and self._reaches(
                view, gateway, name, (node, event)
            ):
                declared[name, (node, event)] = flag("problem")
        for (name, key), traits in declared.items():
            if traits and not isinstance(self._context.sources.get(name), ReceiverView):
                self._entity(self._device(self.owner.gateway, name), key, traits)
        for device in [each for each in self._devices.values() if each.source != HEALTH]:
            source = self._view_of(device.gateway, device.source)
            if source is None and device.driver is not None:
                self._retire(device, list(device.entities))
                continue
            gone, names = [], (device.source, declarer_of(self._context.sources, device.source))
            for key, entity in device.entities.items():
                was_declared = entity.is_declared
                entity.is_declared = source is not None and any((name, key) in declared for name in names)
                may_come = not was_declared and self._reaches(view, device.gateway, device.source, key)
                gone += [] if entity.is_declared or may_come else [key]
            if source:
                device.driver, device.announced = source.driver, False
            self._retire(device, gone)

    def _declared(self) -> Iterator[tuple[tuple[str, Key], Traits | None]]:
        """Each declared field, with its traits if it can be announced before its first value."""
        for (source, stream), fields in self._context.fields.items():
            ahead = listed if len(listed := usual(fields)) <= _MAX_FIELDS_AHEAD else {}
            for name, field in fields.items():
                is_expected = name in ahead or field.kind == "event" or field.optional is False
                yield (source, (stream, name)), describe(name, field, None, stream is not None) if is_expected else None
            for name, traits in controls_of(self._context, source).items() if stream is None else ():
                yield (source, (None, name)), traits

    def _reaches(self, view: GatewayView, gateway: str, source: str, key: Key) -> bool:
        return view.can_reach(self.owner.sink, gateway, source, *key)

    def _has_future(self, record: Record, name: str) -> bool:
        """An alarm clears, a window closes and a queue drains after their source has gone. That revives no entity."""
        may_be_late = record.stream is not None or (record.gateway, record.source) in self._shrunk
        return not may_be_late or self._reaches(
            self._context.view(), record.gateway, record.source, (record.stream, name)
        )

    def _retire(self, device: Device, keys: Collection[Key]) -> None:
        gone = [device.entities[key] for key in keys]
        self._entity_count -= len(gone)
        for entity in gone:
            self._changed.pop(entity.topic, None)
            self._shrunk.add((device.gateway, device.source))
        self._turns = [turn for turn in self._turns if all(turn.topic != entity.topic for entity in gone)]
        if gone and len(gone) == len(device.entities):
            self._farewells += device.farewell()
            del self._devices[device.gateway, device.source]
        elif gone:
            device.entities = {key: entity for key, entity in device.entities.items() if key not in keys}
            topics = [topic for entity in gone for topic in entity.topics]
            self._farewells += [*lowered(gone), device.removal_of(gone, self.owner), *erased(topics)]
            device.announced = False

    def _show(self, entity: Entity, value: Value) -> None:
        before, entity.payload = entity.payload, entity.as_payload(value)
        if entity.payload != before:
            self._changed[entity.topic] = entity

    def _take_field(self, device: Device, record: Record, name: str, every_event: bool) -> None:
        stream, value = record.stream, record.values[name]
        entity = device.entities.get((stream, name))
        if entity and record.time_ns < entity.time_ns and not record.time_uncertain:
            return
        if not entity or entity.is_inherited or (entity.platform == "binary_sensor" and not isinstance(value, bool)):
            entity = self._entity(device, (stream, name), self._describe(record, name, value))
        if not record.stats:
            device.unsummarised.add(stream)
        elif stream in device.unsummarised and name in record.stats:  # Merged while waiting: its value is a mean.
            value = record.stats[name].last
        if entity.is_alarm and entity.payload == entity.as_payload(value):  # A repeat, or a review has shown it.
            return
        if every_event and entity.topic in self._changed and record.kinds.get(name) == "event":
            self._turns.append(entity.message())
        if entity.resets and (declared := self._declaration(record.gateway, record.source, (stream, name))):
            if (start_ns := entity.period_of(record, declared.reset, self._context.timezone)) == OVER:
                return
            if start_ns != entity.last_reset_ns and entity.topic in self._changed:  # A period's last value counts.
                self._turns = [*self._turns, entity.message()][-MAX_ENTITIES:]
            entity.last_reset_ns = start_ns
        entity.hold(value, record)
        self._changed[entity.topic] = entity

    def _declaration(self, gateway: str, source: str, key: Key) -> Field | None:
        return self._context.fields.get((source, key[0]), {}).get(key[1]) if gateway == self.owner.gateway else None

    def _describe(self, record: Record, name: str, value: Value) -> Traits:
        is_own = record.stream is None and record.gateway == self.owner.gateway
        if is_own and (control := controls_of(self._context, record.source).get(name)):
            return control
        declared = self._declaration(record.gateway, record.source, (record.stream, name))
        usual = "state" if isinstance(value, bool | str) else "gauge"
        kind = cast(Kind, record.kinds.get(name, usual))
        if declared is None or (declared.kind != kind and not declared.unit):
            declared = Field(kind)
        return describe(name, declared, value, record.stream is not None) or {}

    def _view_of(self, gateway: str, source: str) -> SourceView | None:
        return self._context.sources.get(source) if gateway == self.owner.gateway else None

    def _device(self, gateway: str, source: str) -> Device:
        if (gateway, source) not in self._devices:
            view = self._view_of(gateway, source)
            first = self._first_name(source) if gateway == self.owner.gateway else source
            device = Device(self._topics, gateway, source, view.driver if view else None, first_name=first)
            self._devices[gateway, source] = device
        return self._devices[gateway, source]

    def _first_name(self, name: str) -> str:
        return self._context._renames.first_name(name) if self._context._renames else name

    def _entity(self, device: Device, key: Key, traits: Traits) -> Entity:
        """The one that has these traits, made or changed if need be."""
        stream, name = key
        entity = before = device.entities.get(key)
        if entity is not None and entity.platform != traits["platform"]:
            del device.entities[key]
            self._farewells.append(device.removal_of([entity], self.owner))
            self._changed.pop(entity.topic, None)
            self._entity_count -= 1
        declared = self._declaration(device.gateway, device.source, key)
        shown_name = title(name, stream, declared.label if declared else "")
        if key not in device.entities:
            node = stream and self._first_name(stream)
            topic = "/".join([device.topic, *([escape(node)] if node else []), escape(name)])
            unique_id = stable_id(device.gateway, device.known_as, node, name)
            device.entities[key] = Entity(unique_id, shown_name, topic, {}, is_declared=declared is not None)
            self._entity_count += 1
        entity = device.entities[key]
        if before and before.payload and before is not entity:  # As when `remote` makes a switch of a sensor.
            entity.payload, self._changed[entity.topic] = before.payload, entity
        if (entity.traits, entity.name) != (traits, shown_name):
            entity.traits, entity.name, device.announced = traits, shown_name, False
        entity.is_inherited = False
        entity.is_alarm = stream is not None and traits == flag("problem")
        return entity


def _presence(topic: str, is_available: bool) -> Publish:
    return Publish(topic, b"online" if is_available else b"offline", retain=True)
