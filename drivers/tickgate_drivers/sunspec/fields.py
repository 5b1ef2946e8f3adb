"""The fields that a SunSpec device can give."""

from tickgate.kit import Field, counter, gauge, optional, state
from tickgate_drivers.sunspec.models import MAX_TRACKERS, METERS, TRACKERS

METER_PREFIXES = ("meter_", "meter_2_", "meter_3_")
STATE_NAMES = {
    "state": ("off", "asleep", "starting", "producing", "limited", "stopping", "fault", "standby"),
    "battery_state": ("off", "empty", "discharging", "charging", "full", "holding", "testing"),
}

_PHASES = ("", "_l1", "_l2", "_l3")
_AMPS, _VOLTS, _WATTS, _ENERGY = gauge("A", -1e5, 1e5), gauge("V", 0, 1e5), gauge("W", -1e8, 1e8), counter("Wh")
_QUANTITIES = {"current": _AMPS, "voltage": _VOLTS, "power": _WATTS}
_MEASURED = {
    **{name + phase: field for name, field in _QUANTITIES.items() for phase in _PHASES},
    "frequency": gauge("Hz", 0, 100),
    "apparent_power": gauge("VA", -1e8, 1e8),
    "reactive_power": gauge("var", -1e8, 1e8),
    "power_factor": gauge("", -1, 1),
    **dict.fromkeys(("energy", "energy_import", "energy_export"), _ENERGY),
    **{f"{side}_{name}": field for side in ("dc", "battery") for name, field in _QUANTITIES.items()},
    **dict.fromkeys(("cabinet_temperature", "heat_sink_temperature"), gauge("°C", -60, 200)),
    **dict.fromkeys(("state_of_charge", "state_of_health"), gauge("%", 0, 100)),
    **dict.fromkeys(("state", "state_name", "events", "battery_state", "battery_state_name"), state()),
    **{name: _QUANTITIES.get(name.rpartition("_")[2], _ENERGY) for name, _, _ in TRACKERS},
}

FIELDS: dict[str, Field] = {
    **dict.fromkeys(("manufacturer", "model", "firmware", "models"), state()),
    # An inverter has almost nothing to say at night. A meter beside it never sleeps.
    **{name: optional(field) for name, field in _MEASURED.items()},
    **{prefix + name: _MEASURED[name] for prefix in METER_PREFIXES for name in METERS[201]},
}


def fields_for(trackers: int, meters: int) -> dict[str, Field]:
    """Each declared field adds to the memory that `check` sets aside, so the rarer ones must be asked for."""
    unwanted = (*(f"mppt_{n + 1}_" for n in range(trackers, MAX_TRACKERS)), *METER_PREFIXES[meters:])
    return {name: field for name, field in FIELDS.items() if not name.startswith(unwanted)}
