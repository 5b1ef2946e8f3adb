"""What a field is: its kind decides how its readings merge."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

Kind = Literal["gauge", "counter", "angle", "state", "event"]
Value = float | bool | str

MAX_FIELDS = 256
MAX_RECORD_FIELDS = 2 * MAX_FIELDS  # Wherever names gather. A node may have added fields to a source's.
MAX_NAME_CHARS = 64
MAX_TEXT_CHARS = 256
MAX_DECIMALS = 12
MAX_MAGNITUDE = 1e100  # Keeps every sum, and sum of squares, finite.

_ON = ("1", "true", "on", "yes", "open", "high", "wet", "detected", "unlocked")
_OFF = ("0", "false", "off", "no", "closed", "low", "dry", "clear", "locked")
_FLAG_WORDS = dict.fromkeys(_ON, True) | dict.fromkeys(_OFF, False)


class TooManyDigits(int):
    """A device's number that a record, whose numbers are floats, could hold only rounded."""


@dataclass(frozen=True, slots=True)
class Field:
    """A reading outside `min` to `max` is a fault, not a value."""

    kind: Kind = "gauge"
    unit: str = ""
    min: float = -MAX_MAGNITUDE
    max: float = MAX_MAGNITUDE
    optional: bool | None = field(default=None, compare=False)
    """True: it comes and goes, so being stale is no problem. False: it is a problem even if it never comes.
    None: some models lack it, so it is missed only once it has come, or the driver gives None for it."""

    advice: str = field(default="", compare=False)
    """What to do when it is stale, as whole sentences."""

    binary: bool | None = field(default=None, kw_only=True)  # Whether it is only on or off. None: its values tell.
    device_class: str = field(default="", kw_only=True)  # Home Assistant's word for it, where a guess will not do.
    text: bool = field(default=False, kw_only=True)  # Whether it is kept as printed, even if it looks like a number.
    label: str = field(default="", kw_only=True)  # What a person sees in place of its name.
    decimals: int | None = field(default=None, kw_only=True)  # How many a person sees.
    reset: str = field(default="", kw_only=True)  # Of a `total` node's sum: "day", "never" and so on.


class _Unlikely(Field):
    """One that is only `possible`. Or a node's result, on a source that does not declare its inputs."""


class Rare(_Unlikely):
    """Of another kind of device than its driver's usual one. It counts for nothing until it comes, or is named."""


def usual(fields: Mapping[str, Field]) -> dict[str, Field]:
    return {name: field for name, field in fields.items() if not isinstance(field, Rare)}


def owed(fields: Mapping[str, Field], come: Collection[str]) -> dict[str, Field]:
    """Those that are missed even if they never come. A device that gives only rare ones owes none of the usual."""
    is_usual = any(name in come and not isinstance(field, _Unlikely) for name, field in fields.items())
    is_rare_kind = bool(come) and not is_usual and any(isinstance(field, Rare) for field in fields.values())
    return {
        name: field
        for name, field in fields.items()
        if field.optional is False and (isinstance(field, _Unlikely) or not is_rare_kind)
    }


def as_flag(value: Value) -> bool | None:
    """None for a word that means neither on nor off."""
    return _FLAG_WORDS.get(value.strip().lower()) if isinstance(value, str) else bool(value)


def presentation(fields: Mapping[str, Field]) -> dict[str, Any]:
    """What goes beside `values` in the status: `units`, and `labels` and `decimals` where a field has any."""
    labels = {name: each.label for name, each in fields.items() if each.label}
    decimals = {name: each.decimals for name, each in fields.items() if each.decimals is not None}
    units = {name: each.unit for name, each in fields.items() if each.unit}
    return {"units": units} | {key: table for key, table in (("labels", labels), ("decimals", decimals)) if table}


def gauge(unit: str = "", min: float = -MAX_MAGNITUDE, max: float = MAX_MAGNITUDE) -> Field:
    """A level. Merges to its mean."""
    return Field("gauge", unit, min, max)


def counter(unit: str = "", min: float = 0.0, max: float = MAX_MAGNITUDE) -> Field:
    """A running total. Merges to its last value."""
    return Field("counter", unit, min, max)


def angle(min: float = 0.0, max: float = 360.0) -> Field:
    """A direction in degrees. Merges to its circular mean."""
    return Field("angle", "°", min, max)


def state(unit: str = "") -> Field:
    """A flag, a code or a short text. Merges to its last value."""
    return Field("state", unit)


def event() -> Field:
    """Something that happened. Its record is never merged, and overtakes other data."""
    return Field("event")


def optional(declared: Field) -> Field:
    """The same field, for one that comes and goes."""
    return replace(declared, optional=True)


def possible(declared: Field) -> Field:
    """The same field, for one of a long list of which a device has only a few. It gets no column until it comes."""
    return _Unlikely(**asdict(declared))


def rare(declared: Field) -> Field:
    """The same field, for one that only another kind of device gives. The usual kind looks as it would without it."""
    return Rare(**asdict(declared))
