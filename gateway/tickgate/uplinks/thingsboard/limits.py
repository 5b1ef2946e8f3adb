"""Keeping within ThingsBoard's limits: those that it announces, those in the options, and those that refusals show."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Unit = Literal["messages", "telemetryMessages", "telemetryDataPoints"]

_UNITS: tuple[Unit, ...] = ("messages", "telemetryMessages", "telemetryDataPoints")
_SHARE = 0.8  # Of each announced limit. The server counts a few messages of its own making too.
_UNANNOUNCED_BYTES = 8192
_LEAST_BYTES, _MOST_BYTES = 128, 32_768  # At 30 kbit/s, the largest still arrives before the link counts as silent.
_MAX_BUCKETS = 8  # For each unit.
_BATCH_S = 5.0  # So that a batch is soon acknowledged, and an event does not wait long behind it.
_CALM_S = 60.0  # After each such time with no refusal, the guessed limit doubles.
_UNLIMITED_POINTS = 100_000


@dataclass
class _Bucket:
    """`size` at once, and so many again in each `period_s`."""

    unit: Unit
    size: float
    period_s: float
    used: float = 0.0
    at: float = -math.inf

    @property
    def rate(self) -> float:
        return self.size / self.period_s

    def free(self, now: float) -> float:
        return self.size - max(0.0, self.used - (now - self.at) * self.rate)

    def cost(self, points: int) -> int:
        return points if self.unit == "telemetryDataPoints" else 1 if self.unit == "messages" else min(1, points)


class Limits:
    """It outlives connections, as the server's count does."""

    def __init__(self, max_rate: float | None, max_value_rate: float | None) -> None:
        self.max_bytes = _UNANNOUNCED_BYTES
        self.is_gateway: bool | None = None  # None until the server says.
        given: dict[Unit, float | None] = {"messages": max_rate, "telemetryDataPoints": max_value_rate}
        self._given = [_Bucket(unit, max(1, rate), max(1, 1 / rate)) for unit, rate in given.items() if rate]
        self._announced: list[_Bucket] = []
        self._guessed: list[_Bucket] = []
        self._calm_since = 0.0

    def read(self, reply: bytes) -> None:
        """The answer to `getSessionLimits`. One from a server too old to know that call changes nothing."""
        try:
            limits = json.loads(reply)
            max_bytes, rates = int(limits["maxPayloadSize"] * _SHARE), limits.get("gatewayRateLimits") or {}
            buckets = [bucket for unit in _UNITS for bucket in _buckets(unit, rates.get(unit) or "")]
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            return
        self.max_bytes = min(_MOST_BYTES, max(_LEAST_BYTES, max_bytes))
        self.is_gateway = "gatewayRateLimits" in limits
        known = {(each.unit, each.size, each.period_s): each for each in self._announced}
        self._announced = [known.get((each.unit, each.size, each.period_s), each) for each in buckets]

    def message_points(self) -> float:
        """The most values in a message. The server never takes more at once than a limit allows in all."""
        sizes = [min(each.size, max(1, each.rate * _BATCH_S)) for each in self._all() if each.cost(2) == 2]
        return min(sizes, default=math.inf)

    def batch_points(self) -> float:
        return min((each.rate * _BATCH_S for each in self._all() if each.cost(2) == 2), default=math.inf)

    def wait_s(self, points: int, now: float) -> float:
        """Until a message with so many values may go."""
        waits = ((min(each.size, each.cost(points)) - each.free(now)) / each.rate for each in self._all())
        return max([0.0, *waits])

    def spend(self, points: int, now: float) -> None:
        for each in self._all():
            each.used, each.at = each.size - each.free(now) + each.cost(points), now

    def note_refusal(self, messages: int, points: int, now: float) -> None:
        """So many at once were too many. A tenant's own limits are not announced, and its other devices share them."""
        most = {each.unit: each.size for each in self._guessed}
        sent: dict[Unit, int] = {"messages": messages, "telemetryDataPoints": points or _UNLIMITED_POINTS}
        self._guessed = [_Bucket(unit, max(1, min(n, most.get(unit, n)) / 2), 1.0) for unit, n in sent.items()]
        self._calm_since = now
        for each in self._all():
            each.used, each.at = each.size, now

    def note_success(self, now: float) -> None:
        if self._guessed and now - self._calm_since >= _CALM_S:
            self._calm_since = now
            for each in self._guessed:
                each.size *= 2
            self._guessed = [each for each in self._guessed if each.size < _UNLIMITED_POINTS]

    def _all(self) -> list[_Bucket]:
        return [*self._given, *self._announced, *self._guessed]


def _buckets(unit: Unit, text: str) -> Iterator[_Bucket]:
    """From such as "10:1,300:60", which is 10 a second and 300 a minute."""
    for count, period_s in re.findall(r"(\d{1,12}):(\d{1,12})", text)[:_MAX_BUCKETS]:
        if int(count) and int(period_s):
            yield _Bucket(unit, max(1, int(count) * _SHARE), int(period_s))
