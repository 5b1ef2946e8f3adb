"""Topics: names made safe as levels, and the templates that place them."""

import re
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import quote

from tickgate.kit.options import OptionError
from tickgate.readings import Record

RECORD_NAMES = ("gateway", "source", "stream", "field", "tags.NAME")

_MAX_CHARACTERS = 1000
_MAX_LEVELS = 64
_TAG = "tags."
_NO_TAG = "_"
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")

# The code points over which a broker may drop the connection.
_PLANE_ENDS = "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_FORBIDDEN = f"+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_PLANE_ENDS}"
_UNSAFE = re.compile(f"[%/{_FORBIDDEN}]")


@lru_cache(maxsize=4096)
def escape(name: str) -> str:
    """The name as one level of a topic. URL decoding reverses it."""
    return _UNSAFE.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), name)


def command_topic(gateway: str, output: str) -> str:
    return f"tickgate-set/{escape(gateway)}/{escape(output)}"


class Template:
    """The option `key`, in which each of `names` may stand in braces. Raises OptionError."""

    def __init__(self, key: str, written: str, names: Collection[str] = ()) -> None:
        text = written.strip()
        _check_syntax(key, text)
        pieces = _PLACEHOLDER.split(text)
        self.names = [_known_name(key, name, names) for name in pieces[1::2]]
        pieces[1::2] = [f"{{{name}}}" for name in self.names]
        self.text = "".join(pieces)
        self.streamless_text = "/".join(level for level in self.text.split("/") if level != "{stream}")
        if not self.streamless_text.replace("{stream}", ""):
            raise OptionError(key, "would be empty for a record with no stream; add a level such as {source}")
        self._format = _as_format(self.text)
        self._streamless_format = _as_format(self.streamless_text)
        self._tag_names = [name for name in self.names if name.startswith(_TAG)]
        self._topic_of = lru_cache(maxsize=4096)(self._make_topic)

    def for_gateway(self, gateway: str) -> str:
        return self._fill(self._format, {"gateway": gateway})

    def for_record(self, record: Record, field: str = "") -> str:
        if not self._tag_names:
            return self._topic_of(record.gateway, record.source, record.stream, field)
        tags = [(record.tags or {}).get(name.removeprefix(_TAG)) or _NO_TAG for name in self._tag_names]
        return self._topic_of(record.gateway, record.source, record.stream, field, *tags)

    def _make_topic(self, gateway: str, source: str, stream: str | None, field: str, *tags: str) -> str:
        names = {"gateway": gateway, "source": source, "stream": stream or "", "field": field}
        names.update(zip(self._tag_names, tags, strict=True))
        return self._fill(self._format if stream else self._streamless_format, names)

    def _fill(self, form: tuple[str, list[str]], names: dict[str, str]) -> str:
        topic = form[0].format(*[escape(names[name]) for name in form[1]])
        if topic.startswith("$") and not self.text.startswith("$"):  # Such topics are the broker's own.
            return "%24" + topic[1:]
        return topic


def _as_format(text: str) -> tuple[str, list[str]]:
    return _PLACEHOLDER.sub("{}", text), _PLACEHOLDER.findall(text)


def _check_syntax(key: str, text: str) -> None:
    if not 0 < len(text) <= _MAX_CHARACTERS or text.count("/") >= _MAX_LEVELS:
        raise OptionError(key, f"must have 1 to {_MAX_CHARACTERS} characters, in at most {_MAX_LEVELS} levels")
    literal = _PLACEHOLDER.sub("", text)
    if "{" in literal or "}" in literal:
        raise OptionError(key, "has a stray brace; write each name in one pair, as in {gateway}")
    if "${" in text:
        raise OptionError(key, "has a $ before a brace; write a name as {gateway}")
    if found := re.search(f"[{_FORBIDDEN}]", text):
        kind = "a wildcard" if found[0] in "+#" else "a character that brokers refuse"
        raise OptionError(key, f"has {kind} ({found[0]!a}); take it out")


def _known_name(key: str, written: str, names: Collection[str]) -> str:
    head, dot, tag = written.strip().partition(".")
    name = head.lower() + dot + tag
    if name in names or ("tags.NAME" in names and name.startswith(_TAG) and tag):
        return name
    import difflib  # A valid graph never needs it.

    choices = [_TAG + tag if tag and known.startswith(_TAG) else known for known in names]
    if near := difflib.get_close_matches(name, choices, n=1):
        hint = f"did you mean {{{near[0]}}}?"
    else:
        hint = "there are: " + ", ".join(f"{{{known}}}" for known in names) if names else "this key takes none"
    raise OptionError(key, f"unknown name {{{written}}}; {hint}")
