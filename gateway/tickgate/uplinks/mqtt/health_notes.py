"""The gateway's health as user properties of its "online", for a hub. They wait behind no backlog."""

import re
from collections.abc import Sequence

from tickgate.kit.uplinks import UplinkContext

_MAX_TEXT_CHARS = 200
_ROOMY_PACKET_BYTES = 2048  # A broker hangs up on a packet that is over its limit.
_USUAL_BACKLOG = 100  # Fewer records than this are only on their way.
_BACKLOG_STEP = 1.25


class HealthNotes:
    """For one connection. The notes stay as they are until there is news, so a healthy gateway sends nothing."""

    def __init__(self, context: UplinkContext) -> None:
        self._context = context
        self._notes: Sequence[tuple[str, str]] = ()
        self._gist: object = None
        self._backlog = 0

    def __call__(self, max_packet_bytes: int) -> Sequence[tuple[str, str]]:
        view = self._context.view()
        if (counts := view._counts()) is None:
            return ()
        sources_down, backlog = counts
        problems = [each for each in view.problems() if each.kind != "fleet"]  # Or two hubs would keep each other ill.
        if not self._notes:  # The sink has yet to learn that its outage is over.
            problems = [each for each in problems if (each.kind, each.name) != ("sink", self._context.sink)]
        backlog = backlog if problems or backlog >= _USUAL_BACKLOG else 0
        text = str(problems[0]) if problems and max_packet_bytes >= _ROOMY_PACKET_BYTES else ""
        text = text if len(text) <= _MAX_TEXT_CHARS else f"{text[: _MAX_TEXT_CHARS - 1]}…"
        gist = len(problems), sources_down, re.sub(r"[\d,.]+", "", text)[: _MAX_TEXT_CHARS // 2]
        if gist != self._gist or max(backlog, self._backlog) > _BACKLOG_STEP * min(backlog, self._backlog):
            self._gist, self._backlog = gist, backlog
            text = "".join(char if char.isprintable() else " " for char in text)  # MQTT forbids the others.
            told = {"problems": len(problems), "sources_down": sources_down, "backlog": backlog, "problem": text}
            self._notes = [(name, str(value)) for name, value in told.items() if value != ""]
        return self._notes
