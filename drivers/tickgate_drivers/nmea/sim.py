"""A simulated NMEA 4.1 receiver, on a vessel that sails slowly round a circle, and that vessel's instruments."""

import math
from dataclasses import dataclass
from functools import cache, reduce
from operator import xor
from typing import Literal

from tickgate.kit.options import Duration, option
from tickgate_drivers._sim_parts import clamp, reached
from tickgate_drivers.nmea.sim_marine import MarineModel

_CENTRE_LATITUDE, _CENTRE_LONGITUDE = 50.31, -4.17
_RADIUS_M = 600.0
_SPEED_M_S = 2.5
_RADIUS_NORTH_DEG = _RADIUS_M / (60 * 1852)
_RADIUS_EAST_DEG = _RADIUS_NORTH_DEG / math.cos(math.radians(_CENTRE_LATITUDE))
_STANDSTILL_M_S = 0.1
_GPS_SATELLITES = 32
_GSA_SLOTS = 12
_QUALITY_AND_MODE = {"satellites": (1, "A"), "estimated": (6, "E"), "manual": (7, "M"), "simulated": (8, "S")}


def _sentence(body: str) -> bytes:
    data = body.encode("ascii")
    return b"$%b*%02X\r\n" % (data, reduce(xor, data))


def _coordinate(degrees: float, digits: int, hemispheres: str) -> str:
    # Rounded before it is split, so that the minutes never read 60.
    whole, rest = divmod(round(abs(degrees) * 6_000_000), 6_000_000)
    return f"{whole:0{digits}}{rest / 100_000:08.5f},{hemispheres[degrees < 0]}"


@cache
def _in_view(satellites: int) -> bytes:
    entries = [f",{n:02},{10 + n * 29 % 75:02},{n * 137 % 360:03},{28 + n * 7 % 20}" for n in range(1, satellites + 1)]
    pages = ["".join(entries[at : at + 4]) for at in range(0, satellites, 4)] or [""]
    return b"".join(_sentence(f"GPGSV,{len(pages)},{n},{satellites:02}{page},1") for n, page in enumerate(pages, 1))


@cache
def _in_use(satellites: int) -> str:
    return ",".join(f"{n:02}" if n <= satellites else "" for n in range(1, _GSA_SLOTS + 1))


@dataclass
class NmeaModel(MarineModel):
    rate: float = option(1.0, help="Fixes a second.", min=0.01, max=10)
    cold_start: Duration = option(2.0, help="How long it has no fix after power-up.", min=0)
    mode: Literal["satellites", "estimated", "manual", "simulated"] = option(
        "satellites", help="Where it says that its position comes from."
    )
    receiver: bool = option(True, help="false for a line with only `instruments`.")

    def __post_init__(self) -> None:
        self.period_s = 1 / self.rate
        self._fix_at_s = self.world.now() + self.cold_start
        self._instruments_at_s = self.world.now()

    def speak(self) -> bytes:
        wanted = self.world.options.get("sentences") or ("all" if self.instruments else "position")
        spoken = b"" if wanted == "instruments" or not self.receiver else self._position()
        if wanted != "position" and reached(self.world, self._instruments_at_s):
            self._instruments_at_s = self.world.now() + 1
            spoken += super().speak()
        return spoken

    def _position(self) -> bytes:
        utc = self.world.utc()
        time = f"{utc.hour:02}{utc.minute:02}{utc.second:02}.{utc.microsecond // 10_000:02}"
        date = f"{utc.day:02}{utc.month:02}{utc.year % 100:02}"
        fix = self.world.scripted("fix")
        if fix is None:
            fix = reached(self.world, self._fix_at_s)
        return self._with_fix(time, date) if fix else self._without_fix(time, date)

    def _without_fix(self, time: str, date: str) -> bytes:
        satellites = self._satellites(0, 0)
        return (
            _sentence(f"GNGGA,{time},,,,,0,{satellites:02},99.99,,,,,,")
            + _sentence(f"GNRMC,{time},V,,,,,,,{date},,,N,V")
            + _sentence(f"GNGSA,A,1,{_in_use(0)},99.99,99.99,99.99,1")
            + _in_view(min(satellites, _GPS_SATELLITES))
        )

    def _with_fix(self, time: str, date: str) -> bytes:
        level = self.world.level
        bearing = self.world.now() * _SPEED_M_S / _RADIUS_M  # From the centre, in radians, clockwise.
        latitude = level("latitude", _CENTRE_LATITUDE + _RADIUS_NORTH_DEG * math.cos(bearing), 0.0, 2e-6)
        longitude = level("longitude", _CENTRE_LONGITUDE + _RADIUS_EAST_DEG * math.sin(bearing), 0.0, 3e-6)
        position = f"{_coordinate(latitude, 2, 'NS')},{_coordinate(longitude, 3, 'EW')}"
        heights = f"{level('altitude_msl', 3.0, 1.5, 0.2):.1f},M,{level('geoid_separation', 51.5):.1f},M"
        satellites = self._satellites(10, 2)
        hdop = level("hdop", 0.9, -0.2, 0.02)
        dilutions = f"{hdop * 1.8:.2f},{hdop:.2f},{hdop * 1.5:.2f}"
        quality, mode = _QUALITY_AND_MODE[self.mode]
        return (
            _sentence(f"GNGGA,{time},{position},{quality},{satellites:02},{hdop:.2f},{heights},,")
            + _sentence(f"GNRMC,{time},A,{position},{self._motion(math.degrees(bearing) + 90)},{date},,,{mode},V")
            + _sentence(f"GNGSA,A,3,{_in_use(satellites)},{dilutions},1")
            + _in_view(min(satellites, _GPS_SATELLITES))
        )

    def _satellites(self, typical: int, swing: int) -> int:
        return round(clamp(self.world.level("satellites", typical, swing), 0, 99))

    def _motion(self, heading: float) -> str:
        speed = max(0.0, self.world.level("speed", _SPEED_M_S, 0.0, 0.03))
        knots = f"{speed * 3600 / 1852:.3f}"
        if speed < _STANDSTILL_M_S and self.world.scripted("track") is None:
            return f"{knots},"  # A receiver at rest cannot tell its track.
        return f"{knots},{round(self.world.level('track', heading, 0.0, 0.5), 2) % 360:.2f}"
