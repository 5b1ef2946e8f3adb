"""Tumbling windows, aligned to the clock."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any

from tickgate.core import Message, MessageType, Node
from tickgate.kit import Duration, option
from tickgate.nodes.options import NodeOptions
from tickgate.nodes.ports import RECORDS_IN, RECORDS_OUT
from tickgate.nodes.stateful import Saving, Stateful
from tickgate.readings import Record, Summary
from tickgate.readings.record import MICROSECOND_NS

_GRACE_S = 0.02  # For each node upstream, so that their windows close first.


@dataclass
class WindowOptions(NodeOptions):
    """Merges each series over a span of time."""

    every: Duration = option(
        help="The window's length. Windows are aligned to the clock, in UTC.", min=0.01, max=31 * 86400
    )

    def build(self, name: str) -> Node:
        return Window(name, self.every)


@dataclass(slots=True)
class _Open:
    summary: Summary
    start_ns: int
    end_ns: int
    closes_at: float  # Monotonic, so that a step of the wall clock cannot keep it open.


class Window(Stateful):
    def __init__(self, name: str, every_s: float) -> None:
        super().__init__(name, [RECORDS_IN], [RECORDS_OUT], tick_period_s=math.inf)
        self._every_s = every_s
        self._every_ns = round(every_s * 1e6) * MICROSECOND_NS
        self._open: dict[str, _Open] = {}
        self._last_time_ns: dict[tuple[str, str], int] = {}

    def _handle_message(self, port: str, msg: Message) -> None:
        record: Record = msg.payload
        if record.is_event:
            self.emit("out", msg)
        else:
            self._add(record)

    def _add(self, record: Record) -> None:
        key = record.route_key()
        at_ns = record.time_ns if record.start_ns is None else record.time_ns - 1
        window = self._open.get(key)
        if window is not None and at_ns < window.end_ns:
            window.summary.add(record)
            return
        if window is not None:
            self._close(key)
        start_ns = at_ns - at_ns % self._every_ns
        end_ns = start_ns + self._every_ns
        clock = self.get_clock()
        left_s = min(self._every_s, max(0.0, (end_ns - clock.time_ns()) / 1e9))
        closes_at = clock.monotonic() + left_s + _GRACE_S * self.get_depth()
        self._open[key] = _Open(Summary(record), start_ns, end_ns, closes_at)
        self.request_tick(closes_at)

    def _handle_tick(self) -> None:
        now = self.get_clock().monotonic()
        for key in [key for key, window in self._open.items() if window.closes_at <= now + _GRACE_S / 4]:
            self._close(key)
        self.request_tick(min((window.closes_at for window in self._open.values()), default=math.inf))

    def on_stop(self) -> None:
        if not self.will_be_restored:
            for key in list(self._open):
                self._close(key)

    def _close(self, key: str) -> None:
        window = self._open.pop(key)
        record = window.summary.to_record()
        series = record.gateway, record.source
        time_ns = max(window.end_ns, self._last_time_ns.get(series, 0) + MICROSECOND_NS)
        self._last_time_ns[series] = time_ns
        record = replace(record, stream=self.name, start_ns=window.start_ns, time_ns=time_ns)
        self.emit("out", Message(MessageType.DATA, record))

    def saving(self, checkpoint_every_s: float) -> Saving:
        return Saving.DURABLE if self._every_s > checkpoint_every_s else Saving.AT_STOP

    def save_state(self) -> Any:
        return [json.loads(window.summary.to_record().to_json()) for window in self._open.values()] or None

    def restore_state(self, state: Any) -> None:
        for shape in state:
            self._add(Record.from_dict(shape))
