from dataclasses import dataclass

from tickgate.kit import Framer, SerialStreamDriver, Value, Values, option
from tickgate_drivers._obis import OPTICAL, with_net_power
from tickgate_drivers.sml.framer import SmlFramer, messages_of
from tickgate_drivers.sml.items import Entry, entries

_UNITS = {27: "W", 28: "VA", 29: "var", 30: "Wh", 32: "varh", 33: "A", 35: "V", 44: "Hz", 255: ""}
_OTHER_CODES = {"1.7.1": "1.7.0"}  # The first EMH meters.
_UNUSED = (0, 81, 96, 97)  # Ids, versions, phase angles and the meter's own state.
_MAX_SCALER = 12
_FAULTY_DZG = (range(42_000_000, 49_000_000), range(55_000_000, 59_000_000))
_EXPORTING = 0x20  # In the status of an EMH that has no signed power.


@dataclass
class Sml(SerialStreamDriver):
    """German smart meters, by an optical head (SML): electricity import, export and power."""

    unsigned_power: bool | None = option(
        None, help="true for a DZG that shows 328 to 655 W as negative; by default its meter number decides"
    )

    fields = dict(OPTICAL.values())
    checked_against = "real bytes"
    simulator = "tickgate_drivers.sml.sim:SmlModel"

    def framer(self) -> Framer:
        return SmlFramer()

    def decode(self, frame: bytes) -> Values | None:
        listed = list(entries(data := messages_of(frame)))
        if listed and (_is_faulty_dzg(listed[0].meter_id) if self.unsigned_power is None else self.unsigned_power):
            pairs = zip(listed, entries(data, unsigned=True), strict=True)
            listed = [mended if _UNITS.get(_whole(entry.unit)) == "W" else entry for entry, mended in pairs]
        values: dict[str, Value | None] = {}
        is_exporting = None
        for entry in listed:
            if len(entry.code) != 6 or entry.code[0] != 1 or entry.code[2] in _UNUSED or entry.code[5] != 0xFF:
                continue
            code = "{}.{}.{}".format(*entry.code[2:5])
            if known := OPTICAL.get(_OTHER_CODES.get(code, code)):
                values.setdefault(known[0], self._value(code, entry, known[1].unit))
            else:
                self.report_skipped("OBIS code", code, "The sml driver has no field for it.")
            if code == "1.8.0" and b"EMH" in entry.meter_id and 0 <= _whole(entry.status) <= 0xFFFF:
                is_exporting = bool(_whole(entry.status) & _EXPORTING)
        values = with_net_power(values)
        if is_exporting is not None and isinstance(watts := values.get("power_magnitude"), float):
            values.setdefault("power", 0.0 - watts if is_exporting else watts)
        return values or None

    def _value(self, code: str, entry: Entry, unit: str) -> float | None:
        scaler = entry.scaler or 0
        if isinstance(entry.value, int) and isinstance(scaler, int) and abs(scaler) <= _MAX_SCALER:
            if entry.unit is None or _UNITS.get(_whole(entry.unit)) == unit:
                return float(f"{entry.value}e{scaler}")
            self.report_skipped("value", code, f"It should be in {unit or 'no unit'}.")
        return None


def _whole(item: object) -> int:
    return item if isinstance(item, int) else -1


def _is_faulty_dzg(meter_id: bytes) -> bool:
    return meter_id[2:5] == b"DZG" and any(int.from_bytes(meter_id[-5:]) in numbers for numbers in _FAULTY_DZG)
