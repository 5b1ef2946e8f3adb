"""What Home Assistant should take a field for. It rejects an entity whose class and unit disagree, so a class is
chosen by unit first and by name second, and left out when in doubt."""

import re
from typing import Any

from tickgate.readings.fields import MAX_MAGNITUDE, Field, Value
from tickgate.uplinks.homeassistant.chosen_classes import MAY_BE_TOTALS, ONLY_TOTALS
from tickgate.uplinks.homeassistant.units import MASS_IN_AIR, usual_unit

Traits = dict[str, Any]

_WITH_RESET = {
    "value_template": "{{ value_json.value }}",
    "last_reset_value_template": "{{ value_json.last_reset | default('') }}",
}
_VOLUMES = "m³ ft³ L gal"

# The first row wins that has the unit, and whose pattern, if any, matches whole words of the name.
_CLASSES = (
    ("°C °F", "", "temperature"),
    ("K", "(?<!color_)(?<!colour_)temp(erature)?", "temperature"),
    ("%", "moisture|soil", "moisture"),
    ("%", "humidity|hum|rh", "humidity"),
    ("%", "state_of_charge|soc|batt(ery)?(_level|_percent|_charge)?$", "battery"),
    ("% -", "power_factor", "power_factor"),
    ("-", "ph", "ph"),
    ("-", "aqi", "aqi"),
    ("Pa hPa kPa mbar bar psi mmHg inHg", "", "pressure"),
    ("mV V kV", "", "voltage"),
    ("mA A", "", "current"),
    ("mW W kW MW", "", "power"),
    ("VA", "", "apparent_power"),
    ("var", "", "reactive_power"),
    ("Wh kWh MWh", "stored|remaining|capacity", "energy_storage"),
    ("Wh kWh MWh J kJ MJ GJ", "", "energy"),
    ("Hz kHz MHz", "", "frequency"),
    ("lx", "", "illuminance"),
    ("W/m²", "", "irradiance"),
    ("ppm", "e?co2", "carbon_dioxide"),
    ("ppm", "co", "carbon_monoxide"),
    ("ppm ppb", "t?voc", "volatile_organic_compounds_parts"),
    (MASS_IN_AIR, "t?voc", "volatile_organic_compounds"),
    (MASS_IN_AIR, "pm2_?5", "pm25"),
    (MASS_IN_AIR, "pm10", "pm10"),
    (MASS_IN_AIR, "pm1", "pm1"),
    ("\N{MICRO SIGN}S/cm", "", "conductivity"),
    ("dBm", "", "signal_strength"),
    ("dB", "rssi|signal|snr", "signal_strength"),
    ("dB dBA", "sound|noise", "sound_pressure"),
    ("m³ ft³", "gas", "gas"),
    (_VOLUMES, "water", "water"),
    (_VOLUMES, "", "volume"),
    ("m³/h L/min gal/min", "", "volume_flow_rate"),
    ("g", "weight|mass", "weight"),  # An accelerometer's g is no gram.
    ("kg lb oz", "", "weight"),
    ("mm/h in/h", "rain", "precipitation_intensity"),
    ("mm cm in", "rain|rainfall", "precipitation"),
    ("m/s km/h mph kn ft/s", "wind|gust", "wind_speed"),
    ("m/s km/h mph kn ft/s", "", "speed"),
    ("mm cm m km in ft mi", "", "distance"),
    ("ms s min h d", "", "duration"),
    ("B kB MB GB KiB MiB GiB", "", "data_size"),
)
_TEMPERATURE_SPANS = "delta|diff|difference|change|rise|range|spread|std|stddev"  # °F would add 32 to these.

_FLAG_CLASSES = (
    ("battery_low|low_battery", "battery"),
    ("alarm|fail|failed|fault|error|under_voltage", "problem"),
    ("load_on", "power"),
    ("running|in_progress", "running"),
    ("door", "door"),
    ("window", "window"),
    ("motion|pir", "motion"),
    ("occupancy|occupied", "occupancy"),
    ("leak|flood|wet", "moisture"),
    ("smoke", "smoke"),
)
_INVERTING = "closed|shut|locked|ok|no|not"  # To Home Assistant, a door that is on is open.
_DIAGNOSTIC = "firmware|product_id|day_number|hdop|satellites|geoid_separation|uptime|rssi|standby_type|cf1"
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def is_timestamp(value: Value | None) -> bool:
    return isinstance(value, str) and _TIMESTAMP.fullmatch(value) is not None


def describe(name: str, field: Field, value: Value | None, from_node: bool) -> Traits | None:
    """A component's platform and classes, or None if they depend on a value and there is none yet."""
    traits: Traits
    if field.binary:
        traits = flag(field.device_class or _flag_class(name))
    elif field.kind == "event":
        is_alarm = from_node and (value is None or isinstance(value, bool))
        traits = flag("problem") if is_alarm else {"platform": "event", "event_types": [name]}
    elif field.kind != "state" or field.unit or field.device_class or field.reset:
        traits = _number(name, field)
    elif value is None and field.binary is None:
        return None
    elif isinstance(value, bool) and field.binary is None:
        traits = flag(_flag_class(name))
    elif name in ("time", "tag_time") and is_timestamp(value):  # A clock would add a row to the history each time.
        traits = {"platform": "sensor", "device_class": "timestamp", "enabled_by_default": False}
    else:
        traits = {"platform": "sensor"}
    if _says(name, _DIAGNOSTIC):
        traits["entity_category"] = "diagnostic"
    return {key: trait for key, trait in traits.items() if trait is not None}


def _flag_class(name: str) -> str | None:
    return next((found for words, found in _FLAG_CLASSES if _says(name, words) and not _says(name, _INVERTING)), None)


def flag(device_class: str | None) -> Traits:
    return {"platform": "binary_sensor", "device_class": device_class, "payload_on": "true", "payload_off": "false"}


def _number(name: str, field: Field) -> Traits:
    unit = "°" if field.kind == "angle" else usual_unit(field.unit)
    device_class = field.device_class or _device_class(name, unit)
    state_class, digits = None, None
    if unit == "°" and _says(name, "latitude|longitude"):
        digits = 6
    elif field.kind == "angle":
        device_class, state_class = "wind_direction" if _says(name, "wind") else None, "measurement_angle"
    elif field.reset:  # Not "total_increasing", or the small fall after a power cut could count as a new day.
        state_class, device_class = "total", device_class if device_class in MAY_BE_TOTALS else None
    elif field.kind == "counter":
        # Home Assistant takes a fall of an increasing total as a reset, and refuses a negative one.
        state_class = "total" if _says(name, "net") or -MAX_MAGNITUDE < field.min < 0 else "total_increasing"
        device_class = device_class if device_class in MAY_BE_TOTALS else None
    elif field.kind == "gauge":
        device_class = "volume_storage" if device_class in ("water", "volume") else device_class
        state_class = None if device_class in ONLY_TOTALS else "measurement"
    if field.decimals is not None:
        digits = field.decimals
    elif unit == "V":  # Its own default shows 12.6 V as 13 V.
        digits = 5 if _says(name, "shunt") else 2
    return {
        "platform": "sensor",
        "device_class": device_class,
        "state_class": state_class,
        "unit_of_measurement": unit or None,
        "suggested_display_precision": digits,
    } | (_WITH_RESET if field.reset not in ("", "never") else {})


def _device_class(name: str, unit: str) -> str | None:
    for units, words, device_class in _CLASSES:
        if (unit or "-") in units.split() and unit != "-" and (not words or _says(name, words)):
            return None if device_class == "temperature" and _says(name, _TEMPERATURE_SPANS) else device_class
    return None


def _says(name: str, words: str) -> bool:
    return re.search(rf"(?:^|_)(?:{words})(?:$|_)", name.lower()) is not None
