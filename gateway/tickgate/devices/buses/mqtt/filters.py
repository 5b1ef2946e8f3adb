"""Topic filters, and the frame in which a message reaches the driver or a recording."""

from tickgate.kit import OptionError

MAX_FILTERS = 32
MAX_PAYLOAD_BYTES = 2**16

_MAX_CHARS = 1000
_RETAINED = b"#retained "  # No topic has a #.


def checked_filters(key: str, written: list[str]) -> list[str]:
    filters = list(dict.fromkeys(each.strip() for each in written))
    if len(filters) > MAX_FILTERS:
        raise OptionError(key, f"at most {MAX_FILTERS} topics. A + stands for any level")
    for each in filters:
        levels = each.split("/")
        if not (each.isprintable() and 0 < len(each) <= _MAX_CHARS):
            raise OptionError(key, f'a topic has 1 to {_MAX_CHARS} printable characters, as in "tele/plug/SENSOR"')
        if "#" in levels[:-1] or any(len(level) > 1 and set(level) & set("+#") for level in levels):
            raise OptionError(key, '+ and # each stand for whole levels, and # comes last: "tele/+/SENSOR"')
        if "*" in levels:
            raise OptionError(key, "* is no wildcard in MQTT. Write + for one level, or # for all the rest")
        if levels[0] == "$share":
            raise OptionError(key, "a shared subscription would give it only some of a device's messages")
    return filters


def has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter


def match(topic_filter: str, topic: str) -> tuple[list[str], list[str]] | None:
    """The levels that each + stands for, and those that # does."""
    wanted, levels, singles = topic_filter.split("/"), topic.split("/"), list[str]()
    if topic.startswith("$") and wanted[0] in ("+", "#"):
        return None
    for at, each in enumerate(wanted):
        if each == "#":
            return singles, levels[at:]
        if at == len(levels) or each not in ("+", levels[at]):
            return None
        if each == "+":
            singles.append(levels[at])
    return (singles, []) if len(wanted) == len(levels) else None


def to_frame(topic: str, payload: bytes, retained: bool) -> bytes:
    """A payload over the limit is cut, just past it."""
    return _RETAINED * retained + topic.replace("\t", " ").encode() + b"\t" + payload[: MAX_PAYLOAD_BYTES + 1]


def from_frame(frame: bytes) -> tuple[str, bytes, bool]:
    topic, _, payload = frame.removeprefix(_RETAINED).partition(b"\t")
    return topic.decode(errors="replace"), payload, frame.startswith(_RETAINED)
