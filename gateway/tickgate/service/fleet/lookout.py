"""Running a roster's clock while the hub is connected, and telling of the gateways that fall silent."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

from tickgate.observability.health import LogBudget
from tickgate.observability.logging import get_logger
from tickgate.service.fleet.health import name_some, silence_text
from tickgate.service.fleet.pace import LEAST_SILENCE_S
from tickgate.service.fleet.roster import Roster

_LOOK_EVERY_S = 5.0
_BEHIND_SPEED = 0.1  # Of the clock, while a gateway's records may be waiting at the broker behind others'.


class Lookout:
    def __init__(self, roster: Roster, broker_answers: Callable[[], Awaitable[bool]] | None) -> None:
        self._roster, self._broker_answers = roster, broker_answers
        self._budget = LogBudget(roster.clock)
        self._untold: dict[str, bool] = {}  # Whether each is now silent.

    async def run(
        self, taken: Callable[[], int], is_behind: Callable[[], bool], save_soon: Callable[[], None]
    ) -> NoReturn:
        """For one connection. `taken` counts the messages that have entered the graph."""
        roster = self._roster
        grace_s = min(LEAST_SILENCE_S, roster.options.silent_after or LEAST_SILENCE_S)
        step_s, count = min(_LOOK_EVERY_S, grace_s / 4), taken()
        judges_from = roster.listened_s + grace_s  # If the broker was away, the gateways must connect again too.
        roster.is_listening = True
        try:
            while True:
                await asyncio.sleep(step_s)
                before, count = count, taken()
                roster.is_listening = count > before or not is_behind()
                if roster.is_listening:
                    roster.listened_s += step_s * (_BEHIND_SPEED if is_behind() else 1)
                    overdue = roster.overdue() if roster.listened_s > judges_from else []
                    await self._judge(overdue, has_heard=count > before)
                else:
                    judges_from = roster.listened_s + grace_s
                self._log()
                if roster.has_news:
                    save_soon()
        finally:
            roster.is_listening = False

    async def _judge(self, overdue: list[str], *, has_heard: bool) -> None:
        roster = self._roster
        if overdue and not has_heard and self._broker_answers:  # A link can die unseen, for up to two keepalives.
            overdue = roster.overdue() if await self._broker_answers() else []
        roster.mark_silent(overdue)
        self._untold |= dict.fromkeys(roster.returned, False) | dict.fromkeys(overdue, True)
        roster.returned.clear()

    def _log(self) -> None:
        """A line for all that fell silent, and one for all that came back."""
        if not self._untold or not self._budget.spend():
            return
        roster, untold, self._untold = self._roster, self._untold, {}
        known = [name for name in untold if name in roster.members]
        if silent := [name for name in known if untold[name]]:
            get_logger().warning("fleet.silent", silence_text(roster, silent), source=roster.name)
        if back := [name for name in known if not untold[name]]:
            get_logger().info("fleet.heard", f"heard again: {name_some(back)}", source=roster.name)
