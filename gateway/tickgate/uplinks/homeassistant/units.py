"""Units as people type them, in the one spelling that Home Assistant knows for each."""

import re
import unicodedata

MASS_IN_AIR = "\N{MICRO SIGN}g/m³"  # Older releases refuse the Greek mu here, and newer ones take both.

_UNITS = (
    f"°C °F ° % Pa hPa kPa mbar bar psi mmHg inHg mV V kV mA A W kW VA kVA var kvar Wh kWh MWh kJ GJ Hz kHz lx W/m² "
    f"ppm ppb {MASS_IN_AIR} mg/m³ dB dBm dBA m³ ft³ L gal m³/h L/min gal/min kg lb oz mm/h in/h m/s km/h mph cm km min "
    "\N{MICRO SIGN}S/cm"
)
_OTHER_NAMES = {
    "°C": "c degc degreec degreesc celsius cel oc *c",
    "°F": "f degf degreef degreesf fahrenheit",
    "°": "deg degree degrees",
    "%": "%rh rh% rh percent pct",
    "V": "volt volts",
    "A": "amp amps ampere amperes",
    "W": "watt watts",
    "lx": "lux",
    "L": "litre litres liter liters",
    "L/min": "lpm",
    "km/h": "kmh kph",
    "kn": "kt knot knots",
    "s": "sec second seconds",
    "min": "minute minutes",
    "h": "hr hour hours",
    MASS_IN_AIR: "ug/m3",
}


def _folded(unit: str) -> str:
    signs = unicodedata.normalize("NFKC", unit.replace("º", "°").replace("˚", "°"))
    return re.sub(r"[\s_^.·]", "", signs).casefold()


# Units that only their letter case tells apart, such as mW and MW, are left out.
_SPELLINGS = {_folded(unit): unit for unit in _UNITS.split()} | {
    name: unit for unit, names in _OTHER_NAMES.items() for name in names.split()
}
_AS_WRITTEN = ("MV", "MA", "mWh")


def usual_unit(written: str) -> str:
    unit = written.strip().replace("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}")
    return unit if unit in _AS_WRITTEN else _SPELLINGS.get(_folded(unit), unit)
