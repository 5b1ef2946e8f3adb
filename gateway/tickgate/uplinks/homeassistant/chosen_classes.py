"""The device classes that a field's `device_class` may name. Home Assistant refuses an entity with any other."""

from difflib import get_close_matches

from tickgate.readings import Field
from tickgate.uplinks.homeassistant.units import MASS_IN_AIR, usual_unit

BINARY_CLASSES = (
    "battery battery_charging carbon_monoxide cold connectivity door garage_door gas heat light lock moisture motion "
    "moving occupancy opening plug power presence problem running safety smoke sound tamper update vibration window"
)
_PRESSURES = "Pa hPa kPa mbar cbar bar psi mmHg inHg"
_ENERGIES = "Wh kWh MWh J kJ MJ GJ"
_SPEEDS = "m/s km/h mph kn ft/s"
_VOLUMES = "m³ ft³ L gal"

SENSOR_UNITS = {  # A dash stands for no unit.
    "apparent_power": "VA",
    "aqi": "-",
    "atmospheric_pressure": _PRESSURES,
    "battery": "%",
    "carbon_dioxide": "ppm",
    "carbon_monoxide": "ppm",
    "conductivity": "\N{MICRO SIGN}S/cm mS/cm S/cm",
    "current": "mA A",
    "data_size": "B kB MB GB KiB MiB GiB",
    "distance": "mm cm m km in ft yd mi",
    "duration": "ms s min h d",
    "energy": _ENERGIES,
    "energy_storage": _ENERGIES,
    "frequency": "Hz kHz MHz GHz",
    "gas": "m³ ft³",
    "humidity": "%",
    "illuminance": "lx",
    "irradiance": "W/m²",
    "moisture": "%",
    "nitrogen_dioxide": MASS_IN_AIR,
    "ozone": MASS_IN_AIR,
    "ph": "-",
    "pm1": MASS_IN_AIR,
    "pm10": MASS_IN_AIR,
    "pm25": MASS_IN_AIR,
    "power": "mW W kW MW",
    "power_factor": "% -",
    "precipitation": "mm cm in",
    "precipitation_intensity": "mm/h mm/d in/h in/d",
    "pressure": _PRESSURES,
    "reactive_power": "var",
    "signal_strength": "dB dBm",
    "sound_pressure": "dB dBA",
    "speed": _SPEEDS,
    "sulphur_dioxide": MASS_IN_AIR,
    "temperature": "°C °F K",
    "volatile_organic_compounds": MASS_IN_AIR,
    "volatile_organic_compounds_parts": "ppm ppb",
    "voltage": "mV V kV",
    "volume": _VOLUMES,
    "volume_flow_rate": "m³/h L/min gal/min",
    "volume_storage": _VOLUMES,
    "water": _VOLUMES,
    "weight": "mg g kg lb oz",
    "wind_speed": _SPEEDS,
}
ONLY_TOTALS = {"energy", "gas", "water", "volume"}
MAY_BE_TOTALS = ONLY_TOTALS | {"precipitation", "distance", "duration", "data_size"}


def implies_binary(device_class: str) -> bool:
    return device_class in BINARY_CLASSES.split() and device_class not in SENSOR_UNITS


def class_fault(field: Field) -> str | None:
    """Why Home Assistant would refuse the field's class, if it would."""
    name, binary_classes = field.device_class, BINARY_CLASSES.split()
    known = binary_classes if field.binary else list(SENSOR_UNITS)
    or_binary = ", or set binary = true" if name in binary_classes else ""
    if name not in known:
        near = get_close_matches(name, known if field.binary is not None else [*known, *binary_classes], n=1)
        hint = f'did you mean "{near[0]}"?' if near else f"there are: {', '.join(known)}"
        return f'"{name}" is not a class for a {"binary field" if field.binary else "number"}; {hint}'
    if field.binary:
        return None
    if (usual_unit(field.unit) or "-") not in SENSOR_UNITS[name].split():
        units = SENSOR_UNITS[name].replace(" ", ", ").replace("-", "none")
        return f'the class "{name}" needs one of these units: {units}. Set `unit`{or_binary}'
    if field.kind == "counter" and name not in MAY_BE_TOTALS:
        return f'the class "{name}" is not for a counter. Set kind = "gauge"'
    return None
