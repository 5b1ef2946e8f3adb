"""A source that reads a device of its own, and tries again for ever."""

from abc import ABC, abstractmethod
from typing import NoReturn

from tickgate.devices.sources.source import Source
from tickgate.kit import BadFrame, NoReply, Unreachable


class ReadingSource(Source, ABC):
    async def run(self) -> NoReturn:
        """Read the device until cancelled."""
        failures = 0
        while True:
            readings = self.counts.readings
            try:
                await self._read_until_failure()
            except Exception as error:
                failures = 1 if self.counts.readings > readings else failures + 1
                self.counts.bad_frames += isinstance(error, BadFrame)
                self.was_missing = not isinstance(error, NoReply)
                if self.warm_up:
                    self.warm_up.note_failure(error)
                self._note_failure(self.log.explain(error), is_away=isinstance(error, NoReply | Unreachable))
                await self._wait_to_retry(error, failures)

    def _note_failure(self, reason: str, *, is_away: bool) -> None:
        may_sleep = self.sleep and self.sleep.allows(was_down=self.health.state == "down")
        if is_away and self.sleep and may_sleep:
            self._fail(self.sleep.describe(), is_expected=True)
        elif is_away and (advice := self.sleep.overslept() if self.sleep else self.if_away):
            self._fail(f"{reason.rstrip('.')}. {advice}")
        else:
            self._fail(reason)

    @abstractmethod
    async def _read_until_failure(self) -> NoReturn: ...

    @abstractmethod
    async def _wait_to_retry(self, error: Exception, failures: int) -> None: ...
