"""Whether a part works, and why not. Only changes are logged, and a part that flaps is logged less."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tickgate.core import Clock
from tickgate.observability.logging import get_logger

_LOG_BURST = 12
_LOG_EVERY_S = 60.0


class Problem(NamedTuple):
    """A reason why not all is well."""

    kind: str  # Of the part: "source", "node", "sink", "disk" and so on.
    name: str  # Empty where a gateway has only one of the kind.
    text: str  # What is wrong, why, and what to do. It quotes the device or the server, and never a secret.
    since: float  # Monotonic.

    def __str__(self) -> str:
        return f'{self.kind} "{self.name}": {self.text}' if self.name else f"the {self.kind}: {self.text}"


class LogBudget:
    """A burst of entries at once, then one a minute."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._spent_until = 0.0

    def spend(self) -> bool:
        now = self._clock.monotonic()
        if self._spent_until - now > (_LOG_BURST - 1) * _LOG_EVERY_S:
            return False
        self._spent_until = max(self._spent_until, now) + _LOG_EVERY_S
        return True


class Health:
    def __init__(self, kind: str, name: str, clock: Clock) -> None:
        self.state: Literal["starting", "up", "down"] = "starting"
        self.reason = ""
        self.is_expected = False  # Whether it is down only as its owner said that it would be.
        self.failures = 0
        self.since = clock.monotonic()  # When it came into this state.
        self.last_good: float | None = None  # Monotonic.
        self.listeners: list[Callable[[], None]] = []  # Each hears of a change of state or reason.
        self._kind, self._name, self._clock = kind, name, clock
        self._budget = LogBudget(clock)
        self._logged = ("starting", "")

    def age_s(self) -> float | None:
        return None if self.last_good is None else self._clock.monotonic() - self.last_good

    def problems(self) -> list[Problem]:
        return [Problem(self._kind, self._name, self.reason, self.since)] if self.state == "down" else []

    def up(self) -> None:
        self.last_good = self._clock.monotonic()
        if self.state != "up" or self._logged[0] != "up":
            self._change("up", "")

    def expect(self, is_expected: bool) -> None:
        """Before `down`."""
        if self.is_expected != is_expected:
            self.is_expected, self.since = is_expected, self._clock.monotonic()

    def down(self, reason: str) -> None:
        self.failures += 1
        self._change("down", reason)

    def start_over(self) -> None:
        """What was wrong is over, and nothing shows yet that it works."""
        self.state, self.reason, self.since = "starting", "", self._clock.monotonic()
        for listener in self.listeners:
            listener()

    def _change(self, state: Literal["up", "down"], reason: str) -> None:
        if (self.state, self.reason) != (state, reason):
            if self.state != state:
                self.since = self._clock.monotonic()
            self.state, self.reason = state, reason
            for listener in self.listeners:
                listener()
        self._log()

    def _log(self) -> None:
        if self._logged != (self.state, self.reason) and self._budget.spend():
            self._logged = self.state, self.reason
            subject = f'{self._kind} "{self._name}"'
            if self.state == "up":
                get_logger().info(f"{self._kind}.up", f"{subject} is working", **{self._kind: self._name})
            elif self.is_expected:
                get_logger().info(f"{self._kind}.asleep", f"{subject}: {self.reason}", **{self._kind: self._name})
            else:
                get_logger().warning(f"{self._kind}.down", f"{subject}: {self.reason}", **{self._kind: self._name})
