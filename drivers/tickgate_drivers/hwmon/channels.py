"""The files of a hwmon device, as fields. The units are those of the kernel's Documentation/hwmon/sysfs-interface."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from tickgate.kit import counter, gauge, possible

_VOLTAGE, _CURRENT = gauge("V", -2000, 2000), gauge("A", -5000, 5000)
_FIELDS = {
    **{name: gauge("°C", -273.15, 2000) for name in ("temperature", *(f"temperature_{n}" for n in range(1, 17)))},
    "humidity": gauge("%", 0, 100),
    **{f"voltage_{n}": _VOLTAGE for n in range(16)},
    **{f"{part}_voltage{end}": _VOLTAGE for part in ("bus", "shunt") for end in ("", "_1", "_2", "_3")},
    "shunt_voltage_sum": _VOLTAGE,
    **{f"current{end}": _CURRENT for end in ("", "_1", "_2", "_3", "_4", "_sum")},
    **{f"power{end}": gauge("W", -1e6, 1e6) for end in ("", "_1", "_2", "_3", "_4")},
    **{f"energy{end}": counter("Wh") for end in ("", "_1", "_2", "_3", "_4")},
    **{f"fan_{n}": gauge("rpm", 0, 100_000) for n in range(1, 9)},
}
FIELDS = {name: possible(field) for name, field in _FIELDS.items()}

# Each type's quantity, and what turns the kernel's unit into ours.
_TYPES = {
    "temp": ("temperature", 0.001),
    "humidity": ("humidity", 0.001),
    "in": ("voltage", 0.001),
    "curr": ("current", 0.001),
    "power": ("power", 1e-6),
    "energy": ("energy", 1e-6 / 3600),
    "fan": ("fan", 1.0),
}
_FILE = re.compile(rf"({'|'.join(_TYPES)})([0-9]{{1,4}})_(input|average)")
_INA2XX = re.compile(r"ina2[0-9]{2}")


class Channel(NamedTuple):
    file: str
    factor: float
    # The files that go with it, where the device has them.
    enable: str | None
    fault: str | None
    shunt: str | None


def channels_of(chip: str, files: Collection[str]) -> dict[str, Channel]:
    """By the names of their fields."""
    matches = [match for match in map(_FILE.fullmatch, files) if match]
    matches = [match for match in matches if match[3] == "input" or f"{match[1]}{match[2]}_input" not in files]
    alike, channels = Counter(match[1] for match in matches), {}
    for match in matches:
        kind, index = match[1], int(match[2])
        quantity, factor = _TYPES[kind]
        name = quantity if (alike[kind], index) == (1, 1) and kind not in ("in", "fan") else f"{quantity}_{index}"
        enable, fault, shunt = f"{kind}{index}_enable", f"{kind}{index}_fault", "shunt_resistor"
        if _INA2XX.fullmatch(chip):
            name = {"voltage_0": "shunt_voltage", "voltage_1": "bus_voltage"}.get(name, name)
        elif chip == "ina3221":  # Three inputs and their sum. Voltages from in4 on are the shunts', in µV.
            if kind == "in" and index > 3:
                quantity, factor, index = "shunt_voltage", 1e-6, index - 3
            name = f"{'bus_' * (quantity == 'voltage')}{quantity}_{'sum' if index == 4 else index}"
            enable, shunt = f"in{index}_enable", f"shunt{1 if index == 4 else index}_resistor"
        beside = enable, fault, shunt if kind in ("curr", "power", "energy") else None
        channels[name] = Channel(match[0], factor, *(file if file in files else None for file in beside))
    return channels
