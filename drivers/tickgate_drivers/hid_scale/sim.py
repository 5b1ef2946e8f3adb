"""A simulated postal scale. Each minute a parcel is put on it, settles, and is taken off."""

import struct
from dataclasses import dataclass
from typing import Literal

from tickgate.kit.models import UsbModel
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import counts

_REPORT_ID = 3
_ZERO, _MOVING, _STABLE, _BELOW_ZERO, _OVERLOAD = 2, 3, 4, 5, 6
_GRAMS = {"mg": 0.001, "g": 1.0, "kg": 1000.0, "oz": 28.349523125, "lb": 453.59237}
_CODE_AND_EXPONENT = {"mg": (1, 0), "g": (2, 0), "kg": (3, -2), "oz": (11, -1), "lb": (12, -2)}
_CYCLE_S, _SETTLED_S, _REMOVED_S = 60, 2, 40
_MAX_GRAMS = 10_000_000.0


@dataclass
class HidScaleModel(UsbModel):
    unit: Literal["mg", "g", "kg", "oz", "lb"] = option("g", help="The unit on its display, and so in its reports.")

    usb_id = (0x0922, 0x8003)
    in_endpoint = 0x82
    period_s = 1.0

    def __post_init__(self) -> None:
        self._started_s = self.world.now()
        self._cycle, self._parcel_g = -1.0, 0.0
        field = self.world.fields.get("weight")
        self._grams_per_field_unit = _GRAMS.get(field.unit or "g", 1.0) if field else 1.0

    def speak(self) -> list[bytes]:
        grams, moving = self._on_the_pan()
        shown = min(abs(grams), _MAX_GRAMS) / _GRAMS[self.unit]
        code, exponent = _CODE_AND_EXPONENT[self.unit]
        while (count := round(shown / 10.0**exponent)) > 0xFFFF:
            exponent += 1
        if grams > _MAX_GRAMS:
            status, count = _OVERLOAD, 0
        elif grams < 0 and count:
            status = _BELOW_ZERO
        else:
            status = _MOVING if moving else _STABLE if count else _ZERO
        status = counts(self.world.level("status", status), 8)
        return [struct.pack("<BBBbH", _REPORT_ID, status, code, exponent, count)]

    def _on_the_pan(self) -> tuple[float, bool]:
        cycle, second = divmod(self.world.now() - self._started_s, _CYCLE_S)
        if cycle != self._cycle:
            self._cycle, self._parcel_g = cycle, self.world.random.uniform(100.0, 4000.0)
        stable = self.world.scripted("stable")
        if self.world.scripted("weight") is not None:
            return self.world.level("weight", 0.0) * self._grams_per_field_unit, stable is False
        moving = second < _SETTLED_S if stable is None else not stable
        grams = self._parcel_g if second < _REMOVED_S else 0.0
        return grams * self.world.random.uniform(0.6, 1.2) if moving else grams, moving
