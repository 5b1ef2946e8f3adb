"""Daly's 13-byte frames, and what the eight data bytes of each reply mean."""

import struct
from collections.abc import Callable

from tickgate.kit import Framer, HeaderFramer, Values
from tickgate_drivers._bms import alarms

PACK, CELL_RANGE, TEMPERATURE_RANGE, SWITCHES, COUNTS, CELLS, TEMPERATURES = range(0x90, 0x97)
ALARMS = 0x98
FIRST_HOST = 0x20  # A sender below it is a BMS.

_DIRECTIONS = {0: "idle", 1: "charging", 2: "discharging"}
_TWO_LEVELS = (  # Each has a bit for a warning, and the next for a trip.
    *("cell_voltage_high", "cell_voltage_low", "pack_voltage_high", "pack_voltage_low"),
    *("charge_too_hot", "charge_too_cold", "discharge_too_hot", "discharge_too_cold"),
    *("charge_current_high", "discharge_current_high", "state_of_charge_high", "state_of_charge_low"),
    *("cell_voltages_differ", "temperatures_differ"),
)
_ALARMS = (
    *(name for name in _TWO_LEVELS for _ in range(2)),
    *(f"bit_{at}" for at in range(28, 32)),
    *(f"{way}_switch_{fault}" for fault in ("hot", "probe", "stuck", "open") for way in ("charge", "discharge")),
    *("measuring_chip", "cell_wire", "temperature_probe", "memory", "clock", "precharge", "outer_link", "inner_link"),
    *("current_sensor", "voltage_sensor", "short_circuit", "too_low_to_charge"),
)


def request(sender: int, command: int) -> bytes:
    body = bytes([0xA5, sender, command, 8]) + bytes(8)
    return body + bytes([sum(body) & 0xFF])


def framer() -> Framer:
    return HeaderFramer(b"\xa5", 13, lambda frame: frame[3] == 8 and sum(frame[:-1]) & 0xFF == frame[-1])


def _cell_range(data: bytes) -> Values:
    high, high_cell, low, low_cell = struct.unpack_from(">HBHB", data)
    return {
        "max_cell_voltage": high / 1000,
        "max_cell": high_cell,
        "min_cell_voltage": low / 1000,
        "min_cell": low_cell,
    }


def celsius(raw: int) -> float | None:
    return raw - 40 if raw else None  # An absent probe reads as the bottom of the scale.


def _switches(data: bytes) -> Values:
    direction, charge, discharge, milliamp_hours = struct.unpack(">B??xI", data)
    switches = {"charge_enabled": charge, "discharge_enabled": discharge}
    return {"state": _DIRECTIONS.get(direction), **switches, "remaining_capacity": milliamp_hours / 1000}


PLAIN_REPLIES: dict[int, Callable[[bytes], Values]] = {
    COUNTS: lambda data: {"cells": data[0], "cycles": int.from_bytes(data[5:7])},
    CELL_RANGE: _cell_range,
    TEMPERATURE_RANGE: lambda data: {"max_temperature": celsius(data[0]), "min_temperature": celsius(data[2])},
    SWITCHES: _switches,
    ALARMS: lambda data: alarms(int.from_bytes(data[:7], "little"), _ALARMS),
}
"""Those whose meaning depends on no option and no other reply."""
