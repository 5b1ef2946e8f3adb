"""One source as a Home Assistant device: how it is announced, and how it is taken away.

Under a device's topic, a level that starts with `$` is about the device or an entity, and is no field.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tickgate import __version__
from tickgate.net.mqtt.messages import Publish
from tickgate.net.mqtt.topics import escape
from tickgate.uplinks.homeassistant.entities import Entity, stable_id

HEALTH = "$health"  # In place of a source's name, for the device that is the gateway itself.
OWNER = "$owner"

Key = tuple[str | None, str]
"""An entity's stream and field."""


class Owner(NamedTuple):
    """Who announces a device. It is kept on the broker, so that a later run can tell its own devices from others'."""

    installation: str
    gateway: str
    sink: str


class Topics(NamedTuple):
    discovery_prefix: str
    state_prefix: str

    def status(self, gateway: str) -> str:
        return f"{self.state_prefix}/{escape(gateway)}"


@dataclass
class Device:
    topics: Topics
    gateway: str
    source: str
    driver: str | None = None  # None unless it is a source of the announcing gateway.
    entities: dict[Key, Entity] = field(default_factory=dict)
    unsummarised: set[str | None] = field(default_factory=lambda: {None})  # The streams that are not windows.
    announced: bool = False
    shown_up: bool | None = None
    first_name: str = ""  # Of a source that was renamed. Its ids and topics are made of that.

    @property
    def known_as(self) -> str:
        return self.first_name or self.source

    @property
    def topic(self) -> str:
        return f"{self.topics.status(self.gateway)}/{escape(self.known_as)}"

    @property
    def config_topic(self) -> str:
        return f"{self.topics.discovery_prefix}/device/{stable_id(self.gateway, self.known_as)}/config"

    def announcement(self, owner: Owner) -> list[Publish]:
        declared = [key for key, entity in self.entities.items() if entity.is_declared]
        note = _json({**owner._asdict(), "declared": declared})
        return [Publish(f"{self.topic}/{OWNER}", note, retain=True), self._config(owner)]

    def removal_of(self, gone: Iterable[Entity], owner: Owner) -> Publish:
        """Leaving a component out does not remove it; giving only its platform does."""
        return self._config(owner, {entity.key: {"platform": entity.platform} for entity in gone})

    def farewell(self) -> list[Publish]:
        """The owner's note goes last, so that a later run can finish what this one could not."""
        entities = self.entities.values()
        topics = [self.config_topic, *(topic for each in entities for topic in each.topics), self.topic]
        return [*lowered(entities), *erased([*topics, f"{self.topic}/{OWNER}"])]

    def _config(self, owner: Owner, removed: dict[str, Any] | None = None) -> Publish:
        name = self.gateway if self.source == HEALTH else f"{self.gateway} {self.source}"
        about: dict[str, Any] = {"identifiers": [stable_id(self.gateway, self.known_as)], "name": name}
        availability = [{"topic": self.topics.status(owner.gateway)}]
        if self.driver is not None:
            about["model"] = self.driver
            availability.append({"topic": self.topic})
        components = {each.key: each.component(availability) for each in self.entities.values()}
        config = {
            "device": about,
            "origin": {"name": "tickgate", "sw_version": __version__},
            "availability": availability,
            "availability_mode": "all",
            "components": (removed or {}) | components,
        }
        return Publish(self.config_topic, _json(config), retain=True)


def lowered(entities: Iterable[Entity]) -> list[Publish]:
    """An automation that waits for an alarm's end would otherwise wait for ever."""
    return [Publish(each.topic, b"false", retain=True) for each in entities if each.is_alarm]


def erased(topics: Iterable[str]) -> list[Publish]:
    return [Publish(topic, b"", retain=True) for topic in topics]


def _json(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
