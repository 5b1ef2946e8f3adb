r"""Tag blocks: a multiplexer's notes on the sentence that follows, such as \s:GP01,c:1700000000*2D\."""

import re
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import xor

from tickgate.kit import BadFrame, optional, state

FIELDS = {"tag_source": optional(state()), "tag_time": optional(state())}

_BLOCK = re.compile(rb"\\([a-z]:[^\\]*)\\")
_CHECKED = re.compile(rb"([ -)+-~]+)\*([0-9A-Fa-f]{2})")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def values_of(blocks: bytes) -> dict[str, str]:
    tags: dict[str, str] = {}
    for block in _BLOCK.findall(blocks):
        checked = _CHECKED.fullmatch(block)
        if not checked or reduce(xor, checked[1]) != int(checked[2], 16):
            raise BadFrame("Its checksum is wrong, so the reading has no `tag_source` or `tag_time`.")
        tags |= dict(tag.partition(":")[::2] for tag in checked[1].decode().split(","))
    values = {"tag_source": tags["s"]} if tags.get("s") else {}
    if time := re.fullmatch(r"(\d{10})(\d{3})?", tags.get("c", "")):  # Seconds, or milliseconds.
        moment = _EPOCH + timedelta(seconds=int(time[1]))
        values["tag_time"] = f"{moment:%Y-%m-%dT%H:%M:%S}{f'.{time[2]}' if time[2] else ''}Z"
    return values
