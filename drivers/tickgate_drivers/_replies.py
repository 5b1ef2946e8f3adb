"""Asking a serial device whose replies may follow an echo or noise, and which may not know every request."""

from collections.abc import Callable
from contextlib import suppress

from tickgate.kit import BadFrame, Framer, NoReply, Serial


class _Sieve(Framer):
    """Keeps the wanted frames, and ends the wait when it has `count` of them."""

    def __init__(self, framer: Framer, is_wanted: Callable[[bytes], bool], count: int, kept_bytes: int) -> None:
        self._framer, self._is_wanted, self._count, self._kept_bytes = framer, is_wanted, count, kept_bytes
        self.frames: list[bytes] = []
        self.first_bytes = b""
        self.fault: BadFrame | None = None

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        self.first_bytes = (self.first_bytes + data)[: self._kept_bytes]
        for frame in self._framer.feed(data):
            if isinstance(frame, BadFrame):
                self.fault = frame
            elif len(self.frames) < self._count and self._is_wanted(frame):
                self.frames.append(frame)
        return [*self.frames] if len(self.frames) == self._count else []


async def replies_to(
    port: Serial, request: bytes, framer: Framer, is_wanted: Callable[[bytes], bool], silence_s: float, count: int = 1
) -> list[bytes]:
    """Up to `count` frames, and none if the device is silent. Raises BadFrame if it sends only something else."""
    sieve = _Sieve(framer, is_wanted, count, len(request) + 1)
    with suppress(NoReply):
        await port.ask(request, sieve, silence_s)
    if len(sieve.frames) < count and sieve.fault:
        raise sieve.fault
    if not sieve.frames and sieve.first_bytes not in (b"", request):
        raise BadFrame("bytes came, but no reply to the request. Check the baud rate, the wiring and the driver")
    return sieve.frames
