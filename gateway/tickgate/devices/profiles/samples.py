"""A profile's own test: its sample bytes must decode to the values beside them."""

import json
import math
from collections.abc import Iterator

from tickgate.devices.profiles.parts import Layout, Sample
from tickgate.kit import DeviceError, OptionError, Value
from tickgate.kit.layout import Quantity
from tickgate.readings.fields import TooManyDigits


def sample_faults(layout: Layout, sample: Sample) -> Iterator[tuple[tuple[str, ...], str]]:
    """The key within the sample, and the message, of each thing that is wrong. Its fields' names must be known."""
    try:
        decoded = layout.decode_sample(sample)
    except OptionError as error:
        yield (error.key,), str(error)
        return
    except DeviceError as error:
        yield ("registers" if sample.registers else "bytes",), f"the driver would refuse this: {error}"
        return
    if decoded is None or sample.no_reading:
        if (decoded is None) != sample.no_reading:
            yield ("no_reading",), "these bytes hold a reading" if decoded else "these bytes hold no reading"
        return
    for name, expected in sample.values.items():
        found, quantity = decoded.get(name), layout.quantities[name]
        if isinstance(found, TooManyDigits):
            yield ("values", name), f"the bytes give {found}, which is left out: a number is exact up to 2^53 steps"
        elif not _agrees(quantity, found, expected):
            yield ("values", name), f"the bytes give {_show(found)}, not {_show(expected)}"
        elif not _is_valid(quantity, found):
            yield ("values", name), f"{_show(found)} is outside the field's `min` and `max`"
    for name in sample.absent:
        if _is_valid(layout.quantities[name], decoded.get(name)):
            yield ("absent",), f"the bytes give {_show(decoded[name])} for {name}"


def _agrees(quantity: Quantity, found: Value | None, expected: object) -> bool:
    """A number may be rounded, by less than half of the device's step."""
    if not isinstance(found, float) or isinstance(expected, bool) or not isinstance(expected, int | float):
        return type(found) is type(expected) and found == expected
    has_fixed_step = not quantity.type.startswith("float") and getattr(quantity, "scale_address", None) is None
    step = abs(quantity.scale) if has_fixed_step else 0.0
    close = 1e-5 if quantity.type == "float32" else 1e-12
    return abs(expected) < 1e300 and math.isclose(found, expected, rel_tol=close, abs_tol=0.49 * step)


def _is_valid(quantity: Quantity, value: Value | None) -> bool:
    if isinstance(value, float):
        return quantity.min <= value <= quantity.max
    return value is not None and not isinstance(value, TooManyDigits)


def _show(value: object) -> str:
    return "no value" if value is None else json.dumps(value, default=str).removesuffix(".0")[:80]
