"""A device that talks unasked, and its driver, with no gateway between them: for tests that need thousands of tries."""

from copy import deepcopy

from conformance.rig import play
from tickgate.kit import BadFrame


class Decoder:
    """A fresh driver. A USB driver has no framer: each piece that it is fed is one report."""

    def __init__(self, facts, midstream=False):
        self.driver = deepcopy(facts.source.driver)
        self.framer = self.driver.framer() if facts.is_serial else None
        self.bad_frames = 0
        if midstream:
            self.framer.join_midstream()

    def feed(self, *pieces):
        frames = [frame for piece in pieces for frame in self.framer.feed(piece)] if self.framer else pieces
        return [values for values in map(self.decode, frames) if values]

    def decode(self, frame):
        try:
            if not isinstance(frame, BadFrame):
                return self.driver.decode(frame)
        except BadFrame:
            pass
        self.bad_frames += 1
        return None


def bursts(facts, count):
    """What the simulated device says, each time that it speaks, once it has warmed up."""
    heard = []

    async def script(rig):
        for _ in range(8):
            assert await rig.reading()
        rig.wire = lambda request, reply: (request is None and reply and heard.append(reply)) or reply
        while len(heard) < count:
            assert await rig.reading()

    model = play(facts, script).device.model
    if facts.is_serial:
        return heard[:count]
    return [report for burst in heard[:count] for report in in_pieces(burst, model.report_bytes)]


def in_pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def flipped(data, bit):
    return data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]


def spread(count, most):
    """All of range(count), or about `most` of it. The step is odd, so every bit of a byte has its turn."""
    return range(0, count, (count // most) | 1)
