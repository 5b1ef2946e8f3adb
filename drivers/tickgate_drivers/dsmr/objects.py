"""What a telegram's lines mean."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from tickgate.kit import Value
from tickgate_drivers._obis import quantity
from tickgate_drivers.dsmr.clock import face_time, is_set, utc_text
from tickgate_drivers.dsmr.codes import CLOCK, ELECTRICITY, MEDIA, NAMES_OF_METERS, PEAKS, UNUSED

_METER_READING = re.compile(r"(0-[1-9]):24\.(?:2\.[13]|3\.0)")
# By M-Bus device type. Where a house has several of one medium, their names are given out in this order.
_MEDIUM_OF_TYPE = {
    "3": "gas",
    **dict.fromkeys(["7", "22", "6", "21"], "water"),  # Plain, cold, warm and hot.
    **dict.fromkeys(["4", "12", "13"], "heat"),
    **dict.fromkeys(["10", "11"], "cooling"),
    "2": "submeter_energy",
}
_GJ_OF = {"mj": 0.001, "kwh": 0.0036, "mwh": 3.6}

# A meter that was taken out stays listed with its last reading. Only the age of that reading tells.
_GONE_AFTER = timedelta(days=3)  # A water meter may report only daily.
_GAS_REPLACED_AFTER = timedelta(hours=3)  # Behind another gas meter. Each reports at least hourly.


class _Meter(NamedTuple):
    code: str
    read_at: datetime | None  # None if it has never reported.
    reading: str

    @property
    def channel(self) -> str:
        return self.code.partition(":")[0]


class Places:
    """Which of a medium's names each channel has. It keeps its place when another falls silent or is unlisted."""

    def __init__(self) -> None:
        self._channels: dict[str, list[str]] = {}
        self._first_read_at: dict[str, datetime] = {}
        self._has_several_gas_meters = False

    def of(self, medium: str, listed: list[_Meter], live: list[_Meter]) -> list[int]:
        """One for each live meter."""
        channels = self._channels.setdefault(medium, [])
        channels += [meter.channel for meter in listed if meter.channel not in channels]
        if medium == "gas" and self._is_sole_gas_meter(live):
            return [0]
        return [channels.index(meter.channel) for meter in live]

    def _is_sole_gas_meter(self, live: list[_Meter]) -> bool:
        """A house has one, which may be replaced. Two that have each reported after the other are really two."""
        stamps = {meter.channel: meter.read_at for meter in live if meter.read_at}
        firsts = [self._first_read_at.setdefault(channel, read_at) for channel, read_at in stamps.items()]
        self._has_several_gas_meters |= len(stamps) > 1 and min(stamps.values()) > max(firsts)
        return len(live) == 1 and not self._has_several_gas_meters


class Telegram:
    """`objects` has the bracketed groups of each code. `skip` is the driver's `report_skipped`."""

    def __init__(self, objects: Mapping[str, list[str]], places: Places, skip: Callable[[str, str, str], None]) -> None:
        self._objects, self._places, self._report = objects, places, skip

    def values(self, zone: tzinfo | None) -> dict[str, Value | None]:
        values: dict[str, Value | None] = {}
        meters: dict[str, _Meter] = {}
        for code, groups in self._objects.items():
            if code in ELECTRICITY:
                name, field = ELECTRICITY[code]
                if code in PEAKS and len(groups) == 2:
                    values[f"{name}_time"], groups = utc_text(groups[0], zone), groups[1:]
                values[name] = self._quantity(code, groups[0], field.unit)
            elif code == CLOCK:
                values["time"] = utc_text(groups[0], zone)
            elif found := _METER_READING.fullmatch(code):
                meters.setdefault(found[1], _meter(code, groups))
            elif not UNUSED.fullmatch(code):
                self._skip("OBIS code", code, "The dsmr driver has no field for it.")
        for medium, listed in self._by_medium(meters).items():
            values |= self._readings(medium, listed)
        return values

    def _by_medium(self, meters: Mapping[str, _Meter]) -> dict[str, list[_Meter]]:
        types = {channel: self._objects.get(f"{channel}:24.1.0", [""])[0].lstrip("0") for channel in sorted(meters)}
        for channel, kind in types.items():
            if kind not in _MEDIUM_OF_TYPE and meters[channel].read_at:
                self._skip("meter", meters[channel].code, f"Its device type, in {channel}:24.1.0, is not a known one.")
        media: dict[str, list[_Meter]] = {}
        for kind, medium in _MEDIUM_OF_TYPE.items():
            for channel in (channel for channel in types if types[channel] == kind):
                media.setdefault(medium, []).append(meters[channel])
        return media

    def _readings(self, medium: str, listed: list[_Meter]) -> dict[str, Value | None]:
        names, values = NAMES_OF_METERS[medium], dict[str, Value | None]()
        live = [meter for meter in listed if self._is_live(medium, meter, listed)]
        for meter, place in zip(live, self._places.of(medium, listed, live), strict=True):
            if place < len(names):
                values[names[place]] = self._quantity(meter.code, meter.reading, MEDIA[medium].unit)
            else:
                self._skip("meter", meter.code, f"At most {len(names)} meters of one kind are read.")
        return values or {medium: None}

    def _is_live(self, medium: str, meter: _Meter, listed: list[_Meter]) -> bool:
        if meter.read_at is None:
            return False
        clock = face_time(self._objects.get(CLOCK, [""])[0]) or meter.read_at
        behind = max(other.read_at for other in listed if other.read_at) - meter.read_at
        if max(behind, clock - meter.read_at) > _GONE_AFTER or (medium == "gas" and behind > _GAS_REPLACED_AFTER):
            self._skip("old reading", meter.code, f"That {medium} meter was replaced, or has stopped reporting.")
            return False
        return True

    def _quantity(self, code: str, text: str, unit: str) -> float | None:
        number, _, written = text.lower().partition("*")
        if unit == "var" and re.fullmatch(r"[0-9]{2}\.[0-9]{3}", text):
            written = "kvar"  # Luxembourg's early meters leave it out.
        if (value := quantity(number, written, unit)) is not None:
            return value
        if unit == "GJ" and written in _GJ_OF and (value := quantity(number, "", "")) is not None:
            return round(value * _GJ_OF[written], 9)
        if number:
            self._skip("value", code, f"It should be a number{f' in {unit}' if unit else ' with no unit'}.")
        return None

    def _skip(self, what: str, code: str, advice: str) -> None:
        self._report(what, f"{code}({')('.join(self._objects[code])})", advice)


def _meter(code: str, groups: list[str]) -> _Meter:
    # Before version 4, the unit has a group of its own.
    reading = f"{groups[-1]}*{groups[-2]}" if len(groups) > 2 else groups[-1]
    read_at = face_time(groups[0])
    if read_at and not is_set(read_at) and not reading.partition("*")[0].strip("0."):
        read_at = None
    return _Meter(code, read_at, reading)
