"""What the uplinks that post batches share. Each supplies its path and its encoding."""

import re
import zlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from tickgate.kit.blocking import Hung
from tickgate.kit.options import option
from tickgate.kit.uplinks import Accepted, Origin, Outcome, Rejected, TryAgain, Uplink, UplinkContext
from tickgate.net.http.client import MAX_IDLE_S, NO_ANSWER, Client, WebError
from tickgate.net.http.options import WebOptions
from tickgate.net.http.replies import Reply, judge
from tickgate.readings import Field, Record

Fields = Mapping[Origin, Mapping[str, Field]]

_GZIP_WBITS = 31
_ABOUT_EMPTINESS = r"(?i)empty|requires points|at least (1|one)|too.short|\bno (data|points|records|body|lines)"


class Post(NamedTuple):
    """A request, before its login and its compression."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes | None


@dataclass
class WebUplink(WebOptions, Uplink):
    max_records: int = option(500, help="the most records in one request", min=1, max=5000)

    content_type: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._client = Client(self, self._token_scheme())

    @property
    def max_batch_records(self) -> int:
        return self.max_records

    @property
    def flush_interval_s(self) -> float:
        return 0.5  # A request's headers outweigh a record.

    def wire_bytes(self, records: Sequence[Record], context: UplinkContext, idle_s: float) -> int:
        from tickgate.net.traffic import post_bytes

        if not records:
            return 0
        post = self._post_of(records, context.fields)
        size = len(self._compressed(post.body) or b"") + max(0, len(post.target) - len(self._target()))
        return post_bytes(size, uses_tls=self.address.uses_tls, connects=idle_s >= MAX_IDLE_S, has_proxy=bool(self.via))

    def wire(self, records: Sequence[Record], context: UplinkContext) -> list[dict[str, object]]:
        from tickgate.net.http.shown import show_request

        method, target, headers, body = self._post_of(records, context.fields)
        if body is not None:
            body = self._hide(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        own = {name.title(): value for name, value in self.headers.items()}
        return [show_request(self, method, target, own | headers, body)]

    async def connect(self, context: UplinkContext) -> Accepted | TryAgain:
        self._context = context
        try:
            await context.run_blocking(self._client.connect, self._client.longest_s())
        except (WebError, Hung) as error:
            return self._unreached(error)
        return Accepted()

    async def probe(self, context: UplinkContext) -> Outcome:
        """Only a request tries the login, so it posts an empty batch."""
        outcome = await self.connect(context)
        if isinstance(outcome, TryAgain):
            return outcome
        answer = await self.send([])
        if isinstance(answer, Rejected) and not re.search(_ABOUT_EMPTINESS, answer.reason):
            fix = "That was to an empty batch. Unless it refuses only those, check this sink's settings."
            return TryAgain(f"{answer.reason.rstrip('.')}. {fix}")
        return answer

    async def send(self, records: Sequence[Record]) -> Outcome:
        try:
            post = self._post_of(records, self._context.fields)
        except (ValueError, OverflowError) as error:
            return Rejected(self._explain(error))
        body, headers = self._compressed(post.body), self._batch_headers(records) | post.headers
        if self.gzip and body is not None:
            headers["Content-Encoding"] = "gzip"
        try:
            reply = await self._context.run_blocking(
                lambda: self._client.post(post.target, body, headers, post.method),
                self._client.longest_s(len(body or b"")),
            )
        except (WebError, Hung) as error:
            return self._unreached(error)
        return self._judge(reply)

    async def disconnect(self) -> None:
        self._client.close()

    @abstractmethod
    def _encode(self, records: Sequence[Record], fields: Fields) -> bytes: ...

    @abstractmethod
    def _target(self) -> str:
        """The path and query."""

    def _post_of(self, records: Sequence[Record], fields: Fields) -> Post:
        """It needs no connection and no secret. Raises ValueError."""
        return Post("POST", self._target(), {"Content-Type": self.content_type}, self._encode(records, fields))

    def _explain(self, error: Exception) -> str:
        return f"it cannot be put in this sink's format: {error}"

    def _compressed(self, body: bytes | None) -> bytes | None:
        return zlib.compress(body, wbits=_GZIP_WBITS) if self.gzip and body is not None else body

    def _hide(self, text: str) -> str:
        """Any secret that is written in the graph file, and goes in the body."""
        return text

    def _token_scheme(self) -> str:
        return "Bearer"

    def _batch_headers(self, records: Sequence[Record]) -> dict[str, str]:
        return {}

    def _judge(self, reply: Reply) -> Outcome:
        return judge(reply, str(self.address))

    def _judge_api(self, reply: Reply, words: str | None, not_found: str) -> Outcome:
        """For a server that never answers a write with a page. A dashboard or a hotel's login does, with a 200."""
        if reply.status // 100 == 2 and reply.is_web_page:
            return TryAgain(f"{self.address} answered with a web page. Check the url, and the network's own login.")
        return judge(reply, str(self.address), words, not_found)

    def _unreached(self, error: WebError | Hung) -> TryAgain:
        return TryAgain(str(error) if isinstance(error, WebError) else f"{self.address}: {NO_ANSWER}")
