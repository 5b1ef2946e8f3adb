"""A simulated UPS of the USB HID Power Device class. It fills its reports as its descriptor lays them out."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tickgate.kit.models import Refused, UsbModel
from tickgate.kit.options import option

_FEATURE_REPORT = 3
_USAGE_PAGE, _LOGICAL_MIN, _LOGICAL_MAX, _PHYSICAL_MIN, _PHYSICAL_MAX, _EXPONENT, _UNIT = range(0x04, 0x74, 0x10)
_SIZE, _REPORT_ID, _COUNT, _PUSH, _POP = range(0x74, 0xC4, 0x10)
_USAGE, _COLLECTION, _FEATURE, _END_COLLECTION = 0x08, 0xA0, 0xB0, 0xC0
_SIGNED_ITEMS = (_LOGICAL_MIN, _PHYSICAL_MIN)
_VOLTS, _WATTS = 0x00F0D121, 0x0000D121  # In grams and centimetres, so 10⁷ times too small.
_BATTERY, _INPUT, _OUTPUT, _SUMMARY = 0x840012, 0x84001A, 0x84001C, 0x840024
_ANYWHERE = {
    0x850066: "state_of_charge",
    0x850068: "runtime",
    0x8500D0: "ac_present",
    0x850044: "charging",
    0x850045: "discharging",
    0x850042: "battery_low",
    0x85004B: "replace_battery",
    0x85002C: "capacity_mode",
    0x850067: "full_capacity",
    0x850083: "full_capacity",
    0x840035: "load",
    0x840036: "temperature",
    0x840065: "overload",
    0x840069: "shutdown_imminent",
}
_WITHIN = {
    (_SUMMARY, 0x840030): "battery_voltage",
    (_BATTERY, 0x840030): "battery_voltage",
    (_SUMMARY, 0x840040): "nominal_battery_voltage",
    (_BATTERY, 0x840040): "nominal_battery_voltage",
    (_INPUT, 0x840030): "input_voltage",
    (_INPUT, 0x840040): "nominal_input_voltage",
    (_INPUT, 0x840032): "input_frequency",
    (_OUTPUT, 0x840030): "output_voltage",
    (_OUTPUT, 0x840031): "output_current",
    (_OUTPUT, 0x840032): "output_frequency",
    (_OUTPUT, 0x840034): "output_power",
}

_SUMMARY_ITEMS = (
    "0584 0904 a101 0924 a100 0585"
    "8501 7508 9501 1500 2564 092c b103"  # Capacity mode.
    "8502 7510 27ffff0000 660110 0968 8102"  # An input report, which moves no feature.
    "7508 2564 6500 0966 b183"  # Charge, flagged Constant.
    "7510 27ffff0000 660110 0968 b183"  # Seconds left. The flags keep that unit.
    "0b02008400 a102 8503 7501 2501 9505 09d0 0944 0945 0942 094b b183"
    "9502 0b65008400 0b69008400 b183 9501 b101 c0"  # Usages with their own page, and padding.
)
_MEASURED_ITEMS = (
    "0584 8504 7510 27ffff0000 6721d1f000 5506 0940 b103 7520 0930 b183 c0"  # Tenths of a volt; 16 bits of 32.
    "091a a100 8505 7510 5507 0930 b183"
    "8506 16aa00 260e01 0953 b182 c0"  # The lowest mains that it accepts.
    "091c a100 8507 0930 b183"  # Output volts, with the limits left from that.
    "8508 7508 1500 26ff00 6500 5500 0935 b183"
    "8509 7510 27ffff0000 6601f0 550f 0932 b183"
    "850a 6701000100 0936 b183"  # Tenths of a kelvin.
    "850b 16ffff 26ff7f 660110 5500 0957 b182"  # The delay before it cuts its output.
    "850c 1500 27ffff0000 6621d1 5507 0934 b183 c0"  # Watts.
    "091a a100 850d 6601f0 550f 0932 b183"
)
_DESCRIPTORS = {"full": _SUMMARY_ITEMS + _MEASURED_ITEMS + "c0 c0", "bare": _SUMMARY_ITEMS + "c0 c0"}


class _Slot(NamedTuple):
    name: str | None
    offset: int
    items: dict[int, int]

    def bits(self, value: float, rubbish: bool) -> int:
        item = Counter(self.items)
        low, high, size = item[_LOGICAL_MIN], item[_LOGICAL_MAX], item[_SIZE]
        exponent = (item[_EXPONENT] + 8) % 16 - 8 - 7 * (item[_UNIT] in (_VOLTS, _WATTS))
        is_code = isinstance(value, bool) or self.name == "capacity_mode"  # Its unit is left from an earlier field.
        raw = value if is_code else value / 10.0**exponent
        if span := item[_PHYSICAL_MAX] - item[_PHYSICAL_MIN]:
            raw = low + (raw - item[_PHYSICAL_MIN]) * (high - low) / span
        if low < 0:
            return round(raw) % (1 << size)
        unused = 0x80080000 if rubbish and (size, high) == (32, 0xFFFF) else 0
        return min(max(round(raw), 0), (1 << size) - 1) | unused


def _features(descriptor: bytes) -> dict[int, list[_Slot]]:
    """The slots of each feature report, by its id."""
    reports: dict[int, list[_Slot]] = {}
    items: dict[int, int] = {}
    pushed, usages, collections = [], [], [0]
    while descriptor:
        tag, size = descriptor[0] & 0xFC, (0, 1, 2, 4)[descriptor[0] & 3]
        number = int.from_bytes(descriptor[1 : 1 + size], "little", signed=tag in _SIGNED_ITEMS)
        descriptor = descriptor[1 + size :]
        if tag == _USAGE:
            usages.append(number if size == 4 else items[_USAGE_PAGE] << 16 | number)
        elif tag == _PUSH:
            pushed.append(items)
        elif tag == _POP:
            items = pushed.pop()
        elif tag & 0x0C == 0x04:
            items = items | {tag: number}
        elif tag == _COLLECTION:
            collections.append(usages[0] if usages else 0)
        elif tag == _END_COLLECTION:
            collections.pop()
        elif tag == _FEATURE:
            slots = reports.setdefault(items.get(_REPORT_ID, 0), [])
            for usage in (usages + [0] * items[_COUNT])[: items[_COUNT]]:
                name = _ANYWHERE.get(usage) or _WITHIN.get((collections[-1], usage))
                slots.append(_Slot(name, slots[-1].offset + slots[-1].items[_SIZE] if slots else 0, items))
        if tag & 0x0C == 0:
            usages = []
    return reports


@dataclass
class HidUpsModel(UsbModel):
    layout: Literal["full", "bare"] = option("full", help="A bare one measures no voltage and no load.")
    descriptor: str = option("", help="A real unit's report descriptor, in hex, to use in place of `layout`.")
    rubbish: bool = option(False, help="It fills the unused high bits of a field with rubbish.")
    battery_gain: float = option(1.0, help="Its battery's voltage is too high by this factor, as 1.5 on some.", min=0)
    always_discharging: bool = option(False, help="It says that it discharges even on mains.")
    longest_report: int = option(64, help="It cuts a longer report to this many bytes.", min=1)

    usb_id = (0x051D, 0x0002)
    product = "Simulated UPS"

    def __post_init__(self) -> None:
        self.writes = 0
        self.report_descriptor = bytes.fromhex(self.descriptor or _DESCRIPTORS[self.layout])
        self._reports = _features(self.report_descriptor)

    def control(self, request_type: int, request: int, value: int, index: int, data: bytes) -> list[bytes]:
        self.writes += 1
        raise Refused("a write could cut the output")

    def get_report(self, value: int) -> bytes:
        kind, report_id = divmod(value, 256)
        if kind != _FEATURE_REPORT or report_id not in self._reports:
            raise Refused("no such feature report")
        slots, values = self._reports[report_id], self._values()
        packed = sum(slot.bits(values[slot.name], self.rubbish) << slot.offset for slot in slots if slot.name)
        size = (slots[-1].offset + slots[-1].items[_SIZE] + 7) // 8
        return (bytes((report_id,)) * bool(report_id) + packed.to_bytes(size, "little"))[: self.longest_report]

    def _values(self) -> dict[str, float]:
        level = self.world.level

        def flag(name: str, made_up: bool = False) -> bool:
            scripted = self.world.scripted(name)
            return made_up if scripted is None else bool(scripted)

        mains = flag("ac_present", not flag("discharging"))
        percent, load = level("state_of_charge", 100.0 if mains else 80.0), level("load", 22.0, 6.0, 0.5)
        volts_in = level("input_voltage", 232.0, 3.0, 0.4) if mains else level("input_voltage", 0.0)
        return {
            "state_of_charge": percent,
            "runtime": level("runtime", 24 * percent),
            "ac_present": mains,
            "charging": flag("charging", mains and percent < 100),
            "discharging": self.always_discharging or flag("discharging", not mains),
            "battery_low": flag("battery_low", percent < 10),
            "replace_battery": flag("replace_battery"),
            "overload": flag("overload"),
            "shutdown_imminent": flag("shutdown_imminent"),
            "capacity_mode": 2,
            "full_capacity": 100,
            "load": load,
            "temperature": level("temperature", 29.0, 2.0) + 273.15,
            "battery_voltage": self.battery_gain * level("battery_voltage", 13.6 if mains else 12.4),
            "nominal_battery_voltage": level("nominal_battery_voltage", 12.0),
            "input_voltage": volts_in,
            "nominal_input_voltage": 230,
            "input_frequency": level("input_frequency", 50.0 * mains),
            "output_voltage": level("output_voltage", volts_in if mains else 230.0),
            "output_current": level("output_current", 4 * load / 230),
            "output_frequency": level("output_frequency", 50.0, 0.0, 0.03),
            "output_power": level("output_power", 4 * load),
        }
