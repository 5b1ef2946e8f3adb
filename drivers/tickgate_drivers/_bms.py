"""What battery management boards share, so that their fields are alike."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tickgate.kit import Field, counter, gauge, state

CELL_VOLTS, CELSIUS = gauge("V", 0, 6), gauge("°C", -40, 150)
_MAX_NAMED = 6  # With the longest names, a field's text has room for no more.


def pack_fields(max_cells: int, max_probes: int) -> dict[str, Field]:
    return {
        "voltage": gauge("V", 0, 300),
        "current": gauge("A", -2000, 2000),
        "power": gauge("W", -600_000, 600_000),
        "state_of_charge": gauge("%", 0, 100),
        "remaining_capacity": gauge("Ah", 0, 6500),
        "cycles": counter("", 0, 65_535),
        "cells": state(),
        "charge_enabled": state(),
        "discharge_enabled": state(),
        "alarm": replace(state(), binary=True),
        "alarm_reason": state(),
        "max_cell_voltage": CELL_VOLTS,
        "min_cell_voltage": CELL_VOLTS,
        **{f"cell_voltages_{number}": CELL_VOLTS for number in range(1, max_cells + 1)},
        **{f"temperatures_{number}": CELSIUS for number in range(1, max_probes + 1)},
    }


def flow(volts: float, amps: float) -> dict[str, float]:
    return {"voltage": volts, "current": amps, "power": round(volts * amps, 1) or 0.0}


def numbered(name: str, values: Iterable[float | None], first: int = 1) -> dict[str, float | None]:
    return {f"{name}_{number}": value for number, value in enumerate(values, first)}


def alarms(bits: int, names: Sequence[str]) -> dict[str, bool | str]:
    """`names` start at the lowest bit."""
    raised = [names[at] if at < len(names) else f"bit_{at}" for at in range(bits.bit_length()) if bits >> at & 1]
    reasons = list(dict.fromkeys(raised))
    shown = reasons[:_MAX_NAMED] + ["more"] * (len(reasons) > _MAX_NAMED)
    return {"alarm": bool(bits), "alarm_reason": ",".join(shown) or "none"}
