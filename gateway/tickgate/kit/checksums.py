"""Checksums that several devices share."""

from tickgate.kit.errors import BadFrame


def crc8(data: bytes, start: int = 0xFF) -> int:
    """Sensirion's and Aosong's: polynomial 0x31. The HTU21D's is the same from a `start` of 0."""
    crc = start
    for byte in data:
        crc = _CRC8_TABLE[crc ^ byte]
    return crc


def checked_words(data: bytes) -> list[int]:
    """The big-endian words of a reply in which each word is followed by its CRC-8."""
    if len(data) % 3 or any(crc8(data[at : at + 2]) != data[at + 2] for at in range(0, len(data), 3)):
        raise BadFrame("wrong CRC. Check the wiring and the pull-ups, or lower the bus speed")
    return [int.from_bytes(data[at : at + 2]) for at in range(0, len(data), 3)]


def crc16(data: bytes, start: int = 0xFFFF) -> int:
    """Modbus's: the reflected polynomial 0xA001. DSMR's is the same from a `start` of 0."""
    crc = start
    for byte in data:
        crc = crc >> 8 ^ _CRC16_TABLE[(crc ^ byte) & 0xFF]
    return crc


def _crc16_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ 0xA001 if crc & 1 else crc >> 1
    return crc


def _crc8_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc << 1 ^ 0x31 if crc & 0x80 else crc << 1) & 0xFF
    return crc


_CRC8_TABLE = bytes(map(_crc8_of_byte, range(256)))
_CRC16_TABLE = [_crc16_of_byte(byte) for byte in range(256)]
