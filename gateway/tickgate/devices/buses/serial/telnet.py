"""Telnet (RFC 854), which a bridge may put around the device's bytes. It is spoken only to one that begins with it."""

import re

_IAC = b"\xff"
_WILL, _WONT, _DO, _DONT = range(251, 255)
_AGREED = (0, 3)  # Binary, and no "go ahead". Echo would send our requests back.
_COMMAND = re.compile(
    rb"\xff(?:(?P<verb>[\xfb-\xfe])(?P<option>.)|\xfa(?:[^\xff]|\xff[^\xf0]){0,256}\xff\xf0|[^\xfa-\xfe])", re.DOTALL
)
_MAX_COMMAND_BYTES = 516
# One offer is not enough: FF FB is also a device's -5.
_GREETING = re.compile(rb"(?:\xff[\xfb-\xfe][\x00-\x31]){2}")
_USUAL_GREETING = b"\xff\xfb\x03\xff\xfd\x03"


class Telnet:
    def __init__(self) -> None:
        self.is_spoken: bool | None = None  # None until the first bytes tell.
        self._unread = b""
        self._answered: set[tuple[int, int]] = set()

    def wrap(self, data: bytes) -> bytes:
        return data.replace(_IAC, _IAC * 2) if self.is_spoken else data

    def unwrap(self, data: bytes) -> tuple[bytes, bytes]:
        """The device's bytes, and what to send back to the bridge."""
        data, self._unread = self._unread + data, b""
        if self.is_spoken is None:
            may_be = bool(_GREETING.match(data + _USUAL_GREETING[len(data) :]))
            if may_be and len(data) < len(_USUAL_GREETING):
                self._unread = data
                return b"", b""
            self.is_spoken = may_be
        if not self.is_spoken:
            return data, b""
        kept, answers, at = bytearray(), bytearray(), 0
        while (start := data.find(_IAC, at)) >= 0:
            kept += data[at:start]
            if command := _COMMAND.match(data, start):
                kept += _IAC if command[0] == _IAC * 2 else b""
                answers += self._answer(command["verb"][0], command["option"][0]) if command["verb"] else b""
                at = command.end()
            elif len(data) - start < _MAX_COMMAND_BYTES:
                self._unread, at = data[start:], len(data)
            else:  # It has no end.
                at = start + 2
        return bytes(kept + data[at:]), bytes(answers)

    def _answer(self, verb: int, option: int) -> bytes:
        """Each offer once, so that two sides cannot answer each other for ever."""
        if verb in (_WONT, _DONT) or (verb, option) in self._answered:
            return b""
        self._answered.add((verb, option))
        yes, no = (_DO, _DONT) if verb == _WILL else (_WILL, _WONT)
        return _IAC + bytes([yes if option in _AGREED else no, option])
