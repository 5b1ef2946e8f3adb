"""A simulated ZyAura CO2 monitor."""

from dataclasses import dataclass

from tickgate.kit.models import Refused, UsbModel
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import air_humidity, air_temperature, counts

_SET_FEATURE_REPORT = (0x21, 0x09, 0x0300, 0)
_HUMIDITY, _TEMPERATURE, _CO2 = 0x41, 0x42, 0x50
_UNDOCUMENTED = {0x6D: 0x0C4E, 0x6E: 0x60A0, 0x71: 0x02F1, 0x4F: 0x1F72}

_OFFSETS = bytes.fromhex("844756d607939356")
_WIRE_POSITIONS = (2, 4, 0, 7, 1, 6, 5, 3)


def _obfuscate(plain: bytes, key: int) -> bytes:
    number = int.from_bytes(bytes((byte + offset) & 0xFF for byte, offset in zip(plain, _OFFSETS, strict=True)), "big")
    rotated = (number << 3 | number >> 61) & (1 << 64) - 1
    wire = bytearray(8)
    for position, byte in zip(_WIRE_POSITIONS, (rotated ^ key).to_bytes(8, "big"), strict=True):
        wire[position] = byte
    return bytes(wire)


@dataclass
class ZyauraCo2Model(UsbModel):
    obfuscated: bool = option(True, help="An older unit, which scrambles its reports with the host's key.")
    humidity: bool = option(True, help="The unit has a humidity sensor. One without reports 0.")

    usb_id = (0x04D9, 0xA052)
    period_s = 5.0

    def __post_init__(self) -> None:
        self.release = 0x0100 if self.obfuscated else 0x0200
        self._key: int | None = None
        self._undocumented: list[bytes] = []

    def control(self, request_type: int, request: int, value: int, index: int, data: bytes) -> list[bytes]:
        if (request_type, request, value, index) != _SET_FEATURE_REPORT or len(data) != 8:
            raise Refused("the only request is an 8-byte feature report")
        self._key = int.from_bytes(data, "big")
        self._undocumented = [self._report(item, word, self._key) for item, word in _UNDOCUMENTED.items()]
        return []

    def speak(self) -> list[bytes]:
        if self._key is None:
            return []
        humidity = air_humidity(self.world) if self.humidity else 0.0
        return [
            self._report(_HUMIDITY, humidity * 100, self._key),
            self._report(_TEMPERATURE, (air_temperature(self.world) + 273.15) * 16, self._key),
            *self._undocumented,
            self._report(_CO2, self.world.level("co2", 700.0, 220.0, 4.0), self._key),
        ]

    def _report(self, item: int, value: float, key: int) -> bytes:
        high, low = divmod(counts(value, 16), 256)
        plain = bytes((item, high, low, (item + high + low) & 0xFF, 0x0D, 0, 0, 0))
        return _obfuscate(plain, key) if self.obfuscated else plain
