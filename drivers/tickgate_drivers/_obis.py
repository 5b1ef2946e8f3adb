"""The field of each OBIS code, which is the number by which an electricity meter says what a value measures."""

import re
from collections.abc import Mapping
from dataclasses import replace

from tickgate.kit import Field, Value, counter, gauge, optional, state

_ENERGY, _POWER, _VOLTS, _AMPS = counter("Wh"), gauge("W", 0, 1e7), gauge("V", 0, 1000), gauge("A", -1000, 1000)
_REACTIVE_ENERGY, _REACTIVE, _APPARENT = counter("varh"), gauge("var", 0, 1e7), gauge("VA", 0, 1e7)

Codes = dict[str, tuple[str, Field]]

USUAL: Codes = {
    "1-0:1.8.0": ("energy_import", _ENERGY),
    "1-0:1.8.1": ("energy_import_t1", _ENERGY),
    "1-0:1.8.2": ("energy_import_t2", _ENERGY),
    "1-0:2.8.0": ("energy_export", _ENERGY),
    "1-0:2.8.1": ("energy_export_t1", _ENERGY),
    "1-0:2.8.2": ("energy_export_t2", _ENERGY),
    "1-0:1.7.0": ("power_import", _POWER),
    "1-0:2.7.0": ("power_export", _POWER),
    "1-0:32.7.0": ("voltage_l1", _VOLTS),
    "1-0:52.7.0": ("voltage_l2", _VOLTS),
    "1-0:72.7.0": ("voltage_l3", _VOLTS),
    "1-0:31.7.0": ("current_l1", _AMPS),
    "1-0:51.7.0": ("current_l2", _AMPS),
    "1-0:71.7.0": ("current_l3", _AMPS),
    "0-0:96.14.0": ("tariff", state()),
}


def _by_tariff(quantity: int, name: str, field: Field, tariffs: int) -> Codes:
    return {f"1-0:{quantity}.8.{n}": (f"{name}_t{n}" if n else name, field) for n in range(tariffs + 1)}


def _by_phase(quantity: int, kind: int, name: str, field: Field, first: int = 0) -> Codes:
    """Each phase adds 20 to the number of the quantity of all three."""
    return {f"1-0:{quantity + 20 * n}.{kind}.0": (f"{name}_l{n}" if n else name, field) for n in range(first, 4)}


OTHERS: Codes = {
    **_by_tariff(1, "energy_import", _ENERGY, 8),
    **_by_tariff(2, "energy_export", _ENERGY, 8),
    "1-0:15.8.0": ("energy_absolute", _ENERGY),  # Import plus export.
    **_by_tariff(3, "reactive_energy_import", _REACTIVE_ENERGY, 4),
    **_by_tariff(4, "reactive_energy_export", _REACTIVE_ENERGY, 4),
    **{f"1-0:{4 + n}.8.0": (f"reactive_energy_q{n}", _REACTIVE_ENERGY) for n in (1, 2, 3, 4)},
    **_by_phase(1, 7, "power_import", _POWER),
    **_by_phase(2, 7, "power_export", _POWER),
    "1-0:16.7.0": ("power", gauge("W", -1e7, 1e7)),  # Import less export.
    **_by_phase(3, 7, "reactive_power_import", _REACTIVE),
    **_by_phase(4, 7, "reactive_power_export", _REACTIVE),
    **{f"1-0:{4 + n}.7.0": (f"reactive_power_q{n}", _REACTIVE) for n in (1, 2, 3, 4)},
    **_by_phase(9, 7, "apparent_power_import", _APPARENT),
    **_by_phase(10, 7, "apparent_power_export", _APPARENT),
    **_by_phase(13, 7, "power_factor", gauge("", -1, 1)),
    "1-0:14.7.0": ("frequency", gauge("Hz", 0, 100)),
    "1-0:1.4.0": ("demand", _POWER),
    "1-0:2.4.0": ("demand_export", _POWER),
    "1-0:1.6.0": ("peak_demand", state("W")),  # The meter's own record: a mean of it would mean nothing.
    "1-0:2.6.0": ("peak_demand_export", state("W")),
    "0-0:96.7.21": ("power_failures", counter()),
    "0-0:96.7.9": ("long_power_failures", counter()),
    **_by_phase(12, 32, "voltage_sags", counter(), first=1),
    **_by_phase(12, 36, "voltage_swells", counter(), first=1),
    "0-0:96.3.10": ("breaker_state", state()),
}

# What a meter shows through an optical head, by the middle three numbers of the code.
_NET = OTHERS["1-0:16.7.0"][1]
_LOCKED = "Many meters send it only once their PIN is entered and INF is on, and some forget that in a power cut."
OPTICAL: Codes = {
    **{
        code.removeprefix("1-0:"): entry if code in USUAL else (entry[0], optional(entry[1]))
        for code, entry in (USUAL | OTHERS).items()
        if re.fullmatch(r"1-0:\d+\.[478]\.[0-4]", code)
    },
    "16.7.0": ("power", replace(_NET, advice=_LOCKED)),
    **{f"{16 + 20 * n}.7.0": (f"power_l{n}", _NET) for n in (1, 2, 3)},
    "15.7.0": ("power_magnitude", _POWER),  # The same for import and export.
    "1.6.0": ("maximum_demand", optional(state("W"))),
    "2.6.0": ("maximum_demand_export", optional(state("W"))),
}

_NUMBER = re.compile(r"[-+]?[0-9]{1,12}(\.[0-9]{1,9})?")


def quantity(number: str, written: str, unit: str) -> float | None:
    """A printed number in `unit`, if it is `written` in that or in thousands of it. Letter case does not count."""
    written, wanted = written.lower(), unit.lower().replace("³", "3")
    if _NUMBER.fullmatch(number) and written in (wanted, f"k{wanted}"):
        return float(number if written == wanted else f"{number}e3")
    return None


def with_net_power(values: Mapping[str, Value | None]) -> dict[str, Value | None]:
    """Every meter gives `power`, whichever codes it has. One with no code for export puts a sign on its import."""
    values = dict(values)
    for phase in ("", "_l1", "_l2", "_l3"):
        net, taken, given = (f"power{way}{phase}" for way in ("", "_import", "_export"))
        if net in values or taken not in values:
            continue
        if given not in values:
            values[net] = values.pop(taken)
        elif isinstance(plus := values[taken], float) and isinstance(minus := values[given], float):
            values[net] = round(plus - minus, 6)
    return values
