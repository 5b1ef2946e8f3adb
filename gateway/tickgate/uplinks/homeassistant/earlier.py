"""What earlier runs of this gateway announced, as the broker's retained messages tell it."""

import asyncio
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from tickgate.kit.uplinks import UplinkContext
from tickgate.net.mqtt.dial import LinkError
from tickgate.net.mqtt.options import BrokerOptions
from tickgate.net.mqtt.subscription import Delivery, Subscription
from tickgate.uplinks.homeassistant.device import OWNER, Device, Owner, Topics
from tickgate.uplinks.homeassistant.entities import Entity, stable_id

if TYPE_CHECKING:
    from tickgate.readings.renames import Renames

_QUIET_S = 0.3  # MQTT does not mark the last retained message, so this much silence stands for it.
_MAX_SURVEY_S = 3.0
_MAX_BYTES = 16_000_000  # Past this, or that time, the rest stay as they are.
_NOT_TRAITS = ("unique_id", "name", "state_topic", "availability", "availability_mode")
_ALARM = ("binary_sensor", "problem")


class SurveyRefused(Exception):
    """The broker took the login, and not the subscription."""


class Earlier(NamedTuple):
    device: Device
    gateway: str  # The name under which it was announced.
    sink: str | None  # None if the release that announced it left no note.


async def read_retained(options: BrokerOptions, context: UplinkContext, topics: Topics) -> dict[str, bytes]:
    """It has a connection of its own, since a broker may refuse these filters. Raises LinkError too."""
    from tickgate.net.mqtt.connection import Connection

    retained: dict[str, bytes] = {}
    heard, room_bytes = asyncio.Event(), _MAX_BYTES

    def keep(delivery: Delivery) -> None:
        nonlocal room_bytes
        if delivery.retained and ("/tickgate_" in delivery.topic or not delivery.topic.endswith("/config")):
            room_bytes -= len(delivery.topic) + len(delivery.payload)
            if room_bytes >= 0:
                retained[delivery.topic] = delivery.payload
        if delivery.retained:
            heard.set()

    prefix = topics.state_prefix
    filters = [f"{prefix}/+", f"{prefix}/+/+/{OWNER}", f"{topics.discovery_prefix}/device/+/config"]
    subscription = Subscription(filters, keep, max_packet_bytes=_MAX_BYTES)
    connection = Connection(options, (context.gateway, context.sink), None, lambda _: None, subscription=subscription)
    try:
        await connection.open(context.run_blocking)
    except LinkError as error:
        if connection.has_logged_in:
            raise SurveyRefused(str(error)) from None
        raise
    try:
        await until_quiet(heard, _QUIET_S, _MAX_SURVEY_S)
    finally:
        await connection.close()
    return retained


async def until_quiet(event: asyncio.Event, quiet_s: float, longest_s: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(longest_s):
            while True:
                event.clear()
                await asyncio.wait_for(event.wait(), quiet_s)


def own_devices(retained: Mapping[str, bytes], topics: Topics, me: Owner) -> Iterator[Earlier]:
    for topic in retained:
        found = None
        if topic.endswith("/config"):
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):  # Then it is not ours.
                found = _own_device(topic, retained, topics, me)
        if found:
            yield found


def under_present_names(earlier: Earlier, renames: "Renames", gateway: str) -> Earlier:
    """Its topics have the names that its source and nodes had first."""
    device = earlier.device
    if device.gateway == gateway:
        device.first_name, device.source = device.source, renames.present_name(device.source)
    entities, device.entities = device.entities, {}
    for (stream, name), entity in entities.items():
        device.entities[stream and renames.present_name(stream), name] = entity
    return earlier


def _own_device(topic: str, retained: Mapping[str, bytes], topics: Topics, me: Owner) -> Earlier | None:
    config = json.loads(retained[topic])
    parts = [part for part in config["components"].values() if "unique_id" in part]
    gateway, source, *_ = _names(parts[0], topics)
    device = Device(topics, gateway, source, config["device"].get("model"))
    note = json.loads(retained.get(f"{device.topic}/{OWNER}", b"{}"))
    announcer = note.get("gateway", me.gateway)
    status_topic = topics.status(announcer)
    if topic != device.config_topic or config["availability"][0]["topic"] != status_topic:
        return None
    if note and note["installation"] != me.installation:
        return None
    if announcer != me.gateway and retained.get(status_topic) == b"online":  # It is running, so it is a twin.
        return None
    for part in parts:
        _, _, *streams, name = _names(part, topics)
        stream = streams[0] if streams else None
        if part["unique_id"] == stable_id(gateway, source, stream, name):
            traits = {key: trait for key, trait in part.items() if key not in _NOT_TRAITS}
            entity = Entity(part["unique_id"], part["name"], part["state_topic"], traits, is_inherited=True)
            entity.is_declared = [stream, name] in note.get("declared", ())
            entity.is_alarm = bool(stream) and (part["platform"], part.get("device_class")) == _ALARM
            device.entities[stream, name] = entity
    return Earlier(device, announcer, note.get("sink"))


def _names(component: Mapping[str, Any], topics: Topics) -> list[str]:
    return [unquote(level) for level in component["state_topic"].removeprefix(f"{topics.state_prefix}/").split("/")]
