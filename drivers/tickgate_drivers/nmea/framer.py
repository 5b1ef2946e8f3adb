from tickgate.kit import BadFrame, LineFramer


class SentenceFramer(LineFramer):
    """Restarts at each `$` as well as each line end, since lost bytes join two sentences on one line."""

    def __init__(self) -> None:
        super().__init__(max_frame_bytes=1024)  # The standard allows 82; makers' own sentences run to hundreds.

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        return super().feed(data.replace(b"$", b"\n$"))
