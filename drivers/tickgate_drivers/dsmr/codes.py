"""The fields of a P1 telegram, and the OBIS codes in it that hold no reading."""

import re

from tickgate.kit import counter, optional, state
from tickgate_drivers._obis import OTHERS, USUAL

# Some meters send the rarer codes with no value in them, which is no fault.
ELECTRICITY = USUAL | {code: (name, optional(field)) for code, (name, field) in OTHERS.items() if code not in USUAL}
CLOCK = "0-0:1.0.0"
PEAKS = ("1-0:1.6.0", "1-0:2.6.0")

# The meters that report through this one, when they will.
MEDIA = {
    "gas": counter("m³"),
    "water": counter("m³"),
    "heat": counter("GJ"),
    "cooling": counter("GJ"),
    "submeter_energy": counter("Wh"),
}
NAMES_OF_METERS = {medium: [medium, f"{medium}_2", f"{medium}_3", f"{medium}_4"] for medium in MEDIA}

FIELDS = {
    **dict(ELECTRICITY.values()),
    **{name: optional(MEDIA[medium]) for medium, names in NAMES_OF_METERS.items() for name in names},
    **dict.fromkeys(["time", *(f"{ELECTRICITY[code][0]}_time" for code in PEAKS)], optional(state())),
}

UNUSED = re.compile(
    r"""[0-9]+-[0-9]+:(
        96\.1\.[0-9]+ | 42\.0\.0 | 0\.0\.[0-9]                      # Ids, which identify a household.
        | 0\.2\.[08] | 94\.32\.1 | 24\.1\.0 | 0\.9\.[12]            # Versions, kinds, and a clock in two parts.
        | 96\.13\.[0-9] | 96\.5\.5                                  # Messages.
        | 99\.97\.0 | 98\.1\.0                                      # Lists of past failures and past months.
        | 17\.0\.0 | [357]1\.4\.0 | 24\.4\.0 | 96\.3\.10 | 96\.50\.68  # The grid operator's limits and switches.
    )""",
    re.VERBOSE,
)
