"""XDR sentences, which hold groups of a type, a value, a unit and a name. Each maker chooses its own names."""

import re
from collections.abc import Callable, Mapping

from tickgate.kit import Field, gauge, optional
from tickgate_drivers.nmea.instruments import celsius, is_number, pascals

_MAX_NAMES, _MAX_NAME_CHARS = 64, 40
_GROUP_CELLS = 4
_QUANTITIES = {"C": "temperature", "P": "pressure", "H": "humidity", "A": "angle", "U": "voltage", "I": "current"}
_UNITS = {"C": "°C", "P": "Pa", "H": "%", "A": "°", "U": "V", "I": "A"}
_PLAIN_LETTERS = {"P": "P", "H": "P", "A": "D", "U": "V", "I": "A"}  # Those that need no conversion.

FIELDS: dict[str, Field] = {
    name: optional(field)
    for names, field in [
        ("airtemp tempair", gauge("°C", -90, 90)),
        ("baro barometer", gauge("Pa", 30_000, 120_000)),
        ("heel trim pitch ptch roll rudder", gauge("°", -180, 180)),
    ]
    for name in names.split()
}


class Transducers:
    def __init__(self, declared: Mapping[str, Field], skip: Callable[[str, str, str], None]) -> None:
        self._declared, self._skip = declared, skip
        self._types: dict[str, str] = {}  # So that one name never holds two quantities.

    def values_of(self, cells: list[str]) -> dict[str, float]:
        values: dict[str, float] = {}
        at, is_broken = 0, False
        while at < len(cells):
            group = [cell.strip() for cell in cells[at : at + _GROUP_CELLS]]
            kind, text, unit, name = group + [""] * (_GROUP_CELLS - len(group))
            if len(kind) == 1 and kind.isalpha() and (not text or is_number(text)) and len(unit) <= 1:
                if text and (fault := self._add(values, kind.upper(), float(text), unit.upper(), name)):
                    self._skip("transducer", ",".join(group), fault)
                at += _GROUP_CELLS
            else:  # One plotter doubles letters and garbles numbers under a good checksum.
                is_broken |= bool(kind)
                at += 1
        if is_broken:
            self._skip("transducer", ",".join(cells), "The instrument garbled part of this XDR sentence.")
        return values

    def _add(self, values: dict[str, float], kind: str, number: float, unit: str, written: str) -> str:
        """Gives the reason if it cannot."""
        value, name = _in_our_unit(kind, number, unit), self._name(kind, written)
        if value is None:
            return "Its unit is not one that the driver knows for its type."
        if name not in self._types and len(self._types) >= _MAX_NAMES:
            return f"A source has at most {_MAX_NAMES} transducers."
        if self._types.setdefault(name, kind) != kind or name in values:
            return "Another transducer has the same name. Rename one of them in the instrument."
        values[name] = round(value, 4)
        return ""

    def _name(self, kind: str, written: str) -> str:
        name = "_".join(re.findall(r"[a-z0-9]+", written.lower()))[:_MAX_NAME_CHARS] or "xdr"
        is_taken = name in self._declared and self._declared[name].unit != _UNITS.get(kind)
        # NMEA 4.11 names a thing, such as ENGINE#0, and has several quantities for it.
        is_vague = is_taken or name == "xdr" or "#" in written
        return f"{name}_{_QUANTITIES.get(kind, kind.lower())}" if is_vague else name


def _in_our_unit(kind: str, number: float, unit: str) -> float | None:
    if kind == "C":
        return celsius(number, unit)
    if (kind, unit) == ("P", "B"):
        return pascals(number)
    return number if _PLAIN_LETTERS.get(kind, unit) == unit else None
