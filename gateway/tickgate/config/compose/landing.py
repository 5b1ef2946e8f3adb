"""Keeping a var's text from being read as something else by the key that it lands in."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from tickgate.config.toml.locate import KeyPath, fold

_EXPRESSIONS = {"expression", "where", "when", "on_when", "off_when", "never_when", "value"}
_TEXTS = {"name", "url", "topic", "payload", "tags", "headers", "query", "username", "client_id", "unit", "label"}
_TEMPLATES = {"payload", "json", "query"}
_PLACEHOLDER = re.compile(r"\{(?! *vars\.) ?(?:[A-Za-z_]|'[^{}']+'\.\w)[^{}]*\}")
_TEXT_IN_EXPRESSION = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")


class Landing(NamedTuple):
    alone: Callable[[str], str]  # For a var that is the whole value.
    within: Callable[[str, str, str], str]  # For one with text before and after it.


def is_template(table: Mapping[str, Any], at: KeyPath) -> bool:
    """Whether the value at that place, in that table, takes `{placeholders}` and has `{{` for a brace."""
    if at[0] != "sink":
        return False
    keys = {fold(key): value for key, value in table.items()}
    if _key(at) in ("url", "headers"):
        headers = keys["headers"].values() if isinstance(keys.get("headers"), dict) else ()
        texts = [str(keys.get("url")).partition("://")[2].partition("/")[2], *map(str, headers)]
        has_placeholders = not _TEMPLATES.isdisjoint(keys) or any(map(_PLACEHOLDER.search, texts))
        return has_placeholders and fold(str(keys.get("type")).strip()) == "http"
    return _key(at) in _TEMPLATES


def takes_only_text(at: KeyPath) -> bool:
    """Whether a number or a flag is meant as its text."""
    return _key(at) in _TEXTS or _is_expression(at)


def landing_of(at: KeyPath, is_template: bool) -> Landing:
    alone = _with_doubled_braces if is_template else str
    if _key(at) in ("url", "endpoint"):
        return Landing(alone, lambda before, text, after: alone(_in_url(before, text, after)))
    if _is_expression(at):
        return Landing(alone, _in_expression)
    if _key(at) in ("topic", "status_topic"):
        return Landing(_in_topic, lambda before, text, after: _in_topic(text))
    if _key(at) == "pattern":
        return Landing(alone, lambda before, text, after: re.escape(text))
    return Landing(alone, lambda before, text, after: alone(text))


def _key(at: KeyPath) -> str:
    """The key of a part's table, or of [gateway] or the like."""
    keys = at[2:] if at and at[0] in ("source", "node", "sink", "output") else at[1:]
    return fold(str(keys[0])) if keys else ""


def _is_expression(at: KeyPath) -> bool:
    if not at or at[0] not in ("node", "output"):
        return False
    return _key(at) in _EXPRESSIONS or (_key(at) == "fields" and fold(str(at[-1])) == "expression")


def _with_doubled_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _in_topic(text: str) -> str:
    """A topic has no way to spell a brace but the one that it has for names."""
    return text.replace("{", "%7B").replace("}", "%7D")


def _in_url(before: str, text: str, after: str) -> str:
    """A scheme, host or port is left alone, and so is a slash in a path."""
    rest = before.partition("://")[2]
    if "?" in rest or "#" in rest:
        return quote(text, safe="")
    if "/" in rest:
        return quote(text, safe="/:@")
    return quote(text, safe="") if "://" in before and "@" in after.partition("/")[0] else text


def _in_expression(before: str, text: str, after: str) -> str:
    if re.search("[\"']", _TEXT_IN_EXPRESSION.sub("", before)):
        return re.sub(r"""["'\\]""", r"\\\g<0>", text).replace("\n", "\\n")
    return f"({text})" if text.startswith("-") else text  # So that `** 2` squares the sign too.
