from binascii import crc_hqx

from tickgate.kit import BadFrame, Framer
from tickgate.kit.framers import drop_partial

_ESCAPE = b"\x1b" * 4
_START = _ESCAPE + b"\x01" * 4
_END = 0x1A
_MARK_BYTES = 8
_MAX_FRAME_BYTES = 8192  # Real ones have up to about 1,000.
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_DAMAGED = "Check that the head sits squarely on the meter's window, out of bright light"


class SmlFramer(Framer):
    """Whole frames, from the start mark to the CRC."""

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        stream, frames, at, used = self._partial + data, list[bytes | BadFrame](), 0, 0
        while (start := stream.find(_START, at)) >= 0 and (frame := _frame_at(stream, start)):
            frames.append(frame)
            if isinstance(frame, BadFrame):
                at = start + 1  # A head drops bytes, so the next frame may start inside this one.
            else:
                self._drop(stream[used:start])
                at = used = start + len(frame)
        kept = start if start >= 0 else max(at, len(stream) - _MARK_BYTES + 1)
        self._drop(stream[used:kept])
        self._partial = stream[kept:]
        return frames

    def finish(self) -> list[bytes | BadFrame]:
        drop_partial(self)
        return []


def messages_of(frame: bytes) -> bytes:
    return frame[_MARK_BYTES:-_MARK_BYTES].replace(_ESCAPE * 2, _ESCAPE)


def _frame_at(stream: bytes, start: int) -> bytes | BadFrame | None:
    """None while more must come."""
    at, limit = start + _MARK_BYTES, start + _MAX_FRAME_BYTES
    while 0 <= (at := stream.find(_ESCAPE, at, limit)) <= min(len(stream), limit) - _MARK_BYTES:
        mark = stream[at : at + _MARK_BYTES]
        if mark == _START:
            return BadFrame(f"a frame has no end. {_DAMAGED}")
        if mark[4] == _END:
            frame = stream[start : at + _MARK_BYTES]
            return frame if _has_its_crc(frame) else BadFrame(f"wrong CRC. {_DAMAGED}")
        at += _MARK_BYTES if mark == _ESCAPE * 2 else 1
    return BadFrame(f"a frame has no end in {_MAX_FRAME_BYTES} bytes. {_DAMAGED}") if len(stream) >= limit else None


def _has_its_crc(frame: bytes) -> bool:
    """X-25, or the Kermit of some Holley meters. Both are the library's CRC, with all bits in the other order."""
    body, crc = frame[:-2].translate(_MIRRORED), frame[-2:].translate(_MIRRORED)
    return crc_hqx(body, 0xFFFF) ^ 0xFFFF == int.from_bytes(crc) or crc_hqx(body, 0) == int.from_bytes(crc, "little")
