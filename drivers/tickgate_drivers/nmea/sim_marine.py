"""A boat's simulated instruments: wind, depth, compass, log, weather and transducers, on one NMEA 0183 line."""

from dataclasses import dataclass
from functools import reduce
from operator import xor
from typing import Literal

from tickgate.kit.models import SerialModel
from tickgate.kit.options import option

Sentence = Literal["MWV", "MWD", "DBT", "DPT", "MTW", "VHW", "HDG", "HDT", "MDA", "XDR"]

_PER_M_S = {"N": 3600 / 1852, "M": 1.0, "K": 3.6}
_ALL: list[Sentence] = ["MWV", "MWD", "DBT", "DPT", "MTW", "VHW", "HDG", "HDT", "MDA", "XDR"]


def _checked(text: str) -> str:
    return f"{text}*{reduce(xor, text.encode()):02X}"


def _east_or_west(degrees: float) -> str:
    return f"{abs(degrees):.1f},{'EW'[degrees < 0]}"


@dataclass
class MarineModel(SerialModel):
    instruments: list[Sentence] | None = option(
        None, help='What the instruments send, such as ["MWV"]. By default all, if `sentences` expects any.'
    )
    wind_unit: Literal["N", "M", "K"] = option("N", help="The unit of MWV: knots, m/s or km/h.")
    wind_valid: bool = option(True, help="false when the masthead unit is lost: MWV has status V, and old numbers.")
    converter: bool = option(False, help="As from an NMEA 2000 converter: digits as the talker, and no status in MWV.")
    depth_offset: float = option(0.4, help="DPT's offset in m: up to the surface, or if negative down to the keel.")
    feet_only: bool = option(False, help="DBT leaves metres and fathoms empty.")
    deviation: float = option(0.0, help="The compass's deviation in degrees, east being positive.", min=-90, max=90)
    millibar: bool = option(False, help="XDR gives millibar under the unit for bar.")
    broken_groups: bool = option(False, help="XDR has doubled type letters and numbers such as -1.-3.")
    tag_source: str = option("", help="If set, each sentence follows a tag block with this source and the time.")
    tag_milliseconds: bool = option(False, help="The tag block's time is in milliseconds.")

    def speak(self) -> bytes:
        bodies = [body for kind in self.instruments or _ALL for body in getattr(self, f"_{kind.lower()}")()]
        lines = [_checked("02" + body[2:] if self.converter else body) for body in bodies]
        return "".join(f"{self._tag_block()}${line}\r\n" for line in lines).encode()

    def _tag_block(self) -> str:
        if not self.tag_source:
            return ""
        time = int(self.world.utc().timestamp() * (1000 if self.tag_milliseconds else 1))
        return "\\" + _checked(f"s:{self.tag_source},c:{time}") + "\\"

    def _mwv(self) -> list[str]:
        status = "" if self.converter else ",A" if self.wind_valid else ",V"
        return [
            f"WIMWV,{self._angle(f'wind_angle_{name}', angle):.1f},{letter},"
            f"{self._speed(f'wind_speed_{name}', speed) * _PER_M_S[self.wind_unit]:.1f},{self.wind_unit}{status}"
            for name, letter, angle, speed in [("apparent", "R", 57.5, 6.7), ("true", "T", 96.6, 5.8)]
        ]

    def _mwd(self) -> list[str]:
        return [f"WIMWD,{self._compass_wind()}"]

    def _dbt(self) -> list[str]:
        metres = self._depth()
        others = ",M,,F" if self.feet_only else f"{metres:06.2f},M,{metres / 1.8288:06.2f},F"
        return [f"IIDBT,{metres / 0.3048:06.2f},f,{others}"]

    def _dpt(self) -> list[str]:
        return [f"SDDPT,{self._depth():.1f},{self.depth_offset:.1f},"]

    def _mtw(self) -> list[str]:
        return [f"INMTW,{self.world.level('water_temperature', 14.0, 0.5):.1f},C"]

    def _vhw(self) -> list[str]:
        speed = self._speed("speed_through_water", 2.5)
        headings = f"{self._true_heading():.1f},T,{self._magnetic_heading():.1f},M"
        return [f"IIVHW,{headings},{speed * _PER_M_S['N']:05.2f},N,{speed * _PER_M_S['K']:05.2f},K"]

    def _hdg(self) -> list[str]:
        sensor = round(self._magnetic_heading() - self.deviation, 1) % 360
        deviation = _east_or_west(self.deviation) if self.deviation else ","
        return [f"SDHDG,{sensor:.1f},{deviation},{_east_or_west(self._variation())}"]

    def _hdt(self) -> list[str]:
        return [f"GPHDT,{self._true_heading():.2f},T"]

    def _mda(self) -> list[str]:
        level = self.world.level
        pascals = level("pressure", 101_400, 150)
        celsius, humidity, dew_point = level("temperature", 16, 3), level("humidity", 70, -10), level("dew_point", 10)
        air = f"{celsius:.1f},C,,,{humidity:.1f},,{dew_point:.1f},C"
        return [f"WIMDA,{pascals / 3386.39:.4f},I,{pascals / 1e5:.4f},B,{air},{self._compass_wind()}"]

    def _xdr(self) -> list[str]:
        level = self.world.level
        pascals = level("baro", 101_400, 150)
        baro = f"{pascals / 100:.1f}" if self.millibar else f"{pascals / 1e5:.3f}"
        air, heel = f"C,{level('airtemp', 16.0, 3.0):.1f},C,AIRTEMP", f"A,{level('heel', -3, 0, 1):.1f},D,HEEL"
        if self.broken_groups:
            return [f"IIXDR,C,{air},{heel},A,-1.-3,D,TRIM,P,{baro},B,BARO,A,A,-4.-3,D,RUDDER"]
        trim, rudder = level("trim", 3, 0, 0.5), level("rudder", -4, 0, 0.5)
        return [f"IIXDR,{air},{heel},A,{trim:.1f},D,TRIM,P,{baro},B,BARO,A,{rudder:.1f},D,RUDDER"]

    def _compass_wind(self) -> str:
        true = self._angle("wind_direction_true", 328.0)
        magnetic = round(self.world.level("wind_direction_magnetic", true - self._variation()), 1) % 360
        speed = self._speed("wind_speed_true", 5.8)
        return f"{true:.1f},T,{magnetic:.1f},M,{speed * _PER_M_S['N']:.1f},N,{speed:.1f},M"

    def _depth(self) -> float:
        """A script may give any of the three depths."""
        for name in ("depth_below_surface", "depth_below_keel"):
            if isinstance(depth := self.world.scripted(name), int | float):
                return max(0.0, depth - self.depth_offset)
        return max(0.0, self.world.level("depth_below_transducer", 5.4, 1.5))

    def _variation(self) -> float:
        return self.world.level("magnetic_variation", 1.3)

    def _magnetic_heading(self) -> float:
        if isinstance(true := self.world.scripted("heading_true"), int | float):
            return round(self.world.level("heading_magnetic", true - self._variation()), 1) % 360
        return self._angle("heading_magnetic", 230.0)

    def _true_heading(self) -> float:
        return round(self.world.level("heading_true", self._magnetic_heading() + self._variation()), 2) % 360

    def _angle(self, name: str, typical: float) -> float:
        return round(self.world.level(name, typical, 20.0), 1) % 360

    def _speed(self, name: str, typical: float) -> float:
        return max(0.0, self.world.level(name, typical, typical / 4))
