"""Hiding the secrets in what a person has typed, which may be mistyped."""

import difflib
import re

HIDDEN = "***"

_SECRET_WORDS = ("password", "passwd", "passphrase", "secret", "token", "apikey", "authorization", "credential")
_SHORT_SECRET_WORDS = {"pass", "pw", "pwd", "psk", "key", "auth", "bearer", "cookie", "appid", "sig", "signature"}
# Also with a slash or the colon missing, or with no scheme before a login.
_URL = re.compile(
    r"""\b(?:[a-z][a-z0-9+]{0,15}://|(?:https?|mqtts?|mqt|rediss?)(?::/*|/+))[^\s"']+"""
    r"""|(?<![^\s"'=])[^\s"'=:@/]*:[^\s"']*@[^\s"']*""",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"\s*(?:[a-z][a-z0-9+]*:/+|(?:https?|mqtts?|rediss?)/+)", re.IGNORECASE)
_HOST = re.compile(r"(?:\[[0-9a-fA-F:.]+\]|[\w.{}-]*)(?::\d{1,5})?(?=[/?#]|$)")
_USUAL_STEP = r"\d{1,2}|v\d|api|write|write_lp|metrics|traces|ingest|data|readings|records|telemetry|events|update|mqtt"
_PUBLIC_PATH = re.compile(rf"(?:/(?:{_USUAL_STEP})){{0,4}}/?")


def names_a_secret(key: str) -> bool:
    words = re.findall(r"[a-z]+", key.lower())
    if words[-1:] in (["file"], ["env"]):
        return False
    return any(word in "".join(words) for word in _SECRET_WORDS) or any(
        word in _SHORT_SECRET_WORDS or difflib.get_close_matches(word, _SECRET_WORDS, 1, 0.8) for word in words
    )


def hide_url(url: str) -> str:
    """Its scheme, user, host and port are left. A webhook's path is its password."""
    scheme = found[0] if (found := _SCHEME.match(url)) else ""
    login, at, rest = url.removeprefix(scheme).rpartition("@")
    user, colon, _ = login.partition(":")
    if at and re.search(r"[/?#]", login):  # The @ may be in the path, or a password may hold a slash.
        return scheme + HIDDEN
    if at:
        scheme += f"{user}:{HIDDEN}@" if colon else f"{HIDDEN}@"  # A user alone is often a token.
    if not (host := _HOST.match(rest)):
        return scheme + HIDDEN
    path, mark, _ = rest[host.end() :].partition("?")
    return scheme + host[0] + (path if _PUBLIC_PATH.fullmatch(path) else f"/{HIDDEN}") + (mark and f"?{HIDDEN}")


def hide_urls(text: str) -> str:
    if _SCHEME.match(text) and "@" in text:  # Its password may hold a space or a quote.
        return hide_url(text)
    return _URL.sub(lambda url: hide_url(url[0]), text)
