"""Simulated devices that publish as their makers' do. The source's topic says which maker's they are."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from tickgate.devices.buses.mqtt import makers
from tickgate.devices.buses.mqtt.driver import MqttJson
from tickgate.devices.buses.mqtt.filters import has_wildcard
from tickgate.devices.buses.mqtt.payloads import name_of
from tickgate.kit import Duration, Field, Value, option
from tickgate.kit.models import TalkingModel

_PLACES = ("barn", "cellar", "porch")
_RADIO_COPIES = 3
_TYPICAL = {
    "temp": (18.0, 4.0),
    "hum": (60.0, -10.0),
    "power": (120.0, 40.0),
    "volt": (230.0, 2.0),
    "batt": (90.0, 0.0),
}


@dataclass
class Publishers(TalkingModel):
    every: Duration | None = option(None, help="How often each device publishes. default: as its maker's does", min=0.1)
    maker: Literal["tasmota", "zigbee2mqtt", "rtl_433", "other"] | None = option(
        None, help="Whose messages it sends. default: by `topic`"
    )

    def __post_init__(self) -> None:
        topic = self.world.options["topic"][0]
        by_topic: dict[str, str] = {"tele/": "tasmota", "zigbee2mqtt/": "zigbee2mqtt", "rtl_433": "rtl_433"}
        guess = next((maker for start, maker in by_topic.items() if start in topic), "other")
        self._maker: str = self.maker or guess
        self.period_s = self.every or {"tasmota": 300.0, "zigbee2mqtt": 300.0}.get(self._maker, 30.0)

    def speak(self, driver: MqttJson) -> Iterator[tuple[str, bytes]]:
        for number, device in enumerate(driver.devices or (_PLACES if driver._split_by else _PLACES[:1])):
            topic = _topic_for(driver.topic[0], device if driver.splits_by_topic else _PLACES[0])
            message = self._usual(number)
            if driver.id_paths and (driver.devices or not message.keys() >= set(driver.id_paths)):
                parts: list[str | None] = [*device.rsplit("-", len(driver.id_paths) - 1)]
                message.update(zip(driver.id_paths, parts + [None] * len(driver.id_paths), strict=False))
            self._add_named(message, driver)
            for _ in range(_RADIO_COPIES if self._maker == "rtl_433" else 1):
                yield topic, json.dumps(message).encode()

    def _usual(self, number: int) -> dict[str, Any]:
        time = self.world.utc().strftime("%Y-%m-%dT%H:%M:%S")
        temperature, humidity = self._level("temperature"), self._level("humidity")
        if self._maker == "tasmota":
            power, voltage = self._level("energy_power"), self._level("energy_voltage")
            energy = {"Total": self._total(), "Power": power, "Voltage": voltage, "Current": round(power / 230, 3)}
            return {"Time": time, "ENERGY": energy}
        if self._maker == "rtl_433":
            sensor = {"time": time.replace("T", " "), "model": "Nexus-TH", "id": 41 + number, "channel": 1}
            return sensor | {"battery_ok": 1, "temperature_C": temperature, "humidity": humidity}
        radio = {"battery": 90, "linkquality": 120} if self._maker == "zigbee2mqtt" else {}
        return {"temperature": temperature, "humidity": humidity} | radio

    def _add_named(self, message: dict[str, Any], driver: MqttJson) -> None:
        """The fields that the graph file names or scripts, each in the place where the driver will look."""
        for name, field in self.world.fields.items():
            value = self.world.scripted(name)
            if value is None and (name not in driver.named or field.kind == "event"):
                continue
            *parents, key = driver.paths[name].split(".") if name in driver.paths else _place_of(name, message)
            table = message
            for parent in parents:
                if not isinstance(table.get(parent), dict):
                    table[parent] = {}
                table = table[parent]
            table[key] = self._made_up(name, key, field) if value is None else value

    def _made_up(self, name: str, key: str, field: Field) -> Value:
        if field.kind == "state":
            return "ON" if makers.SWITCH_KEY.fullmatch(key) and not field.text else field.binary or "ok"
        if field.kind == "counter":
            return self._total()
        level = self._level(name)
        return level if field.min <= level <= field.max else max(field.min, min(field.max, (field.min + field.max) / 2))

    def _level(self, name: str) -> float:
        typical, swing = next((each for word, each in _TYPICAL.items() if word in name), (50.0, 5.0))
        return round(self.world.level(name, typical, swing, abs(swing) / 50), 1)

    def _total(self) -> float:
        return round(100 + self.world.utc().timestamp() % 1e9 * 0.12 / 3600, 3)


def _place_of(name: str, message: dict[str, Any]) -> list[str]:
    places = [[key, *inner] for key, child in message.items() for inner in _inner_keys(child)]
    return next((keys for keys in places if name_of(tuple(keys)) == name), [name])


def _inner_keys(child: object) -> list[list[str]]:
    return [[key] for key in child] if isinstance(child, dict) else [[]]


def _topic_for(topic_filter: str, device: str) -> str:
    if not has_wildcard(topic_filter):
        return topic_filter
    levels = (topic_filter.removesuffix("/#") if "+" in topic_filter else topic_filter.replace("#", "+")).split("/")
    count = levels.count("+")
    parts = iter([*device.split("-", count - 1), *["0"] * count])
    return "/".join(next(parts) if level == "+" else level for level in levels)
