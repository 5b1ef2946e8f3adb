"""What Tasmota, Zigbee2MQTT, rtl_433 and Shelly are known to do."""

import re

from tickgate.kit import Field, angle, counter, event, gauge, state

_ZIGBEE = "zigbee2mqtt/"
_TASMOTA = re.compile(r"(?:tele|stat)/([^/]+)(?:/.*)?")

# Only names that fix their unit. Zigbee's `voltage` may be in V or mV, and Tasmota's `Temperature` in °C or °F.
KNOWN_FIELDS: dict[str, Field] = {
    "action": event(),
    "humidity": gauge("%"),
    "energy_power": gauge("W"),
    "energy_voltage": gauge("V"),
    "energy_current": gauge("A"),
    "energy_total": counter("kWh"),
    "energy_today": counter("kWh"),
    "apower": gauge("W"),
    "aenergy_total": counter("Wh"),
    "temperature_c": gauge("°C"),
    "temperature_f": gauge("°F"),
    "pressure_hpa": gauge("hPa"),
    "rain_mm": counter("mm"),
    "rain_in": counter("in"),
    "wind_avg_km_h": gauge("km/h"),
    "wind_max_km_h": gauge("km/h"),
    "wind_avg_m_s": gauge("m/s"),
    "wind_max_m_s": gauge("m/s"),
    "wind_dir_deg": angle(),
}

SWITCH_KEY = re.compile(r"POWER\d*|Switch\d+|state(_\w+)?|output|ison|contact|occupancy|water_leak|smoke|tamper")
"""Keys whose values are flags or words, and never quantities."""

NO_READING = re.compile(
    r"time|timestamp|ts|last_seen|id|src|dst|source|method|device_(?!temperature).*|uptime|(temp|pressure|speed)_unit|(update|action)_.*"
    r"|.*_(id|ts|start_time|by_minute_\d+|ssid|bssid|downtime)|model|channel|protocol|mic|mod|message_type|sequence_num"
)
"""The names of clocks, ids and the like, which are fields only if the graph file names them."""

_RADIO_ID = re.compile(rb'"(?:model|id|channel)"\s*:[^,}]*')
_OF_ONE_COPY = re.compile(rb'"(?:time|sequence_num|rssi|snr|noise|freq[12]?)"\s*:[^,}]*')


def further_field(name: str, key: str) -> Field | None:
    return KNOWN_FIELDS.get(name) or (state() if SWITCH_KEY.fullmatch(key) else None)


def is_zigbee(topic_filter: str) -> bool:
    return topic_filter.startswith(_ZIGBEE)


def availability_of(topic_filter: str) -> list[str]:
    """Shelly's is left out, since its battery sensors say that they are offline whenever they sleep."""
    if found := _TASMOTA.fullmatch(topic_filter):
        return [f"tele/{found[1].replace('#', '+')}/LWT"]
    if is_zigbee(topic_filter):
        device = topic_filter.removesuffix("/#") if "+" in topic_filter else topic_filter.replace("#", "+")
        return [f"{device}/availability", f"{_ZIGBEE}bridge/state"]
    return []


def is_no_device(topic_filter: str, topic: str) -> bool:
    """Whether a wildcard has caught a command, a bridge's own talk, or what this gateway publishes."""
    first, last = topic.partition("/")[0], topic.rpartition("/")[2]
    if topic_filter[0] in "+#" and (first.startswith("tickgate") or first in ("homeassistant", "cmnd")):
        return True
    if topic.startswith(f"{_ZIGBEE}bridge/") and "bridge" not in topic_filter:
        return True
    return topic_filter[-1] in "+#" and last in ("set", "get", "command", "announce", "availability", "LWT")


def is_from_rtl_433(payload: bytes) -> bool:
    return b'"model"' in payload and b'"time"' in payload


def as_transmitted(payload: bytes) -> tuple[bytes, bytes]:
    """Which sensor sent it, and the message without what differs between its copies."""
    return b"".join(_RADIO_ID.findall(payload)), _OF_ONE_COPY.sub(b"", payload)
