"""Making a node's records its own."""

from dataclasses import replace
from typing import Any

from tickgate.nodes.flow import MAX_KEYS
from tickgate.readings import Record, new_id
from tickgate.readings.record import MICROSECOND_NS
from tickgate.readings.timekeeper import is_mended_step


class Stream:
    def __init__(self, name: str) -> None:
        self._name = name
        self._last_time_ns: dict[tuple[str, str], int] = {}
        self._last_boot: dict[tuple[str, str], str] = {}

    def save(self) -> list[tuple[str, str, int]]:
        return [(*origin, time_ns) for origin, time_ns in self._last_time_ns.items()]

    def restore(self, saved: list[tuple[str, str, int]]) -> None:
        self._last_time_ns = {(gateway, source): time_ns for gateway, source, time_ns in saved}

    def stamp(self, record: Record, **changes: Any) -> Record:
        """A changed copy with a new id, this stream's name, and a time after that of the source's last one here."""
        origin = record.gateway, record.source
        time_ns, last_ns = changes.pop("time_ns", record.time_ns), self._last_time_ns.pop(origin, -1)
        if not is_mended_step((last_ns, self._last_boot.pop(origin, None)), time_ns, record.boot):
            time_ns = max(time_ns, last_ns + MICROSECOND_NS)
        if record.boot is not None and len(self._last_boot) < MAX_KEYS:
            self._last_boot[origin] = record.boot
        time_ns -= time_ns % MICROSECOND_NS
        self._last_time_ns[origin] = time_ns
        if len(self._last_time_ns) > MAX_KEYS:
            del self._last_time_ns[next(iter(self._last_time_ns))]
        return replace(record, id=new_id(), stream=self._name, time_ns=time_ns, **changes)
