"""A meter's reply, cut into its header and its records. A record is one value, and says what that is."""

import math
import struct
from typing import NamedTuple

from tickgate.kit import BadFrame, DeviceError

TEXT_UNIT = 0x7C

_VARIABLE, _FIXED, _ERROR = 0x72, 0x73, 0x70
_HEADER_BYTES, _FIXED_BYTES, _MAX_EXTENSIONS = 12, 16, 11
_FILLER, _MAKERS_DATA, _MORE_FOLLOW = 0x2F, 0x0F, 0x1F
_SIZES = (0, 1, 2, 3, 4, 4, 6, 8, 0, 1, 2, 3, 4, 0, 6, 0)
_FLOAT, _FIRST_BCD, _VARIABLE_SIZE, _SPECIAL = 5, 9, 13, 15
_ENCRYPTED = (2, 3, 4, 5, 7)
# The old fixed layout's units: ranges that rise in tens, each with the VIF and the power of ten of its first.
_FIXED_UNITS = (
    (range(0x02, 0x0B), 0x03, 0),
    (range(0x0B, 0x14), 0x08, 3),
    (range(0x14, 0x1D), 0x2B, 0),
    (range(0x26, 0x2F), 0x10, 0),
    (range(0x2F, 0x38), 0x38, 0),
)
_CUT_SHORT = "a record runs past the end of its telegram. Please report it, with `tickgate record`"


class Record(NamedTuple):
    codes: bytes  # The VIF and its extensions, without the bits that say "another follows".
    number: int | float | None
    function: int = 0  # 0 now, 1 maximum, 2 minimum, 3 during an error.
    storage: int = 0
    tariff: int = 0
    subunit: int = 0
    text_unit: str = ""
    size: int = 0


class Telegram(NamedTuple):
    secondary: bytes  # Id, maker, version and medium, as on the wire.
    status: int
    records: list[Record]
    more_follow: bool


class _Bytes:
    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, count: int) -> bytes:
        if count > len(self.rest):
            raise BadFrame(_CUT_SHORT)
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def extensions(self, byte: int) -> bytes:
        taken = b""
        while byte & 0x80:
            if len(taken) == _MAX_EXTENSIONS:
                raise BadFrame(f"a record has more than {_MAX_EXTENSIONS} extensions")
            (byte,) = self.take(1)
            taken += bytes([byte & 0x7F])
        return taken


def parse(frame: bytes) -> Telegram:
    kind, data = frame[6], _Bytes(frame[7:-2])
    if kind == _FIXED:
        return _fixed(data.take(_FIXED_BYTES))
    if kind == _ERROR:
        raise DeviceError(f"the meter is busy or has a fault, and sends error {data.rest[:1].hex() or '00'}")
    if kind != _VARIABLE:
        raise BadFrame(f"the meter's reply is of a kind that this driver cannot read (CI {kind:02X})")
    header, records = data.take(_HEADER_BYTES), list[Record]()
    # Old meters have other things in those two bytes. What is not encrypted under them opens with fillers.
    if header[11] & 0x1F in _ENCRYPTED and header[10] & 0xF0 and not data.rest.startswith(b"\x2f\x2f"):
        raise BadFrame("the meter encrypts its values. Ask its owner to turn that off")
    while data.rest:
        (dif,) = data.take(1)
        if dif in (_MAKERS_DATA, _MORE_FOLLOW):
            return Telegram(header[:8], header[9], records, dif == _MORE_FOLLOW)
        if dif != _FILLER:
            records.append(_record(dif, data))
    return Telegram(header[:8], header[9], records, False)


def _record(dif: int, data: _Bytes) -> Record:
    coding, storage, tariff, subunit = dif & 15, dif >> 6 & 1, 0, 0
    if coding == _SPECIAL:
        raise BadFrame(f"a record is of a reserved kind (DIF {dif:02X})")
    for index, dife in enumerate(data.extensions(dif)):
        storage |= (dife & 15) << 1 + 4 * index
        tariff |= (dife >> 4 & 3) << 2 * index
        subunit |= (dife >> 6 & 1) << index
    (vif,) = data.take(1)
    text = data.take(data.take(1)[0])[::-1].decode("latin-1") if vif & 0x7F == TEXT_UNIT else ""
    codes = bytes([vif & 0x7F]) + data.extensions(vif)
    number = _sized_number(data) if coding == _VARIABLE_SIZE else _number(coding, data.take(_SIZES[coding]))
    return Record(codes, number, dif >> 4 & 3, storage, tariff, subunit, text, _SIZES[coding])


def _number(coding: int, raw: bytes) -> int | float | None:
    if coding == _FLOAT:
        (number,) = struct.unpack("<f", raw)
        return float(f"{number:.7g}") if math.isfinite(number) else None
    if coding >= _FIRST_BCD:
        return _bcd(raw)
    return int.from_bytes(raw, "little", signed=True) if raw else None


def _sized_number(data: _Bytes) -> int | None:
    """Text, and numbers too long to be measurements, are passed over."""
    (size,) = data.take(1)
    if size < 0xC0 or size >= 0xF0:
        data.take(size if size < 0xC0 else {0xF5: 48, 0xF6: 64}.get(size, 4 * (size - 0xEC)))
        return None
    raw = data.take(size & 15)
    number = _number(_FIRST_BCD if size < 0xE0 else 0, raw)
    return None if number is None else -int(number) if size >> 4 == 0xD else int(number)


def _bcd(raw: bytes) -> int | None:
    """F in the top place is a minus sign. Any other letter is part of an error message on the display."""
    digits = raw[::-1].hex()
    sign, digits = (-1, digits[1:]) if digits.startswith("f") else (1, digits)
    return sign * int(digits) if digits.isdigit() else None


def _fixed(data: bytes) -> Telegram:
    """Two counters. The second may be the first, as it stood on a past day."""
    status, units, records = data[5], [data[6] & 0x3F, data[7] & 0x3F], []
    is_binary, is_stored = status & 1, status >> 1 & 1
    for unit, raw in zip(units, (data[8:12], data[12:16]), strict=True):
        number = int.from_bytes(raw, "little") if is_binary else _bcd(raw)
        for codes, vif, power in _FIXED_UNITS:
            if unit in codes:
                scaled = None if number is None else number * 10 ** (unit - codes.start + power)
                records.append(Record(bytes([vif]), scaled, storage=is_stored))
    return Telegram(data[:4] + bytes([0, 0, 0, data[6] >> 6 | data[7] >> 6 << 2]), status & 0xFC, records, False)
