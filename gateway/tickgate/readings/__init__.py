"""Fields, statistics and the record: what flows through a gateway's graph."""

from tickgate.readings.fields import Field, Kind, Value
from tickgate.readings.merge import Summary, coalesce_records, replace_record
from tickgate.readings.record import Record, new_id
from tickgate.readings.stats import Stats

__all__ = ["Field", "Kind", "Record", "Stats", "Summary", "Value", "coalesce_records", "new_id", "replace_record"]
