"""The two kinds of packet, LOOP and LOOP2. Their units are American, whatever the console shows."""

import struct
from binascii import crc_hqx
from dataclasses import replace
from typing import NamedTuple

from tickgate.kit import BadFrame, Field, Framer, HeaderFramer, Value, angle, counter, gauge, optional, state

_MPH, _MILLI_INCH_OF_MERCURY = 0.44704, 3.38639
_OUT_OF_RANGE = "The console does not hear the outdoor unit. Check that unit's battery, or move the console closer."


class _Cell(NamedTuple):
    at: int
    form: str
    no_value: tuple[int, ...]
    scale: float = 1
    offset: float = 0


def _fahrenheit(at: int, step: float, *no_value: int) -> _Cell:
    return _Cell(at, "<h", (0x7FFF, -0x8000, *no_value), step / 1.8, -32 / 1.8)


_BOTH = {
    "pressure": _Cell(7, "<H", (0,), _MILLI_INCH_OF_MERCURY),
    "inside_temperature": _fahrenheit(9, 0.1),
    "inside_humidity": _Cell(11, "B", (0xFF,)),
    "temperature": _fahrenheit(12, 0.1),
    "wind_speed": _Cell(14, "B", (0xFF,), _MPH),
    "wind_direction": _Cell(16, "<H", (0, 0x7FFF)),  # North is 360.
    "humidity": _Cell(33, "B", (0xFF,)),
    "rain_rate_clicks": _Cell(41, "<H", (0xFFFF,)),
    "uv_index": _Cell(43, "B", (0xFF,), 0.1),
    "solar_radiation": _Cell(44, "<H", (0x7FFF,)),
    "rain_day_clicks": _Cell(50, "<H", (0xFFFF,)),
}
_LOOP = {
    "wind_speed_10min": _Cell(15, "B", (0xFF,), _MPH),
    "rain_month_clicks": _Cell(52, "<H", (0xFFFF,)),
    "rain_year_clicks": _Cell(54, "<H", (0xFFFF,)),
    "console_battery": _Cell(87, "<H", (), 3 / 512),
}
_LOOP2 = {
    "wind_speed_10min": _Cell(18, "<H", (0x7FFF, 0xFFFF), _MPH / 10),
    "wind_speed_2min": _Cell(20, "<H", (0x7FFF, 0xFFFF), _MPH / 10),
    "wind_gust_10min": _Cell(22, "<H", (0xFF, 0x7FFF, 0xFFFF), _MPH),  # The manual wrongly says tenths.
    "dew_point": _fahrenheit(30, 1, 0xFF),
    "station_pressure": _Cell(65, "<H", (0, 0x7FFF), _MILLI_INCH_OF_MERCURY),
}
_TRANSMITTER_BATTERIES = 86
_EXTRAS = ("uv_index", "solar_radiation")  # Many stations lack these sensors.


def _outdoor(field: Field) -> Field:
    return replace(field, advice=_OUT_OF_RANGE)


FIELDS = {
    **dict.fromkeys(["temperature", "dew_point"], _outdoor(gauge("°C", -80, 80))),
    "humidity": _outdoor(gauge("%", 0, 100)),
    **dict.fromkeys(["pressure", "station_pressure"], gauge("Pa", 50_000, 112_000)),
    **{f"wind_{name}": _outdoor(gauge("m/s", 0, 110)) for name in ("speed", "speed_2min", "speed_10min", "gust_10min")},
    "wind_direction": optional(angle()),  # A calm has none.
    "rain_rate": _outdoor(gauge("mm/h", 0, 3000)),
    **{f"rain_{period}": counter("mm") for period in ("day", "month", "year")},
    "rain_rate_clicks": _outdoor(gauge("", 0, 30_000)),
    **{f"rain_{period}_clicks": counter() for period in ("day", "month", "year")},
    "uv_index": _outdoor(gauge("", 0, 25)),
    "solar_radiation": _outdoor(gauge("W/m²", 0, 2000)),
    "inside_temperature": gauge("°C", -40, 80),
    "inside_humidity": gauge("%", 0, 100),
    "console_battery": gauge("V", 0, 7),
    "transmitter_battery_low": state(),
}


def is_sound(data: bytes) -> bool:
    return crc_hqx(data, 0) == 0


def framer() -> Framer:
    """By length, since line ends occur inside a packet."""
    return HeaderFramer(b"LOO", 99, is_sound)


def values_of(packet: bytes, click_mm: float | None) -> dict[str, Value | None]:
    if packet[4] > 1:
        raise BadFrame(f"a packet of type {packet[4]}, which is neither LOOP nor LOOP2. Check the kind of console")
    values: dict[str, Value | None] = {}
    for name, cell in (_BOTH | (_LOOP2 if packet[4] else _LOOP)).items():
        (raw,) = struct.unpack_from(cell.form, packet, cell.at)
        is_there = raw not in cell.no_value
        if is_there or name not in (*_EXTRAS, "wind_direction"):
            values[name] = round(raw * cell.scale + cell.offset, 0 if "pressure" in name else 3) if is_there else None
        if click_mm and name.endswith("_clicks"):
            values[name.removesuffix("_clicks")] = round(raw * click_mm, 3) if is_there else None
    return values if packet[4] else values | {"transmitter_battery_low": packet[_TRANSMITTER_BATTERIES] > 0}
