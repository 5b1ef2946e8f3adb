"""Where each value lies in the SunSpec information models. Offsets count from the register after a model's length."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tickgate.kit import Register

Points = dict[str, Register]

MAX_TRACKERS = 16
TRACKERS_AT, TRACKER_LENGTH = 8, 20

_NOT_IMPLEMENTED = {"int16": [0x8000], "uint16": [-1], "uint32": [-1], "uint64": [-1], "float32": []}
_EVENTS = (
    "ground_fault dc_over_voltage ac_disconnect dc_disconnect grid_disconnect cabinet_open manual_shutdown "
    "over_temperature over_frequency under_frequency ac_over_voltage ac_under_voltage blown_string_fuse "
    "under_temperature memory_loss self_test_failed"
)


def _point(type: Any, offset: int, scale_factor: int | None = None) -> Register:
    return Register(type, address=offset, scale_address=scale_factor, no_value=_NOT_IMPLEMENTED[type])


def _phases(name: str, type: str, first: int, scale_factor: int | None = None, step: int = 1) -> Points:
    return {f"{name}_l{n + 1}": _point(type, first + n * step, scale_factor) for n in range(3)}


def _floats(**offsets: int) -> Points:
    return {name: _point("float32", offset) for name, offset in offsets.items()}


def _events(offset: int) -> Register:
    return replace(_point("uint32", offset), flags={str(bit): name for bit, name in enumerate(_EVENTS.split())})


def _trackers() -> Iterator[tuple[str, Register, int]]:
    for n in range(MAX_TRACKERS):
        at = TRACKERS_AT + TRACKER_LENGTH * n
        for scale_factor, name in enumerate(("current", "voltage", "power", "energy")):
            point = _point("uint32" if name == "energy" else "uint16", at + 9 + scale_factor)
            yield f"mppt_{n + 1}_{name}", point, scale_factor


COMMON = {
    "manufacturer": Register("string", address=0, length=16),
    "model": Register("string", address=16, length=16),
    "firmware": Register("string", address=40, length=8),
}

TRACKERS = list(_trackers())
"""Model 160: each point, with the offset of its scale factor. That can be further off than a request reaches."""

_INVERTER = {
    "current": _point("uint16", 0, 4),
    **_phases("current", "uint16", 1, 4),
    **_phases("voltage", "uint16", 8, 11),
    "power": _point("int16", 12, 13),
    "frequency": _point("uint16", 14, 15),
    "apparent_power": _point("int16", 16, 17),
    "reactive_power": _point("int16", 18, 19),
    "power_factor": _point("int16", 20, 21),
    "energy": _point("uint32", 22, 24),
    "dc_current": _point("uint16", 25, 26),
    "dc_voltage": _point("uint16", 27, 28),
    "dc_power": _point("int16", 29, 30),
    "cabinet_temperature": _point("int16", 31, 35),
    "heat_sink_temperature": _point("int16", 32, 35),
    "state": _point("uint16", 36),
    "events": _events(38),
}
_FLOAT_INVERTER = {
    **_floats(current=0, power=20, frequency=22, apparent_power=24, reactive_power=26, power_factor=28, energy=30),
    **_phases("current", "float32", 2, step=2),
    **_phases("voltage", "float32", 14, step=2),
    **_floats(dc_current=32, dc_voltage=34, dc_power=36, cabinet_temperature=38, heat_sink_temperature=40),
    "state": _point("uint16", 46),
    "events": _events(48),
}
_DER_AC = {
    "state": replace(_point("uint16", 2), offset=1),  # It counts the same states from 0.
    "power": _point("int16", 8, 114),
    "apparent_power": _point("int16", 9, 116),
    "reactive_power": _point("int16", 10, 117),
    "power_factor": _point("int16", 11, 115),
    "current": _point("int16", 12, 111),
    "frequency": _point("uint32", 15, 113),
    "energy": _point("uint64", 17, 118),
    "cabinet_temperature": _point("int16", 34, 120),
    "heat_sink_temperature": _point("int16", 35, 120),
    **_phases("power", "int16", 39, 114, step=23),
    **_phases("current", "int16", 43, 111, step=23),
    **_phases("voltage", "uint16", 45, 112, step=23),
}
_METER = {
    "current": _point("int16", 0, 4),
    **_phases("current", "int16", 1, 4),
    "voltage": _point("int16", 5, 13),
    **_phases("voltage", "int16", 6, 13),
    "frequency": _point("int16", 14, 15),
    "power": _point("int16", 16, 20),
    **_phases("power", "int16", 17, 20),
    "apparent_power": _point("int16", 21, 25),
    "reactive_power": _point("int16", 26, 30),
    "power_factor": _point("int16", 31, 35),
    "energy_export": _point("uint32", 36, 52),
    "energy_import": _point("uint32", 44, 52),
}
_FLOAT_METER = {
    **_floats(current=0, voltage=8, frequency=24, power=26, apparent_power=34, reactive_power=42, power_factor=50),
    **_phases("current", "float32", 2, step=2),
    **_phases("voltage", "float32", 10, step=2),
    **_phases("power", "float32", 28, step=2),
    **_floats(energy_export=58, energy_import=66),
}

INVERTERS = {
    **dict.fromkeys((101, 102, 103), _INVERTER),
    **dict.fromkeys((111, 112, 113), _FLOAT_INVERTER),
    701: _DER_AC,
}
METERS = dict.fromkeys((201, 202, 203, 204), _METER) | dict.fromkeys((211, 212, 213, 214), _FLOAT_METER)
OTHERS = {
    124: {
        "state_of_charge": _point("uint16", 6, 20),
        "battery_voltage": _point("uint16", 8, 22),
        "battery_state": _point("uint16", 9),
    },
    713: {"state_of_charge": _point("uint16", 2, 6), "state_of_health": _point("uint16", 3, 6)},
    714: {"dc_current": _point("int16", 3, 13), "dc_power": _point("int16", 4, 15)},
    802: {
        "state_of_charge": _point("uint16", 9, 54),
        "state_of_health": _point("uint16", 11, 56),
        "battery_state": _point("uint16", 14),
        "battery_voltage": _point("uint16", 32, 57),
        "battery_current": _point("int16", 42, 59),
        "battery_power": _point("int16", 45, 61),
    },
}
