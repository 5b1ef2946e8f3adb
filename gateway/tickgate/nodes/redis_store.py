"""Ids shared through Redis, so that several gateways pass each one once between them. Needs the `redis` extra.

An id is first claimed for a short lease, and marked as passed only once the claimant's checkpoint holds its record.
So a gateway that dies between the two loses nothing: the claim lapses, or is its own when it returns.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from enum import Enum, auto
from queue import SimpleQueue
from typing import Any

_PASSED = b"passed"
_TIMEOUT_S = 2.0


class Claim(Enum):
    OURS = auto()
    PASSED = auto()
    THEIRS = auto()  # Another has claimed it, and not yet stored it.


class RedisStore:
    """`owner` must differ between the gateways, and stay the same across one's restarts."""

    def __init__(
        self,
        url: str,
        owner: str,
        *,
        retention_s: float = 86400.0,
        lease_s: float = 30.0,
        password: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._url, self._password = url, password
        self._owner = f"claimed by {owner}".encode()
        self._retention_ms, self._lease_ms = round(retention_s * 1000), round(lease_s * 1000)
        self._client: Any = None
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] | None = None

    def exchange(self, space: str, passed: Sequence[bytes], wanted: Sequence[bytes]) -> Future[list[Claim]]:
        """On a thread of its own: mark the digests that were `passed`, and claim those that are `wanted`."""
        if self._calls is None:
            self._calls = SimpleQueue()
            threading.Thread(target=self._serve, args=(self._calls,), name="redis", daemon=True).start()
        result: Future[list[Claim]] = Future()
        self._calls.put((result, lambda: self._exchange(f"tickgate:{space}:", passed, wanted)))
        return result

    def close(self) -> None:
        """The thread ends after its calls. A later call starts another."""
        if self._calls is not None:
            self._calls.put(None)
            self._calls = None

    def _serve(self, calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]) -> None:
        while call := calls.get():
            result, function = call
            try:
                result.set_result(function())
            except Exception as error:
                self._client = None  # The password may have changed.
                result.set_exception(error)

    def _exchange(self, prefix: str, passed: Sequence[bytes], wanted: Sequence[bytes]) -> list[Claim]:
        batch = self._connected().pipeline(transaction=True)
        for digest in passed:
            batch.set(prefix + digest.hex(), _PASSED, px=self._retention_ms)
        for digest in wanted:
            batch.set(prefix + digest.hex(), self._owner, px=self._lease_ms, nx=True).get(prefix + digest.hex())
        holders = batch.execute()[len(passed) + 1 :: 2]
        return [{self._owner: Claim.OURS, _PASSED: Claim.PASSED}.get(holder, Claim.THEIRS) for holder in holders]

    def _connected(self) -> Any:
        import redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        self._client = self._client or redis.Redis.from_url(
            self._url,
            password=self._password(),
            socket_timeout=_TIMEOUT_S,
            socket_connect_timeout=_TIMEOUT_S,
            retry=Retry(NoBackoff(), 1),
        )
        return self._client
