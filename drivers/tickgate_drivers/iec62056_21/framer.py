import re
from functools import reduce
from operator import xor

from tickgate.kit import BadFrame, Framer
from tickgate.kit.framers import drop_partial

STX = b"\x02"
NAME = re.compile(rb"/([A-Za-z][A-Za-z0-9]{2})([^/!()\0-\x1f\x7f])[^/!()\0-\x1f\x7f]{0,48}(?:\r\n?|\n)")
"""The line with which a meter starts: its maker, and the character that tells its speed."""

SEVEN_BITS = bytes(byte & 0x7F for byte in range(256))
ALIGN = "Check that the head sits squarely on the meter's window, out of bright light"

_CHECK = re.compile(rb"![\r\n]{0,2}\x03.", re.DOTALL)
_CHECK_TO_COME = re.compile(rb"![\r\n]{0,2}\x03?")
_EVEN = bytes(byte for byte in range(256) if byte.bit_count() % 2 == 0)


class ReadoutFramer(Framer):
    """A meter's name and its data, up to the `!`. Data that opens with STX has a check byte, and needs no name.

    A port that is set to 8N1 gives each parity bit as the top bit. Those are checked, and taken off.
    """

    def __init__(self, max_frame_bytes: int) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._is_ending = False

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        self._partial += data
        frames = self._cut(at_end=False) if self._is_ending or b"!" in data.translate(SEVEN_BITS) else []
        if len(self._partial) > self._max_frame_bytes:
            frames.append(BadFrame(f"a readout has no end in {self._max_frame_bytes} bytes. Check `baud` and `mode`"))
            drop_partial(self)
        return frames

    def finish(self) -> list[bytes | BadFrame]:
        frames = self._cut(at_end=True)
        drop_partial(self)
        return frames

    def _cut(self, at_end: bool) -> list[bytes | BadFrame]:
        raw, frames, at = self._partial, list[bytes | BadFrame](), 0
        text, self._is_ending = raw.translate(SEVEN_BITS), False
        while (end := text.find(b"!", at)) >= 0:
            name = max(NAME.finditer(text, at, end), key=lambda found: found.start(), default=None)
            stx, stop = text.rfind(STX, name.end() if name else at, end), end + 1
            if stx >= 0 and not at_end and _CHECK_TO_COME.fullmatch(text, end):
                self._is_ending = True
                break
            self._drop(raw[at : name.start() if name else stx if stx >= 0 else stop].strip(b"\r\n\x8d"))
            if stx >= 0 and (check := _CHECK.match(text, end)):
                stop = check.end()
                is_sound = reduce(xor, text[stx + 1 : stop]) == 0
                frame = (name[0] if name else b"") + text[stx : end + 1]
                frames.append(frame if is_sound else BadFrame(f"wrong check byte. {ALIGN}"))
            elif stx >= 0 and not (name and at_end and text[end:].rstrip() == b"!"):  # A log often stops there.
                frames.append(BadFrame(f"a readout has lost its check byte. {ALIGN}"))
            elif name:
                sent = raw[name.start() : stop]
                is_sound = sent.isascii() or not sent.translate(None, _EVEN)
                frame = text[name.start() : stop].replace(STX, b"")
                frames.append(frame if is_sound else BadFrame(f"a character has the wrong parity. {ALIGN}"))
            at = stop
        self._partial = raw[at:]
        return frames
