"""What each kind of circuit measures."""

from dataclasses import replace
from typing import NamedTuple

from tickgate.kit import Field, gauge


class Circuit(NamedTuple):
    address: int
    outputs: dict[str, tuple[str, Field]]  # By the circuit's word for each, in the order of a reading.
    takes_temperature: bool = False


_NO_PROBE = "Check that the probe is plugged into the circuit."

CIRCUITS = {
    "pH": Circuit(0x63, {"": ("ph", gauge("", 0, 14))}, takes_temperature=True),
    "EC": Circuit(
        0x64,
        {
            "ec": ("conductivity", gauge("µS/cm", 0, 1_000_000)),
            "tds": ("tds", gauge("ppm", 0, 1_000_000)),
            "s": ("salinity", gauge("PSU", 0, 42)),
            "sg": ("specific_gravity", gauge("", 0.9, 1.3)),
        },
        takes_temperature=True,
    ),
    "DO": Circuit(
        0x61,
        {"mg": ("dissolved_oxygen", gauge("mg/L", 0, 100)), "%": ("saturation", gauge("%", 0, 400))},
        takes_temperature=True,
    ),
    "ORP": Circuit(0x62, {"": ("orp", gauge("mV", -2000, 2000))}),
    "RTD": Circuit(0x66, {"": ("temperature", replace(gauge("°C", -126, 1254), advice=_NO_PROBE))}),
}


def model_named(name: str) -> str | None:
    """Old firmware says D.O. and OR."""
    plain = name.lower().replace(".", "")
    return {model.lower(): model for model in CIRCUITS}.get("orp" if plain == "or" else plain)
