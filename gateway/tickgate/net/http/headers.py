"""Headers that a user supplies."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

_OUR_HEADERS = ("content-type", "content-length", "content-encoding", "transfer-encoding", "idempotency-key")


def find_header_fault(headers: Mapping[str, str], *, but_content_type: bool = False) -> str | None:
    """It quotes nothing, since a secret may be anywhere in a mistyped header."""
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or not re.fullmatch(r"[ -~]+", value):
            return "a header is a name of letters, digits and -, and a value of printable ASCII on one line"
        if name.lower() in _OUR_HEADERS and not (but_content_type and name.lower() == "content-type"):
            return f"the gateway sets {name} itself; take it out"
    return None


def parse_headers(text: str) -> dict[str, str]:
    """Lines of `Name: value`, or `name=value,name=value` as in OTEL_EXPORTER_OTLP_HEADERS."""
    headers = {}
    for line in text.splitlines():
        if plain := re.fullmatch(r"([^=:]+):(.*)", line):
            headers[plain[1].strip()] = plain[2].strip()
        else:
            pairs = (pair.partition("=") for pair in line.split(",") if pair.strip())
            headers |= {name.strip(): unquote(value).strip() for name, _, value in pairs}
    return headers
