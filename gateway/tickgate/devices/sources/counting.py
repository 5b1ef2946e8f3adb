"""A pin's source whose `total` goes on across restarts.

A total is sent only once the disk has it. So none that anyone has seen is ever taken back by a crash, which a reader
would take for a reset, and count again. To spare the card, saves are rationed. A reading that gets none has the last
total that was saved.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from tickgate.core import Clock
from tickgate.devices.buses.links import StreamLink
from tickgate.devices.sources.freshness import FRESH_S
from tickgate.devices.sources.pins import PinSource
from tickgate.devices.sources.settings import SourceSettings
from tickgate.kit import Values
from tickgate.kit.pins import TOTAL, PinDriver
from tickgate.nodes.stateful import Saving, Stateful
from tickgate.observability.health import Problem
from tickgate.readings import Record

_PATIENCE_S = 0.5  # With the disk. After that a reading has the last total that was saved, if that is news.
_SAVES_IN_HAND, _SAVE_EARNED_S = 360, 60.0  # Enough for an hour's watering or rain, at the default `every`.


class _Waiting(NamedTuple):
    awaited: float  # The count that the disk is to have first.
    counted: float
    values: Values


class CountingSource(PinSource, Stateful):
    """A count is the driver's own total, since this source started. The total is that and all before it."""

    _state_name = "Pulses"
    _joins = _follows_renames = _outlives_removal = True

    def __init__(
        self,
        settings: SourceSettings,
        clock: Clock,
        link: StreamLink,
        driver: PinDriver,
        pin: str,
        save_soon: Callable[[], None],
    ) -> None:
        super().__init__(settings, clock, link, driver)
        self._unit, self._pin, self._save_soon = driver.fields[TOTAL].unit, pin, save_soon
        self._before = self._count = 0.0
        self._asked = self._saving = self._saved = self._sent = -math.inf  # Counts.
        self._earned_at = -math.inf  # When every save so far will have been earned back.
        self._waiting: deque[_Waiting] = deque()
        self._deadline: asyncio.TimerHandle | None = None
        self._is_disk_late = False

    def saving(self, checkpoint_every_s: float) -> Saving:
        return Saving.ALONGSIDE

    def save_state(self) -> Any:
        self._saving = self._count
        return {"total": self._total(self._count), "unit": self._unit, "pin": self._pin}

    def _may_inherit(self, state: Any) -> bool:
        return (state["pin"], state["unit"]) == (self._pin, self._unit)

    def restore_state(self, state: Any) -> None:
        total, unit = float(state["total"]), state["unit"]
        if unit != self._unit:
            from tickgate.readings.units import UnitError, conversion

            with suppress(UnitError):  # Then only its name has changed.
                total = conversion(unit, self._unit).apply(total)
        self._before += total

    def _join_state(self, state: Any) -> None:
        self.restore_state(state)

    def on_checkpoint(self, stored: bool) -> None:
        self._saved, self._is_disk_late = self._saving if stored else self._saved, not stored
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._step_after, self._release, None)

    def problems(self, now: float) -> list[Problem]:
        """A total that has stopped coming is stale, like any field. One that has never come needs telling too."""
        problems = super().problems(now)
        if self._is_disk_late and self._saved == -math.inf and now > self.started_at + FRESH_S:
            text = f'field "{TOTAL}" has not come. {self.settings.fields[TOTAL].advice}'
            problems.append(Problem("source", self.name, text, self.started_at))
        return problems

    def on_stop(self) -> None:
        self._drop_waiting()
        super().on_stop()

    def _fail(self, reason: str, *, is_expected: bool = False) -> None:
        self._drop_waiting()
        super()._fail(reason, is_expected=is_expected)

    def _make_record(self, values: Values, now_ns: int) -> Record | None:
        count = values.get(TOTAL)
        if isinstance(count, float) and count > self._count:
            self._count = count
        if self.is_paused:
            return super()._make_record(values, now_ns)
        if self._count > max(self._asked, self._saved) and self._take_save():
            self._asked = self._count
            self._save_soon()
        self._waiting.append(_Waiting(self._asked, self._count, values))
        self._release(None)
        return None

    def _take_save(self) -> bool:
        now = self._clock.monotonic()
        earned_at = max(self._earned_at, now) + _SAVE_EARNED_S
        if is_in_hand := earned_at - now <= _SAVES_IN_HAND * _SAVE_EARNED_S:
            self._earned_at = earned_at
        return is_in_hand

    def _release(self, _: None) -> None:
        while self._waiting and (self._waiting[0].awaited <= self._saved or self._is_disk_late):
            self._cancel_deadline()
            awaited, count, given = self._waiting.popleft()
            values = dict(given)
            if awaited > self._saved == self._sent:
                values.pop(TOTAL, None)
            elif values.get(TOTAL) == count:  # A drill may have spoilt it.
                self._sent = min(count, self._saved)
                values[TOTAL] = self._total(self._sent)
            if values and (record := super()._make_record(values, self._clock.time_ns())):
                self.health.up()
                self._choose_keeper(1)(record)
        if self._waiting and self._deadline is None:
            self._deadline = asyncio.get_running_loop().call_later(_PATIENCE_S, self.on_checkpoint, False)

    def _total(self, count: float) -> float:
        return float(f"{self._before + count:.14g}")  # The rest is noise of the sum.

    def _drop_waiting(self) -> None:
        """Their pulses are in the count, and so in the next total."""
        self._waiting.clear()
        self._cancel_deadline()

    def _cancel_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
