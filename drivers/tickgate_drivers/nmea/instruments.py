"""What a boat's instruments say: wind, depth, heading, speed and weather. An empty cell gives no field."""

import re
from collections.abc import Callable

from tickgate.kit import BadFrame, Field, angle, gauge, optional

_NUMBER = re.compile(r" *[-+]?(?:\d{1,12}\.?\d{0,12}|\.\d{1,12}) *")
_M_PER_S = {"M": 1.0, "N": 1852 / 3600, "K": 1 / 3.6, "S": 0.44704}
_FOOT_M, _FATHOM_M, _INCH_OF_MERCURY_PA = 0.3048, 1.8288, 3386.39
_MOST_BAR = 500  # More than this is in millibars, whatever its letter says.

FIELDS: dict[str, Field] = {
    name: optional(field)  # Instruments are switched off in harbour, and a sounder loses the bottom at sea.
    for names, field in [
        ("wind_angle_apparent wind_angle_true wind_direction_true wind_direction_magnetic", angle()),
        ("wind_speed_apparent wind_speed_true", gauge("m/s", 0, 120)),
        ("depth_below_transducer depth_below_surface", gauge("m", 0, 12_000)),
        ("depth_below_keel", gauge("m", -50, 12_000)),
        ("heading_true heading_magnetic", angle()),
        ("magnetic_variation", gauge("°", -180, 180)),
        ("speed_through_water", gauge("m/s", -100, 100)),
        ("water_temperature", gauge("°C", -10, 100)),
        ("temperature dew_point", gauge("°C", -90, 90)),
        ("humidity", gauge("%", 0, 100)),
        ("pressure", gauge("Pa", 30_000, 120_000)),
    ]
    for name in names.split()
}

_Found = dict[str, float | None]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def pascals(bar: float) -> float:
    return bar * (100 if bar > _MOST_BAR else 100_000)


class _Cells:
    """A sentence's cells, from 0. Those past its end are empty, since older instruments send fewer."""

    def __init__(self, cells: list[str]) -> None:
        self._cells = cells

    def letter(self, at: int) -> str:
        return self._cells[at].strip().upper() if at < len(self._cells) else ""

    def number(self, at: int) -> float | None:
        if not (cell := self.letter(at)):
            return None
        if not is_number(cell):
            raise BadFrame("an instrument's sentence has text in the place of a number. Check the wiring")
        return float(cell)

    def first(self, *choices: tuple[int, float]) -> float | None:
        """One quantity comes in several units, and any may be empty. Each choice is a cell and its scale."""
        return next((number * scale for at, scale in choices if (number := self.number(at)) is not None), None)

    def signed(self, at: int, plus: str, minus: str) -> float | None:
        """The letter after a number is its sign. Only zero can do without."""
        number, sign = self.number(at), {plus: 1, minus: -1}.get(self.letter(at + 1))
        return number * sign if number and sign else 0.0 if number == 0 else None

    def celsius(self, at: int) -> float | None:
        number, unit = self.number(at), self.letter(at + 1)
        return None if number is None else celsius(number, unit or "C")


def celsius(number: float, unit: str) -> float | None:
    return {"C": number, "K": number - 273.15, "F": (number - 32) / 1.8}.get(unit)


def _sum(*terms: float | None) -> float | None:
    return None if None in terms else sum(filter(None, terms))


def _bearing(degrees: float | None, *corrections: float | None) -> float | None:
    """One that is out of range stays so, and is left out as a fault."""
    total = _sum(degrees, *corrections)
    return total % 360 if total is not None and degrees is not None and -180 <= degrees <= 360 else total


def _mwv(cells: _Cells) -> _Found:
    reference, scale = {"R": "apparent", "T": "true"}.get(cells.letter(1)), _M_PER_S.get(cells.letter(3))
    if reference is None or cells.letter(4) not in ("A", ""):
        return {}
    speed = cells.first((2, scale)) if scale else None
    return {f"wind_angle_{reference}": _bearing(cells.number(0)), f"wind_speed_{reference}": speed}


def _vwr(cells: _Cells) -> _Found:
    speed = cells.first((2, _M_PER_S["N"]), (4, 1), (6, _M_PER_S["K"]))
    return {"wind_angle_apparent": _bearing(cells.signed(0, "R", "L")), "wind_speed_apparent": speed}


def _mwd(cells: _Cells, at: int = 0) -> _Found:
    return {
        "wind_direction_true": _bearing(cells.number(at)),
        "wind_direction_magnetic": _bearing(cells.number(at + 2)),
        "wind_speed_true": cells.first((at + 6, 1), (at + 4, _M_PER_S["N"])),
    }


def _mda(cells: _Cells) -> _Found:
    bar = cells.number(2)
    return {
        "pressure": pascals(bar) if bar else cells.first((0, _INCH_OF_MERCURY_PA)),
        "temperature": cells.celsius(4),
        "water_temperature": cells.celsius(6),
        "humidity": cells.number(8),
        "dew_point": cells.celsius(10),
    } | _mwd(cells, 12)


def _dpt(cells: _Cells) -> _Found:
    depth, offset = cells.number(0), cells.number(1)
    other = {"depth_below_surface" if offset > 0 else "depth_below_keel": _sum(depth, offset)} if offset else {}
    return {"depth_below_transducer": depth} | other


def _vhw(cells: _Cells) -> _Found:
    return {
        "heading_true": _bearing(cells.number(0)),
        "heading_magnetic": _bearing(cells.number(2)),
        "speed_through_water": cells.first((4, _M_PER_S["N"]), (6, _M_PER_S["K"])),
    }


def _hdg(cells: _Cells) -> _Found:
    deviation = 0.0 if cells.number(1) is None else cells.signed(1, "E", "W")
    sensor, variation = cells.number(0), cells.signed(3, "E", "W")
    return {
        "heading_magnetic": _bearing(sensor, deviation),
        "magnetic_variation": variation,
        "heading_true": _bearing(sensor, deviation, variation),
    }


READERS: dict[str, Callable[[_Cells], _Found]] = {
    "MWV": _mwv,
    "VWR": _vwr,
    "MWD": _mwd,
    "MDA": _mda,
    "DBT": lambda cells: {"depth_below_transducer": cells.first((2, 1), (0, _FOOT_M), (4, _FATHOM_M))},
    "DPT": _dpt,
    "MTW": lambda cells: {"water_temperature": cells.celsius(0)},
    "VHW": _vhw,
    "HDG": _hdg,
    "HDM": lambda cells: {"heading_magnetic": _bearing(cells.number(0))},
    "HDT": lambda cells: {"heading_true": _bearing(cells.number(0))},
}


def values_of(kind: str, cells: list[str]) -> dict[str, float]:
    return {name: round(value, 4) for name, value in READERS[kind](_Cells(cells)).items() if value is not None}
