"""A message's values, and their paths and names."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from tickgate.kit import BadFrame, Field, Value
from tickgate.readings.fields import MAX_MAGNITUDE, TooManyDigits

MAX_DEPTH = 8

Keys = tuple[str | int, ...]  # From the top of a message down to one value. A number is a place in a list, from 0.
Leaf = str | bool | None  # A number is still as it was printed.

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)
_WORD_START = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Za-z0-9])(?=[A-Z][a-z]{2})")
_BRACKETS = re.compile(r"""\[\s*(?:(\d+)|"([^"]*)"|'([^']*)')\s*\]""")
_FLAGS = {"on": True, "off": False, "true": True, "false": False}
_NOTHING = ("", "nan", "null", "unavailable", "unknown")
_TOO_DEEP = f"its JSON is nested more than {MAX_DEPTH} deep"
_MAX_KEY_CHARS = 100
_EXACT = 2**53


def parse(payload: bytes) -> object:
    """What is not JSON is one bare word or number. Raises BadFrame."""
    try:
        text = payload.decode("utf-8-sig").strip(" \t\r\n\0")
        return _DECODER.decode(text) if text.startswith(("{", "[", '"')) else text
    except UnicodeError:
        raise BadFrame("the message is not text in UTF-8. Check `topic`") from None
    except RecursionError:
        raise BadFrame(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise BadFrame(f"broken JSON ({error.msg}). Check what the device publishes") from None


def leaves(node: object, keys: Keys = ()) -> Iterator[tuple[Keys, Leaf]]:
    if isinstance(node, dict | list):
        if len(keys) >= MAX_DEPTH:
            raise BadFrame(_TOO_DEEP)
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(child, (*keys, _as_text(key[:_MAX_KEY_CHARS]) if isinstance(key, str) else key))
    else:
        yield keys, _as_text(node) if isinstance(node, str) else node if isinstance(node, bool) else None


def path_of(keys: Keys) -> str:
    """Paths are compared as text, so a key that has a dot needs no quotes."""
    return ".".join(map(str, keys))


def read_path(written: str) -> str:
    """`$.a["b.c"][0]` and `a.b\\.c.0` are both a.b.c.0."""
    dotted = _BRACKETS.sub(lambda found: f".{found[found.lastindex or 0]}", written.strip())
    return dotted.replace("\\.", ".").replace('"', "").removeprefix("$.").lstrip(".")


@lru_cache(maxsize=1024)
def name_of(keys: Keys) -> str:
    """ENERGY.ApparentPower[0] is energy_apparent_power_1."""
    label = " ".join(str(key + 1) if isinstance(key, int) else key for key in keys)
    words = _WORD_START.sub(" ", label.replace("SSId", "ssid"))
    return "_".join(re.findall(r"[^\W_]+", words.lower()))


def value_of(leaf: Leaf, field: Field | None, is_switch: bool) -> Value | None:
    """A small "off" may be one of several modes, so it is a flag only for a switch or a number."""
    if leaf is None or (field and field.text):
        return str(leaf).lower() if isinstance(leaf, bool) else leaf
    wants_number = field is not None and field.kind not in ("state", "event")
    if isinstance(leaf, str):
        word = leaf.strip()
        if found := _NUMBER.fullmatch(word):
            number = float(word)
            is_long = found.lastindex == 1 and _EXACT < abs(number) < MAX_MAGNITUDE
            return TooManyDigits(word) if is_long else number
        if word.lower() in _NOTHING:
            return None
        is_flag = word.lower() in _FLAGS and (word.isupper() or is_switch or wants_number)
        if not is_flag or (field and field.kind == "event"):
            return leaf
        leaf = _FLAGS[word.lower()]
    return float(leaf) if wants_number else leaf


def _as_text(text: str) -> str:
    """JSON can hold half of a surrogate pair, which no sink could write."""
    return text if text.isascii() else text.encode(errors="replace").decode()
