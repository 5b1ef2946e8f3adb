"""The `http` sink type."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from tickgate.kit.options import Duration, OptionError, option
from tickgate.kit.uplinks import Accepted, Outcome, TryAgain, UplinkContext
from tickgate.net.http.replies import Reply
from tickgate.readings import Record
from tickgate.uplinks.http.base import Fields, Post, WebUplink

if TYPE_CHECKING:
    from tickgate.uplinks.formats.templates import Templates
    from tickgate.uplinks.http.templated import Request

# In a sink with no other template, braces around anything else are sent as they are, as in `match={job="a"}`.
_LIKE_A_PLACEHOLDER = re.compile(r"\{(?:%20| )?[A-Za-z_][\w.]*(?:%20| )?(?::[.\d]*[fd]|:%[^{}]+)?(?:\|[^{}]*)?\}")


@dataclass
class Http(WebUplink):
    """Posts JSON arrays of records, or makes a request of each record by templates."""

    method: Literal["POST", "PUT", "PATCH", "GET"] = option("POST", help="of each request")
    payload: str | None = option(None, help="a template for each record's body, as text")
    json: Any = option(None, help="a template for each record's body, as a table that becomes JSON")
    query: dict[str, Any] = option({}, help="parameters to add to the url, each a template", secret=True)
    expect: str | None = option(None, help="text that the reply must hold, for a server that refuses with a 200")
    max_age: Duration | None = option(None, help="how old a value may be, where templates name several sources", min=0)

    content_type = "application/json"
    _template_keys = ("url", "headers", "payload", "json", "query")

    def __post_init__(self) -> None:
        has_body = self.payload is not None or self.json is not None
        self._may_set_content_type = has_body
        if re.match(r"[^/]*//(?:[^/]*@)?[^/?@]*\{[^/?@]*(?:[/?]|$)", self.url):
            raise OptionError("url", "its host and port take no {placeholder} or ${variable}; write them out")
        super().__post_init__()
        if has_body and self.method == "GET":
            raise OptionError("method", "a GET has no body; use query, or take out method")
        self._request: Request | None = None
        self._templates: Templates | None = None
        written = [self.address.path, self.address.query, *self.headers.values()]
        if has_body or self.query or self.method == "GET" or any(map(_LIKE_A_PLACEHOLDER.search, written)):
            from tickgate.uplinks.http import templated

            self._request = templated.Request(self.url, self.headers, self.query, self.payload, self.json)
            self._templates = self._request.templates
        elif self.max_age is not None:
            raise OptionError("max_age", "is only for templates that name several sources")
        self._is_singly = has_body or self.method == "GET" or bool(self._templates and self._templates.uses)
        if self._is_singly and self.max_records not in (1, WebUplink.max_records):
            raise OptionError("max_records", "with a template or GET, each record is a request; take the key out")

    @property
    def max_batch_records(self) -> int:
        """One at a time, so that a failure leaves only one request in doubt."""
        return 1 if self._is_singly else self.max_records

    @property
    def flush_interval_s(self) -> float:
        return 0.0 if self._is_singly else super().flush_interval_s

    def warnings(self) -> dict[str, str]:
        warnings = super().warnings()
        if self._request and self._request.secrets_in_query:
            warnings["query"] = "holds a secret that all who read this file can see; put it in the url, in url_file"
        return warnings

    async def probe(self, context: UplinkContext) -> Outcome:
        """Any request that it could try would be a message on somebody's phone."""
        return await (self.connect(context) if self._is_singly else super().probe(context))

    def _post_of(self, records: Sequence[Record], fields: Fields) -> Post:
        request, record = self._request, records[0] if records else Record("", "", "", 0, {})
        target, headers = self._target(), request.headers(record) if request else {}
        if request:
            target = request.target(record, target)
        if self.method == "GET":
            return Post(self.method, target, headers, None)
        if request and (body := request.body):
            headers["Content-Type"] = body.content_type
            return Post(self.method, target, headers, body.fill(record).encode(errors="replace"))
        return Post(self.method, target, headers | {"Content-Type": self.content_type}, self._encode(records, fields))

    def _encode(self, records: Sequence[Record], fields: Fields) -> bytes:
        return f"[{','.join(record.to_json() for record in records)}]".encode()

    def _target(self) -> str:
        path, query = self.address.path or "/", self.address.query
        return f"{path}?{query}" if query else path

    def _batch_headers(self, records: Sequence[Record]) -> dict[str, str]:
        # The sink's name is in it, since two sinks may send other fields of the same records to one server.
        names = [self._context.gateway, self._context.sink, *(record.id for record in records)]
        return {"Idempotency-Key": hashlib.sha256(ascii(names).encode()).hexdigest()[:32]}

    def _explain(self, error: Exception) -> str:
        return str(error) if self._request else super()._explain(error)

    def _hide(self, text: str) -> str:
        return self._request.hide(text) if self._request else text

    def _judge(self, reply: Reply) -> Outcome:
        hiding = replace(reply, quote=lambda words: reply.quote(self._hide(words)))
        outcome = super()._judge(hiding)
        if (
            isinstance(outcome, Accepted)
            and self.expect
            and self.expect not in (said := reply.body.decode(errors="replace"))
        ):
            cause = (
                f"{self.address} answered {reply.status}, but not with the text of `expect`. Check the url and login."
            )
            return TryAgain(f"{cause} It said: {hiding.quote(said) or 'nothing'}", suspect=True)
        return outcome
