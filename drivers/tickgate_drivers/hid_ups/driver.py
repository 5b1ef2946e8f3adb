from dataclasses import dataclass

from tickgate.kit import BadFrame, DeviceError, NoReply, Usb, UsbDriver, Value, Values, option
from tickgate_drivers.hid_ups import descriptor, makers
from tickgate_drivers.hid_ups.usages import FIELDS, locate

_LEAST_REQUEST_BYTES = 8  # Some send a whole packet, however short the report.
_PERCENT_MODE = 2
_ZERO_CELSIUS = 273.15
_MOST_OVER_NOMINAL = 1.3  # No charger takes a battery so high.


@dataclass
class HidUps(UsbDriver):
    """USB UPSes of the HID Power Device class (APC, CyberPower, Eaton and others): mains, battery and load.

    Each model describes its own reports, and many give no voltage or load. For a maker that it does not know, set
    `usb_id`, as `tickgate scan --add` does. It cannot share the UPS with NUT or apcupsd. Only APC's reports and a
    CyberPower's layout are checked against real bytes, and none on battery.
    """

    interface: int = option(0, help="Which of the device's interfaces is the UPS", min=0, max=255)  # type: ignore[misc]

    usb_ids = makers.USB_IDS
    fields = FIELDS
    default_timeout_s = 10.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.hid_ups.sim:HidUpsModel"
    _descriptor_start = bytes.fromhex("05840904")

    async def setup(self, usb: Usb) -> None:
        layout = descriptor.parse(await usb.report_descriptor())
        self._places = locate(layout.items)
        if not self._places.keys() & {*FIELDS, "relative_charge"}:
            raise DeviceError("it describes no UPS. Check `usb_id` and `interface`, or try the driver megatec_ups")
        self._sizes = {item.report: layout.report_bytes(item.report) for each in self._places.values() for item in each}
        usb_id = await usb.usb_id()
        factors = (factor for start, factor in makers.BATTERY_VOLTS_TOO_HIGH.items() if usb_id.startswith(start))
        self._battery_factor = next(factors, 1.0)

    async def read(self, usb: Usb) -> Values:
        reports: dict[int, bytes | None] = {}
        numbers: dict[str, float] = {}
        for name, items in self._places.items():
            for item in items:
                if item.report not in reports:
                    reports[item.report] = await self._report(usb, item.report)
                if (number := _number(name, item, reports[item.report] or b"")) is not None:
                    numbers[name] = number
                    break
        if all(report is None for report in reports.values()):
            raise NoReply("the UPS answers no request for a report. Replug it")
        if not (values := self._values(numbers)):
            raise BadFrame("the UPS's reports hold none of the values that it describes. Replug it")
        return dict.fromkeys(self._places.keys() & {"ac_present"}) | values  # Its absence must not pass unseen.

    async def _report(self, usb: Usb, report: int) -> bytes | None:
        """Without its id. None if it is refused: many describe reports that they do not have."""
        try:
            data = await usb.get_report(report, max(self._sizes[report], _LEAST_REQUEST_BYTES))
        except NoReply:
            return None
        if not (report_id := report & 0xFF):
            return data
        return data[1:] if data[:1] == bytes([report_id]) else b""

    def _values(self, numbers: dict[str, float]) -> dict[str, Value | None]:
        if (charge := _state_of_charge(numbers)) is not None:
            numbers["state_of_charge"] = charge
        else:
            numbers.pop("state_of_charge", None)
        if numbers.get("battery_voltage", 0) > _MOST_OVER_NOMINAL * numbers.get("nominal_battery_voltage", 0) > 0:
            numbers["battery_voltage"] /= self._battery_factor
        if "temperature" in numbers:
            numbers["temperature"] -= _ZERO_CELSIUS
        if numbers.get("ac_present") and "discharging" in numbers:
            numbers["discharging"] = False  # Some say so on mains.
        known = [name for name in FIELDS if name in numbers]
        return {name: bool(numbers[name]) if FIELDS[name].binary else round(numbers[name], 3) for name in known}


def _number(name: str, item: descriptor.Item, data: bytes) -> float | None:
    if name == "capacity_mode" or (name in FIELDS and FIELDS[name].binary):
        return item.raw(data, least_bits=1)  # Its unit is left over from another item.
    raw = item.raw(data, least_bits=8 if name == "state_of_charge" else 16)
    return None if raw is None else item.scaled(raw)


def _state_of_charge(numbers: dict[str, float]) -> float | None:
    """The remaining capacity is in %, unless the UPS says that it counts mAh or mWh."""
    charge = numbers.get("state_of_charge")
    if charge is not None and numbers.get("capacity_mode", _PERCENT_MODE) < _PERCENT_MODE:
        charge = 100 * charge / full if (full := numbers.get("full_capacity")) else None
    charge = numbers.get("relative_charge") if charge is None else charge
    return 100.0 if charge is not None and 100 < charge <= 110 else charge  # A full CyberPower overshoots.
