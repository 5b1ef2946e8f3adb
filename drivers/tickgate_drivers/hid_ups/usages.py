"""Which items of a descriptor hold each field. A usage is a page, 84 (power) or 85 (battery), and a number on it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tickgate.kit import Field, gauge, optional, state
from tickgate_drivers.hid_ups.descriptor import FEATURE, Item

_UPS, _PRESENT_STATUS, _CHANGED_STATUS = 0x840004, 0x840002, 0x840003
_SYSTEM, _BATTERY, _CHARGER, _CONVERTER = 0x840010, 0x840012, 0x840014, 0x840016
_INPUT, _OUTPUT, _SUMMARY = 0x84001A, 0x84001C, 0x840024
_PARTS = range(_SYSTEM, _SUMMARY + 1, 2)  # Outlets and flows are among them, and have voltages of their own.
_OF_BATTERY = (_BATTERY, _SYSTEM, _SUMMARY)
_OF_UPS = (_SUMMARY, _UPS, _BATTERY, _SYSTEM, _CHARGER, _CONVERTER, _OUTPUT, _INPUT)
_MISPLACED = {0x840044, 0x840045, 0x84004B, 0x8400D0}  # Tripp Lite has these flags on page 84.
_MAX_PLACES = 3


class Quantity(NamedTuple):
    field: Field
    usage: int
    parts: tuple[int, ...] = _OF_UPS  # The collections that give the usage this meaning, best first.


def _flag(device_class: str = "") -> Field:
    return replace(state(), binary=True, device_class=device_class)


_MAINS_VOLTS, _HERTZ, _BATTERY_VOLTS = gauge("V", 0, 500), gauge("Hz", 0, 100), gauge("V", 0, 600)

QUANTITIES = {
    "ac_present": Quantity(_flag("power"), 0x8500D0),
    "charging": Quantity(_flag("battery_charging"), 0x850044),
    "discharging": Quantity(_flag(), 0x850045),
    "battery_low": Quantity(_flag("battery"), 0x850042),
    "replace_battery": Quantity(_flag("problem"), 0x85004B),
    "overload": Quantity(_flag("problem"), 0x840065),
    "shutdown_imminent": Quantity(_flag("problem"), 0x840069),
    "state_of_charge": Quantity(gauge("%", 0, 100), 0x850066),
    "runtime": Quantity(optional(gauge("s", 0, 1_000_000)), 0x850068),  # Some give none while on mains.
    "battery_voltage": Quantity(_BATTERY_VOLTS, 0x840030, _OF_BATTERY),
    "nominal_battery_voltage": Quantity(_BATTERY_VOLTS, 0x840040, _OF_BATTERY),
    "input_voltage": Quantity(_MAINS_VOLTS, 0x840030, (_INPUT,)),
    "input_frequency": Quantity(_HERTZ, 0x840032, (_INPUT,)),
    "output_voltage": Quantity(_MAINS_VOLTS, 0x840030, (_OUTPUT,)),
    "output_frequency": Quantity(_HERTZ, 0x840032, (_OUTPUT,)),
    "output_power": Quantity(gauge("W", 0, 50_000), 0x840034, (_OUTPUT, _CONVERTER)),
    "load": Quantity(gauge("%", 0, 250), 0x840035, (_OUTPUT, _SUMMARY, _CONVERTER, _UPS)),
    "temperature": Quantity(optional(gauge("°C", -40, 100)), 0x840036),
}
FIELDS = {name: quantity.field for name, quantity in QUANTITIES.items()}

# These only serve to work out the state of charge.
_WANTED = QUANTITIES | {
    "capacity_mode": Quantity(Field(), 0x85002C),
    "full_capacity": Quantity(Field(), 0x850067),
    "relative_charge": Quantity(Field(), 0x850064),
}


def locate(items: Iterable[Item]) -> dict[str, list[Item]]:
    """The items of each quantity that the UPS has, best first. A feature report is surer to be answered."""
    ranked: dict[str, list[tuple[tuple[bool, bool, int], Item]]] = {}
    for item in items:
        if _CHANGED_STATUS in item.collections:  # Its flags say what has changed, not what is so.
            continue
        part = next((each for each in reversed(item.collections) if each in _PARTS), _UPS)
        is_status = _PRESENT_STATUS in item.collections
        usage = item.usage + 0x10000 if is_status and item.usage in _MISPLACED else item.usage
        for name, quantity in _WANTED.items():
            if usage == quantity.usage and part in quantity.parts:
                rank = item.report < FEATURE, not is_status, quantity.parts.index(part)
                ranked.setdefault(name, []).append((rank, item))
    best = {name: sorted(found, key=lambda pair: pair[0])[:_MAX_PLACES] for name, found in ranked.items()}
    return {name: [item for _, item in found] for name, found in best.items()}
