"""A wire for a Modbus unit, whose registers are those of a case, however the driver groups its requests."""

import struct

from conformance.seals import SEALS
from support.shared import DEVICES


def words_of(given):
    """By function and address."""
    blocks = [(3, int(at), bytes.fromhex(data)) for at, data in given.get("registers", {}).items()]
    if "file" in given:
        blocks.append((3, given["start"], (DEVICES / "more/captures" / given["file"]).read_bytes()))
    for step in given.get("exchange", [given] if "request" in given else []):
        blocks.append((*struct.unpack(">xBH4x", bytes.fromhex(step["request"])), bytes.fromhex(step["hex"])[3:-2]))
    return {
        (function, at): word
        for function, start, data in blocks
        for at, (word,) in enumerate(struct.iter_unpack("2s", data), start)
    }


class Registers:
    """A dump is all that the unit has. Around a case's replies, the simulator's registers stay."""

    def __init__(self, given):
        self.words, self.is_dump, self.times_used = words_of(given), bool({"file", "registers"} & given.keys()), 0

    def __call__(self, request, reply):
        if request is None:
            return reply
        function, start, count = struct.unpack(">xBHH2x", request)
        real = [self.words.get((function, at)) for at in range(start, start + count)]
        self.times_used += any(real)
        if self.is_dump and None in real:
            return SEALS["modbus"](bytes([request[0], function | 0x80, 2, 0, 0]))
        data = b"".join(word or reply[3 + 2 * at :][:2] for at, word in enumerate(real))
        return SEALS["modbus"](request[:2] + bytes([len(data)]) + data + bytes(2))
