"""A device that may be away in certain hours of each day. Only a source that has `sleeps` imports this."""

from datetime import timedelta

from tickgate.core import Clock
from tickgate.readings.local_time import DAY_S, LocalTime


class Sleep:
    def __init__(self, minutes: tuple[int, int], timezone: str, clock: Clock) -> None:
        """`minutes` are after local midnight: from the first, up to the second."""
        self._start, self._end = minutes
        self._local, self._clock = LocalTime(timezone), clock
        self._has_failed_awake = False

    def set_timezone(self, timezone: str) -> None:
        self._local = LocalTime(timezone)

    def describe(self) -> str:
        return f"it is asleep, as it may be until {_spell(self._end)}"

    def overslept(self) -> str:
        return f"It may sleep only from {_spell(self._start)} to {_spell(self._end)}."

    def allows(self, *, was_down: bool) -> bool:
        """At each failure. A device that has failed outside its hours has not gone to sleep, until it has worked."""
        self._has_failed_awake = (was_down and self._has_failed_awake) or not self._is_time()
        return not self._has_failed_awake

    def _is_time(self) -> bool:
        now = self._local.at(self._clock.time_ns())
        since_start = timedelta(hours=now.hour, minutes=now.minute - self._start)
        return since_start.seconds < 60 * (self._end - self._start) % DAY_S


def _spell(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"
