"""Times read from a clock that may be wrong.

Until the clock syncs, a record's `boot` holds the boot's id and the clock's offset from monotonic time, which with its
time gives the monotonic time of the reading. Once that boot's true offset is known, so is the record's true time.
"""

from dataclasses import replace

from tickgate.core import Clock
from tickgate.readings.record import Record

STEP_NS = 1_000_000_000  # A smaller change of the clock is not worth correcting, and could disturb the order.


class Timekeeper:
    def __init__(self, clock: Clock, boot_id: str = "", is_synced: bool = True) -> None:
        self.boot_id = boot_id
        self.is_synced = False
        self.true_offsets: dict[str, int] = {}  # By boot id.
        self._clock = clock
        self._offset_ns = self._measure_offset()
        if is_synced:
            self.note_sync()

    def note_sync(self) -> None:
        self.is_synced = True
        self.true_offsets[self.boot_id] = self._measure_offset()

    def boot_now(self) -> str | None:
        """The `boot` of a record that is read now."""
        if self.is_synced:
            return None
        if abs(self._measure_offset() - self._offset_ns) > STEP_NS:
            self._offset_ns = self._measure_offset()
        return f"{self.boot_id}/{self._offset_ns}"

    def correct(self, record: Record, *, for_good: bool = False) -> Record:
        """With its true time, if that is known; else uncertain, if it can never be known or must be fixed now."""
        if record.boot is None:
            return record
        boot_id, _, offset_ns = record.boot.rpartition("/")
        if boot_id not in self.true_offsets:
            can_wait = boot_id == self.boot_id and not for_good
            return record if can_wait else replace(record, boot=None, time_uncertain=True)
        error_ns = self.true_offsets[boot_id] - int(offset_ns)
        error_ns = error_ns if abs(error_ns) > STEP_NS else 0
        start_ns = None if record.start_ns is None else record.start_ns + error_ns
        return replace(record, boot=None, time_ns=record.time_ns + error_ns, start_ns=start_ns)

    def _measure_offset(self) -> int:
        """The largest of three, since a pause between the two looks makes it smaller."""
        offset_ns = max(self._clock.time_ns() - round(self._clock.monotonic() * 1e9) for _ in range(3))
        return round(offset_ns, -3)  # To the microsecond, as records are.


def is_mended_step(last: tuple[int, str | None], time_ns: int, boot: str | None) -> bool:
    """Whether a time that falls before the `last` time and boot does so because a wrong clock was set back. Then it
    stands, since correcting the earlier one restores the order."""
    return last[1] is not None and last[1] != boot and last[0] - time_ns > STEP_NS
