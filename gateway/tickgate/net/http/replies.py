"""What each HTTP status means for the records that were sent."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from email.utils import mktime_tz, parsedate_tz

from tickgate.kit.uplinks import Accepted, Outcome, Rejected, TryAgain
from tickgate.net.proxy import Proxy

_CONTENT_REFUSED = (400, 413, 422)
_SERVER_ERROR = 500  # Also what a collector or Prometheus answers to a point that is too old.
_ADVICE = {
    401: "Check the token, password or headers.",
    403: "Check the token, password or headers, and that they allow writing.",
    404: "Check the path in the url.",
    405: "Check the path in the url, which must take this sink's method.",
    407: "A proxy on the way wants a login. Set proxy and proxy_password_file.",
    415: "Check that the url takes this format, and gzip if that is on.",
    429: "It asks for fewer requests.",
}
_MOVED = "Redirects are not followed, since the secrets would go too. If it has moved, use the new url."
# nginx, Apache and Go answer these faults of the connection with a 400, which says nothing of the records.
_TLS_FAULT = re.compile(rb"(?i)HTTP request (was sent )?to (an )?HTTPS|plain HTTP to an SSL|SSL certificate")


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message = field(repr=False)
    body: bytes = field(repr=False)
    quote: Callable[[str], str] = field(repr=False)
    """Makes the server's words safe to show."""

    forwarder: Proxy | None = None
    """The proxy that was given the request. Nothing tells its own replies from the server's."""

    @property
    def is_web_page(self) -> bool:
        return bool(self.body) and self.headers.get_content_type() == "text/html"


def judge(reply: Reply, server: str, words: str | None = None, not_found: str | None = None) -> Outcome:
    """Only a refusal of the content gives records up. `words` stands in for a body that is not text."""
    status = reply.status
    if status // 100 == 2:
        return Accepted()
    answered = f"{server}{f' or {reply.forwarder}' if reply.forwarder else ''} answered {status}"
    if status // 100 == 3:  # Its body names the new address, which may hold a secret that we do not know.
        return TryAgain(f"{answered}. {_MOVED}", after_s=_retry_after_s(reply.headers))
    if words is None:
        words = reply.body.decode(errors="replace")
        words = re.sub(r"<[^<>]*>", " ", words) if reply.is_web_page else words
    said = reply.quote(words)
    if status == 400 and reply.headers.get_content_type() != "application/json" and _TLS_FAULT.search(reply.body):
        advice = "Use https://, with cert_file and key_file if it wants a client certificate."
    elif status in _CONTENT_REFUSED:
        return Rejected(f"{answered}: {said}" if said else answered)
    else:
        advice = not_found if status == 404 and not_found else _ADVICE.get(status, "See the server's log.")
    if reply.forwarder and (status in (401, 403) or status >= _SERVER_ERROR):
        advice += f" If it was the proxy: {reply.forwarder.advice(status)}"
    reason = f"{answered}. {advice}" + (f" It said: {said}" if said else "")
    return TryAgain(reason, after_s=_retry_after_s(reply.headers), suspect=status == _SERVER_ERROR)


def _retry_after_s(headers: Message) -> float:
    asked = str(headers.get("Retry-After", "")).strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return float(asked)
    # A date is on the server's clock, and ours may be years out.
    until, now = _parse_date(asked), _parse_date(str(headers.get("Date", ""))) or time.time()
    return max(0.0, until - now) if until else 0.0


def _parse_date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return float(mktime_tz(parts)) if parts else None
    except (ValueError, OverflowError):
        return None
