"""Framers cut a byte stream into frames. They do no I/O, hold a capped number of bytes, and give the same frames
however the stream is split into chunks."""

from abc import ABC, abstractmethod

from tickgate.kit.errors import BadFrame


class Framer(ABC):
    @abstractmethod
    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        """The frames that `data` completes, with a BadFrame in the place of each one that had to be thrown away."""

    def join_midstream(self) -> None:  # noqa: B027 (a checksum makes this unnecessary)
        """The port was opened while the device was talking, so the first bytes may be the tail of a frame."""

    def finish(self) -> list[bytes | BadFrame]:
        """The frame that the end of a file completes. Never called for a live port, where the rest may be lost."""
        return []


class LineFramer(Framer):
    """Lines that end in LF, CR or both, without their ends. Empty lines are skipped."""

    def __init__(self, max_frame_bytes: int) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._partial = b""
        self._skipping = False
        self._reported = False  # Whether the line in progress has been reported as too long.

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        *lines, self._partial = (self._partial + data.replace(b"\r", b"\n")).split(b"\n")
        limit = self._max_frame_bytes
        if self._skipping and lines:
            if self._reported or len(lines[0]) <= limit:
                del lines[0]
            self._skipping = self._reported = False
        frames = [line if len(line) <= limit else self._too_long() for line in lines if line]
        if len(self._partial) > limit:
            if not self._reported:
                frames.append(self._too_long())
            self._partial, self._skipping, self._reported = b"", True, True
        return frames

    def join_midstream(self) -> None:
        self._skipping = True

    def finish(self) -> list[bytes | BadFrame]:
        return self.feed(b"\n")

    def _too_long(self) -> BadFrame:
        return BadFrame(f"no line end in {self._max_frame_bytes} bytes. Check the baud rate")
