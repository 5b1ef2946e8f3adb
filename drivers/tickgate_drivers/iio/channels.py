"""The files of an IIO device, as fields. Their units are in the kernel's Documentation/ABI/testing/sysfs-bus-iio."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tickgate.kit import Field, counter, gauge, possible

_TEMPERATURE, _VOLTAGE, _CURRENT = gauge("°C", -273.15, 2000), gauge("V", -2000, 2000), gauge("A", -5000, 5000)
FIELDS: dict[str, Field] = {
    name: possible(field)
    for name, field in {
        **dict.fromkeys(("temperature", "ambient_temperature", "object_temperature"), _TEMPERATURE),
        **{f"temperature_{number}": _TEMPERATURE for number in range(8)},
        "humidity": gauge("%", 0, 100),
        "pressure": gauge("Pa", -1e6, 1e8),
        **dict.fromkeys(("resistance", "gas_resistance"), gauge("Ω", 0, 1e9)),
        **dict.fromkeys(("co2", "voc", "ethanol", "h2", "o2", "concentration"), gauge("ppm", 0, 1e6)),
        **dict.fromkeys(("pm1", "pm2_5", "pm4", "pm10"), gauge("µg/m³", 0, 10_000)),
        "illuminance": gauge("lx", 0, 1e6),
        "uv_index": gauge("", 0, 30),
        "distance": gauge("m", 0, 1000),
        "ph": gauge("", 0, 14),
        "conductivity": gauge("µS/cm", 0, 1e6),
        "voltage": _VOLTAGE,
        **{f"voltage_{number}": _VOLTAGE for number in range(16)},
        **{f"voltage_{plus}_{plus ^ 1}": _VOLTAGE for plus in range(8)},
        **dict.fromkeys(("voltage_0_3", "voltage_1_3"), _VOLTAGE),
        "current": _CURRENT,
        **{f"current_{number}": _CURRENT for number in range(4)},
        "power": gauge("W", -1e6, 1e6),
        "energy": counter("Wh"),
        **{f"accel_{axis}": gauge("g", -400, 400) for axis in "xyz"},
        **{f"gyro_{axis}": gauge("°/s", -20_000, 20_000) for axis in "xyz"},
        **{f"magnetic_{axis}": gauge("µT", -1e6, 1e6) for axis in "xyz"},
    }.items()
}

# Each type's quantity, and what turns the kernel's unit into ours. Any other keeps its name and the kernel's unit.
_TYPES = {
    "temp": ("temperature", 0.001),
    "humidityrelative": ("humidity", 0.001),
    "pressure": ("pressure", 1000.0),
    "concentration": ("concentration", 10_000.0),
    "uvindex": ("uv_index", 1.0),
    "electricalconductivity": ("conductivity", 10_000.0),
    "voltage": ("voltage", 0.001),
    "altvoltage": ("ac_voltage", 0.001),
    "current": ("current", 0.001),
    "power": ("power", 0.001),
    "energy": ("energy", 1 / 3600),
    "accel": ("accel", 1 / 9.80665),
    "anglvel": ("gyro", 180 / math.pi),
    "magn": ("magnetic", 100.0),
}
_UNITLESS = ("intensity", "proximity", "uvindex", "count", "steps")
_FILE = re.compile(
    r"in_(?P<type>[a-z]+)(?P<index>[0-9]*)(?:-(?P=type)(?P<minus>[0-9]+))?(?:_(?P<words>.+))?_(?P<form>raw|input)"
)
_STATISTIC = re.compile(r"(^|_)(peak|trough|mean)$")


class Channel(NamedTuple):
    type: str
    file: str
    factor: float
    scale_file: str | None = None  # These two only for a raw number.
    offset_file: str | None = None


def channels_of(names: Iterable[str]) -> dict[str, Channel]:
    """By the names of their fields."""
    files = set(names)
    matches = [match for match in map(_FILE.fullmatch, sorted(files)) if match]
    matches = [match for match in matches if not _STATISTIC.search(match["words"] or "")]
    # A final value is more exact than a raw one with its scale.
    matches = [match for match in matches if match["form"] == "input" or f"{_stem(match)}_input" not in files]
    alike = Counter((match["type"], _modifier(match)) for match in matches)
    plain = [_field_name(match, alike[match["type"], _modifier(match)] == 1) for match in matches]
    uses, channels = Counter(plain), {}
    for match, name in zip(matches, plain, strict=True):
        name = _words(f"{name}_{match['words'] or ''}") if uses[name] > 1 else name
        channel = Channel(match["type"], match[0], _TYPES.get(match["type"], ("", 1.0))[1])
        if match["form"] == "raw":
            channel = channel._replace(
                scale_file=_setting(match, "scale", files), offset_file=_setting(match, "offset", files)
            )
            if channel.scale_file is None and channel.type not in _UNITLESS:  # Its unit is unknown.
                name, channel = f"{name}_raw", Channel("", channel.file, 1.0)
        channels[name] = channel
    return channels


def _stem(match: re.Match[str]) -> str:
    return match[0].rpartition("_")[0]


def _setting(match: re.Match[str], kind: str, files: set[str]) -> str | None:
    """The channel's own, or else the one that its type shares, or that all inputs do."""
    shared = f"in_{match['type']}-{match['type']}" if match["minus"] else f"in_{match['type']}"
    return next((name for stem in (_stem(match), shared, "in") if (name := f"{stem}_{kind}") in files), None)


def _modifier(match: re.Match[str]) -> str:
    """What it measures, such as "x" or "co2". After a voltage's number, words are only a board's name for its wire."""
    is_label = match["index"] and match["type"] == "voltage"
    return "" if is_label else _words(match["words"] or "")


def _field_name(match: re.Match[str], is_only: bool) -> str:
    kind, modifier = match["type"], _modifier(match)
    name = _TYPES.get(kind, (kind,))[0]
    if modifier and kind in ("concentration", "massconcentration"):
        name = modifier.replace("2p5", "2_5")
    elif modifier:
        name = f"{modifier}_{name}" if modifier in ("ambient", "object") else f"{name}_{modifier}"
    numbers = [] if is_only and kind != "voltage" else [match["index"], match["minus"]]
    return "_".join(filter(None, [name, *numbers]))


def _words(text: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", text.lower()))
