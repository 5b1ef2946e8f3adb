import re

from tickgate.kit import BadFrame, LineFramer

# A multiplexer's notes on the sentence that follows, such as \s:GP01,c:1700000000*5B\. Ethernet adds the first word.
_TAG_BLOCKS = re.compile(rb"(?:UdPbC\0)?(?:\\[a-z]:[^\\]*\\)+")


class SentenceFramer(LineFramer):
    """Restarts at each `$` as well as each line end, since lost bytes join two sentences on one line."""

    def __init__(self, keeps_tags: bool = False) -> None:
        super().__init__(max_frame_bytes=1024)  # The standard allows 82; makers' own sentences run to hundreds.
        self._keeps_tags = keeps_tags
        self._tags = b""  # Which the restart has parted from their sentence.

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        frames: list[bytes | BadFrame] = []
        for line in super().feed(data.replace(b"$", b"\n$")):
            tags, frame = (b"", line) if isinstance(line, BadFrame) else split_tags(line)
            if frame:
                frames.append(self._tags + frame if self._tags and isinstance(frame, bytes) else frame)
            self._tags = tags if self._keeps_tags and not frame else b""
        return frames


def split_tags(line: bytes) -> tuple[bytes, bytes]:
    tags = _TAG_BLOCKS.match(line)
    return (tags[0], line[tags.end() :]) if tags else (b"", line)
