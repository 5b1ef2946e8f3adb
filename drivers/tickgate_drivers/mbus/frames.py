"""M-Bus on the wire."""

from tickgate.kit import Framer, HeaderFramer

ACK = b"\xe5"
RESET, READ, OTHER_TELEGRAM = 0x40, 0x5B, 0x20  # The last is flipped in READ to get the next telegram.
SELECTED, ANY = 0xFD, 0xFE

_LONG, _SHORT, _STOP = b"\x68", b"\x10", b"\x16"
_SELECT = bytes([0x73, SELECTED, 0x52])
_OVERHEAD, _SHORTEST = 6, 3


def short_frame(control: int, address: int) -> bytes:
    return _SHORT + bytes([control, address, control + address & 0xFF]) + _STOP


def selection(secondary: bytes) -> bytes:
    """Makes the meter with that id, maker, version and medium answer as SELECTED. It changes nothing that lasts."""
    body = _SELECT + secondary
    return _LONG + bytes([len(body)] * 2) + _LONG + body + bytes([sum(body) & 0xFF]) + _STOP


def is_reply(frame: bytes) -> bool:
    return frame[4] & 0xCF == 0x08


def long_frames() -> Framer:
    return HeaderFramer(_LONG, _length, lambda frame: frame[-2:] == bytes([sum(frame[4:-2]) & 0xFF]) + _STOP, 4)


def _length(start: bytes) -> int | None:
    return start[1] + _OVERHEAD if start[1] == start[2] >= _SHORTEST and start[3:] == _LONG else None
