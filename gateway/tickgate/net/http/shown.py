"""A request as `--wire` shows it, with all that may be a secret hidden. It reads no secret."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from tickgate.net.http.options import WebOptions

HIDDEN = "***"
NAMED_IN_TEXT = re.compile(  # As in a form, JSON or XML. A var counts as part of the value, and no other placeholder.
    r"""(?<![\w/-])(?P<name>[\w-]+)["']?\s*[=:>]\s*["']?"""
    r"""(?P<value>(?:(?!<[/\w][\w-]*>)[^\s"&{},]|\{ *(?i:vars)\.[\w.-]+ *\})+)"""
)
_SECRET_NAME = re.compile(
    r"(?i)(?<!by)(?<!com)pass|pwd|secret|token|auth|credential|cookie|signature|key$|^(pw|psk|pin|sig|appid)$"
)
_TOKEN_CHARACTERS = 12  # A shorter step of a path is taken for a plain word.


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def show_request(
    options: WebOptions, method: str, target: str, headers: Mapping[str, str], body: bytes | None
) -> dict[str, object]:
    shown = {name: HIDDEN if is_secret_name(name) else value for name, value in headers.items()}
    if options.token_file or options.token_env or options.username or options.address.username:
        shown["Authorization"] = HIDDEN
    if options.gzip and body is not None:
        shown["Content-Encoding"] = "gzip"
    request: dict[str, object] = {"method": method, "url": _show_url(options, target), "headers": shown}
    if options.via:
        request["proxy"] = str(options.via.address)
    return request if body is None else request | {"body": body}


def _show_url(options: WebOptions, target: str) -> str:
    address = options.address
    path, mark, query = target.partition("?")
    tokens = [text for text in re.split(r"/|\{[^{}]*\}", address.path) if len(text) >= _TOKEN_CHARACTERS]
    steps = [HIDDEN if any(token in step for token in tokens) else step for step in path.split("/")]
    written_pairs = address.query.split("&")
    pairs = [_show_pair(pair, pair in written_pairs) for pair in query.split("&") if pair]
    if not address.host:
        server, steps = HIDDEN, steps if path != "/" else []
    elif address.uses_tls:
        server = f"https://{address}".removesuffix(":443")
    else:
        server = f"http://{address}".removesuffix(":80")
    return f"{server}{'/'.join(steps)}{mark}{'&'.join(pairs)}"


def _show_pair(pair: str, is_in_url: bool) -> str:
    name, equals, _ = pair.partition("=")
    if not (is_in_url or is_secret_name(unquote(name))):
        return pair
    return f"{name}={HIDDEN}" if equals else HIDDEN
