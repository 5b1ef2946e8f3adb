import re

from tickgate.kit import BadFrame, Framer

_MAX_TELEGRAM_BYTES = 8192  # Twice a telegram that holds the longest text message.
_TELEGRAM = re.compile(rb"/[^/!]*![^/\n]*\n")


class TelegramFramer(Framer):
    """From a `/` to the end of the line with the `!`. Neither may occur inside, so every `/` starts afresh."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        stream, frames = self._partial + data, list[bytes | BadFrame]()
        start = stream.find(b"/")
        while start >= 0:
            following = stream.find(b"/", start + 1)
            if match := _TELEGRAM.match(stream, start, start + _MAX_TELEGRAM_BYTES):
                frames.append(match[0])
            elif following < 0 and len(stream) - start < _MAX_TELEGRAM_BYTES:
                break
            else:
                frames.append(BadFrame("a telegram has no end. Check `version`, and that the meter does not encrypt"))
            start = following
        self._partial = stream[start:] if start >= 0 else b""
        return frames

    def finish(self) -> list[bytes | BadFrame]:
        return self.feed(b"\r\n") if b"!" in self._partial else []
