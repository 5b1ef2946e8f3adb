"""The request that an `http` sink's templates make of a record."""

import re
import string
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from tickgate.kit.options import OptionError
from tickgate.readings import Record
from tickgate.uplinks.formats.placeholders import Pieces, Unfilled
from tickgate.uplinks.formats.secrets import hide, secrets_in, secrets_in_body
from tickgate.uplinks.formats.templates import Templates, filler, in_header, in_url

MAX_TARGET_CHARACTERS = 8000  # What common servers take.

_AFTER_HOST = re.compile(r"[^/]*//[^/?]*(.*)", re.DOTALL)
_SPECIAL_STEPS = ("", ".", "..")


class Request:
    def __init__(self, url: str, headers: Mapping[str, str], query: Mapping[str, Any], payload: str | None, shape: Any):
        self.templates = templates = Templates()
        content_type = next((value for name, value in headers.items() if name.lower() == "content-type"), "")
        self.body = templates.body(payload, shape, content_type)
        if any(name.lower() == "authorization" and re.search(r"\{.*\}", value) for name, value in headers.items()):
            raise OptionError("headers", "a header that logs in takes no template; keep it in headers_file")
        self._headers = {
            name.title(): filler(("headers",), templates.pieces(("headers", name), value), in_header)
            for name, value in headers.items()
            if name.lower() != "content-type"
        }
        if any(use.key[0] == "headers" and str(use.key[1]).lower() == "host" for use in templates.uses):
            raise OptionError("headers", "Host takes no placeholder")
        self._query = templates.query(query)
        written = _AFTER_HOST.fullmatch(url.strip())
        pieces = templates.pieces(("url",), written[1] if written else "")
        pieces = [quote(each, safe=string.punctuation) if isinstance(each, str) else each for each in pieces]
        self._url = filler(("url",), pieces, in_url) if written else None
        self._special_steps = _special_steps(_sample(pieces))
        self.secrets_in_query = set(secrets_in(dict(query)))
        self._secrets = self.secrets_in_query | secrets_in_body(payload, shape)

    def target(self, record: Record, kept_apart: str) -> str:
        """The path and query. A url that is `kept_apart`, as a secret, is no template."""
        target = self._url(record) if self._url else kept_apart
        if self._url and _special_steps(target) != self._special_steps:
            cause = 'a step of the path would be empty, "." or "..", which means another place'
            raise Unfilled(f'its `url` cannot be filled in for source "{record.source}": {cause}')
        target = target if target.startswith("/") else f"/{target}"
        if query := self._query(record):
            target = f"{target.removesuffix('?')}{'&' if '?' in target[:-1] else '?'}{query}"
        if len(target) > MAX_TARGET_CHARACTERS:
            raise Unfilled(f"its url would have over {MAX_TARGET_CHARACTERS} characters. Send less, or use a payload")
        return target

    def headers(self, record: Record) -> dict[str, str]:
        return {name: fill(record) for name, fill in self._headers.items()}

    def hide(self, text: str) -> str:
        """The secrets that are written in the templates."""
        return hide(text, self._secrets)


def _sample(pieces: Pieces) -> str:
    return "".join(each if isinstance(each, str) else "x" for each in pieces)


def _special_steps(target: str) -> list[int]:
    return [at for at, step in enumerate(target.partition("?")[0].split("/")) if at and step in _SPECIAL_STEPS]
