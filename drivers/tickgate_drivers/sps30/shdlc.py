"""Sensirion's serial framing, SHDLC. Between two flags, a reply has: address, command, state, length, data, sum."""

import re

from tickgate.kit import BadFrame, Framer

_FLAG, _ESCAPE, _FLIP = 0x7E, 0x7D, 0x20
_OPENING = b"\x7e\x00"  # The address is always 0.
_STUFFED = re.compile(rb"[\x7e\x7d\x11\x13]")
_EMPTY_REPLY_BYTES = 5


def request(command: int, data: bytes = b"") -> bytes:
    body = bytes([0, command, len(data), *data])
    body += bytes([~sum(body) & 0xFF])
    return b"\x7e" + _STUFFED.sub(lambda found: bytes([_ESCAPE, found[0][0] ^ _FLIP]), body) + b"\x7e"


class ReplyFramer(Framer):
    """Gives each reply to the request `sent` as its state byte and its data. Echoes and other replies are dropped."""

    def __init__(self, sent: bytes) -> None:
        self._sent, self._partial = sent, b""
        self._command = _unstuffed(sent, 1)[0][1]

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        stream, frames, at, used = self._partial + data, list[bytes | BadFrame](), 0, 0
        while (start := stream.find(_OPENING, at)) >= 0:
            body, end = _unstuffed(stream, start + 1)
            if end == len(stream):
                break
            at = end  # The closing flag may open the next frame too.
            if stream[start : end + 1] == self._sent:
                continue
            if stream[end] != _FLAG or not _is_whole(body) or sum(body) & 0xFF != 0xFF:
                frames.append(BadFrame("wrong length or checksum. Check the wiring and the baud rate"))
            elif body[1] == self._command:
                frames.append(body[2:3] + body[4:-1])
                self._drop(stream[used:start].strip(b"\x7e"))
                used = end
        kept = start if start >= 0 else max(at, len(stream) - 1)
        self._drop(stream[used:kept].strip(b"\x7e"))
        self._partial = stream[kept:]
        return frames


def _is_whole(body: bytes | bytearray) -> bool:
    """The sum is not enough: frames that have lost bytes pass it now and then."""
    return len(body) > 3 and len(body) == _EMPTY_REPLY_BYTES + body[3]


def _unstuffed(stream: bytes, start: int) -> tuple[bytes, int]:
    """The bytes up to a flag, or to where their length byte puts one, and where they end in the stream."""
    body, flip = bytearray(), 0
    for at in range(start, len(stream)):
        if stream[at] == _FLAG or _is_whole(body):
            return bytes(body), at
        if stream[at] == _ESCAPE and not flip:
            flip = _FLIP
        else:
            body.append(stream[at] ^ flip)
            flip = 0
    return bytes(body), len(stream)
