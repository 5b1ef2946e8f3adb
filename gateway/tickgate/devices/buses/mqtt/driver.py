"""The `mqtt_json` source's keys, and the reading in a message."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tickgate.devices.buses.mqtt import makers
from tickgate.devices.buses.mqtt.filters import MAX_PAYLOAD_BYTES, checked_filters, from_frame, has_wildcard, match
from tickgate.devices.buses.mqtt.payloads import Keys, Leaf, leaves, name_of, parse, read_path
from tickgate.devices.buses.mqtt.picking import Picker, find, list_paths
from tickgate.kit import BadFrame, Driver, Duration, Field, OptionError, Values, option
from tickgate.kit.drivers import MAX_SENSORS, SENSOR_ID
from tickgate.net.mqtt.options import BrokerOptions
from tickgate.readings.fields import possible

_ON_CHANGE_TIMEOUT_S = 25 * 3600.0  # As long as Zigbee2MQTT waits for a battery device.
_OF_OUR_RECORDS = {"gateway", "source", "id", "values"}
_OFFLINE = {"offline": True, "false": True, "0": True, "lost": True, "online": False, "true": False, "1": False}


@dataclass
class MqttJson(BrokerOptions, Driver):
    """Tasmota, Zigbee2MQTT, rtl_433, Shelly and other devices that publish JSON or bare values to an MQTT broker.

    A field may give the `path` of its value, as in `fields.power = { path = "ENERGY.Power" }`.
    """

    client_id: str | None = option(None, help="default: a random one")
    topic: list[str] = option([], help='One topic or several. With + or #, each device is a source, "NAME-device".')
    split_by: Literal[False] | list[str] | None = option(
        None, help="The paths of the values that name a device, in place of the wildcards. false makes one source."
    )
    devices: list[str] = option([], help="The only devices to keep. Each is a problem if it is not heard.")
    only_declared: bool | None = option(None, help="Whether to keep only `fields`. default: if any has a `path`")
    availability: Literal[False] | list[str] | None = option(
        None, help='Topics that say "online" or "offline". default: those of Tasmota and Zigbee2MQTT'
    )
    on_change: bool | None = option(
        None, help="true if it keeps no pace, so that only `timeout` makes a value stale. default: for Zigbee2MQTT"
    )
    repeats: Duration | Literal[False] | None = option(
        None, help='For how long a copy of a message is no new reading. default: "2s" for rtl_433', min=0.01, max=3600
    )

    _bus_name = "mqtt"
    _read_mode = "streaming"
    open_ended = True
    default_every_s: ClassVar[float | None] = None
    default_timeout_s: ClassVar[float] = 3 * 3600.0
    checked_against = "real bytes"
    simulator = "tickgate.devices.buses.mqtt.model:Publishers"
    fields = {name: possible(field) for name, field in makers.KNOWN_FIELDS.items()}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.topic:
            raise OptionError("topic", 'key "topic" is missing. Give the device\'s, such as "tele/plug/SENSOR"')
        self.topic = checked_filters("topic", self.topic)
        self.id_paths = [read_path(each) for written in self.split_by or () for each in written.split(",")]
        wildcards = {has_wildcard(each) for each in self.topic}
        if len(wildcards) > 1 and self.split_by is None:
            raise OptionError("topic", "a wildcard names the device, so either every topic has one or none has")
        if not all(self.id_paths) or self.split_by == []:
            raise OptionError("split_by", 'give the paths of the values that name a device, as in ["model", "id"]')
        self.splits_by_topic = self.split_by is None and True in wildcards
        self._split_by = SENSOR_ID if self.splits_by_topic or self.id_paths else ""
        self.devices = [each.strip() for each in self.devices]
        if self.devices and not self._split_by:
            raise OptionError("devices", "this source is one device. Put a + in `topic`, or set `split_by`")
        if len(self.devices) > MAX_SENSORS or not all(self.devices):
            raise OptionError("devices", f"give at most {MAX_SENSORS} names, none of them empty")
        self.availability_filters = self._availability_filters()
        self._speaks_on_change = any(map(makers.is_zigbee, self.topic)) if self.on_change is None else self.on_change
        if self._speaks_on_change:
            self.default_timeout_s = _ON_CHANGE_TIMEOUT_S  # type: ignore[misc]
        self.paths: dict[str, str] = {}
        self.named: list[str] = []
        self.expect_fields(self.fields)

    def _availability_filters(self) -> list[str]:
        if self.availability is None:
            usual = dict.fromkeys(each for topic in self.topic for each in makers.availability_of(topic))
            return [each for each in usual if each not in self.topic and (self.splits_by_topic or "+" not in each)]
        filters = checked_filters("availability", self.availability or [])
        if any(map(has_wildcard, filters)) and not self.splits_by_topic:
            raise OptionError("availability", "a wildcard here needs one in `topic` that names the same device")
        return filters

    def field_name(self, written: str) -> str:
        return name_of((written,))

    def _take_field_keys(self, tables: dict[str, Any]) -> dict[str, Any]:
        rest, fields = dict(tables), {}
        for written, table in tables.items():
            self.named.append(name := self.field_name(written))
            keys = [key for key in table if key.strip().lower() == "path"] if isinstance(table, dict) else []
            path = written
            if keys:
                if not isinstance(path := table[keys[0]], str) or not (path := read_path(path)):
                    error = OptionError("fields", 'give the keys that lead to the value, as in "ENERGY.Power"')
                    error._within = (written, "path")
                    raise error
                self.paths[name], rest[written] = path, {key: table[key] for key in table if key != keys[0]}
            if known := makers.further_field(name_of((path,)), path.rpartition(".")[2]):
                fields[name] = known
        if self.only_declared and not tables:
            raise OptionError("only_declared", "no field is declared. Name each one to keep, as in fields.power = {}")
        others = {} if self._keeps_only_named else {n: f for n, f in self.fields.items() if n not in self.named}
        self.fields = others | fields
        self._only_fields = frozenset(self.named) if self._keeps_only_named else None
        return rest

    @property
    def _keeps_only_named(self) -> bool:
        return bool(self.paths) if self.only_declared is None else self.only_declared

    def expect_fields(self, fields: Mapping[str, Field]) -> None:
        named = [name for name in self.named if name in fields]
        self._picker = Picker(fields, named, self.paths, self._keeps_only_named, self.report_skipped)

    def availability_in(self, frame: bytes) -> tuple[str, str, bool | None] | None:
        """If it is on such a topic: the topic, the device or "" for all, and whether that is offline, if it says."""
        topic, payload, _ = from_frame(frame)
        for each in self.availability_filters:
            if found := match(each, topic):
                try:
                    said = parse(payload)
                except BadFrame:
                    said = None
                word = said.get("state") if isinstance(said, dict) else said
                return topic, "-".join(found[0] + found[1]), _OFFLINE.get(str(word).lower())
        return None

    def decode(self, frame: bytes) -> Values | None:
        topic, payload, is_retained = from_frame(frame)
        topic_filter, levels = next(((f, found) for f in self.topic if (found := match(f, topic))), ("", None))
        if levels is None or not payload.strip() or self.availability_in(frame):
            return None
        if is_retained:
            self.report_skipped("retained message", topic, "Its age is unknown. The device's next message counts.")
            return None
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise BadFrame(f"a message is over {MAX_PAYLOAD_BYTES // 1024} KiB. Check `topic`")
        message = parse(payload)
        first = message[0] if isinstance(message, list) and message else message
        if isinstance(first, dict) and first.keys() >= _OF_OUR_RECORDS:  # It may be our own, and would go round.
            self.report_skipped("record of a gateway", topic, 'To take those, use driver = "mqtt".')
            return None
        is_bare = not isinstance(message, dict | list)
        device, prefix = self._place(*levels, is_bare)
        if is_bare:
            label = prefix[-1] if prefix else self._bare_label(topic_filter)
            message, prefix = {label: message}, prefix[:-1]
        return self._reading(dict(leaves(message)), device, tuple(prefix), is_bare)

    def _place(self, singles: list[str], rest: list[str], is_bare: bool) -> tuple[list[str], list[str]]:
        """The levels of the topic that name the device, and those that go before its fields' names."""
        if not self.splits_by_topic:
            return [], [] if self.id_paths else singles + rest
        if singles:
            return singles, rest
        return (rest[:-1], rest[-1:]) if is_bare and rest[1:] else (rest, [])

    def _bare_label(self, topic_filter: str) -> str:
        if len(self.named) == len(self.topic) == 1 and not self.paths:
            return self.named[0]
        last = topic_filter.rpartition("/")[2]
        return last if any(map(str.isalpha, last)) else "value"

    def _reading(self, found: dict[Keys, Leaf], device: list[str], prefix: Keys, is_bare: bool) -> Values | None:
        ids = [keys for path in self.id_paths if (keys := find(path, found))]
        name = "-".join(device + [str(found[keys]) for keys in ids if found[keys] is not None])
        if self._split_by and not name:
            advice = f"Check `{'split_by' if self.id_paths else 'topic'}`. It has: {list_paths(found)}."
            self.report_skipped("message that names no device", "", advice)
            return None
        if self.devices and name not in self.devices:
            self.report_skipped("message of another device", name, "To keep it, add it to `devices`.")
            return None
        values = self._picker.pick(found, prefix, is_bare, ids)
        if not values and found and self._keeps_only_named:
            advice = f"Set a field's `path` to one of: {list_paths(found)}."
            self.report_skipped("message with none of the fields", name, advice)
        elif not self._split_by and len(self.topic) == 1 and not prefix and not is_bare:
            self._picker.report_unseen(found)
        return (values | {SENSOR_ID: name} if name else values) if values else None
