from dataclasses import dataclass

from tickgate.kit import BadFrame, Framer, SerialSettings, SerialStreamDriver, Value, Values, optional
from tickgate_drivers.vedirect.framer import BlockFramer
from tickgate_drivers.vedirect.labels import LABELS, UNUSED

_NOT_DISCHARGING = ("TTG", "-1")
# A device that has one of these always sends it. The rest depend on its settings and state, or may be "---".
_STEADY = ("V", "I", "P", "VPV", "PPV", "CS", "ERR", "MODE", "AC_OUT_V", "AC_OUT_I")


@dataclass
class VeDirect(SerialStreamDriver):
    """Victron solar chargers, battery monitors, inverters and DC converters, by VE.Direct. Each has its own fields."""

    serial = SerialSettings(baud=19200)
    fields = {label.name: label.field if key in _STEADY else optional(label.field) for key, label in LABELS.items()}
    checked_against = "real bytes"
    simulator = "tickgate_drivers.vedirect.sim:VeDirectModel"

    def framer(self) -> Framer:
        return BlockFramer()

    def decode(self, frame: bytes) -> Values | None:
        if sum(frame) & 0xFF:
            raise BadFrame("wrong checksum. Check the cable, and that no other program is reading the port")
        lines = [line.partition("\t") for line in frame[:-1].decode("latin-1").split("\r\n")]
        texts = {key.upper(): text for key, _, text in lines}
        if len(texts) < len(lines):  # One in 256 such joins has a good checksum.
            raise BadFrame("two blocks have run together. Check the cable")
        values: dict[str, Value | None] = {}
        for key, text in texts.items():
            if key in LABELS and (key, text) != _NOT_DISCHARGING:
                values[LABELS[key].name] = LABELS[key].parse(text)
            elif key not in LABELS and key not in (*UNUSED, "", "CHECKSUM"):
                self.report_skipped("label", f"{key} {text}", "The vedirect driver has no field for it.")
        return values or None
