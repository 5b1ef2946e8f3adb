"""Records for tests."""

from tickgate.readings import Record, new_id


def record(at_s, source="air", kinds=None, **values):
    return Record("shed", source, new_id(), round(at_s * 1e6) * 1000, values, kinds or {})
