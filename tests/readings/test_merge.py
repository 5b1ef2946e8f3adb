import json
import math
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.records import record
from tickgate.readings import Record, coalesce_records, replace_record

numbers = st.floats(-1e9, 1e9)
frames = st.lists(st.dictionaries(st.sampled_from("abc"), numbers, min_size=1), min_size=2, max_size=30)


def over_the_wire(merged):
    return Record.from_dict(json.loads(merged.to_json()))


def merged(values, **kinds):
    return reduce(coalesce_records, [record(at, kinds=kinds, x=value) for at, value in enumerate(values)])


@given(frames, st.randoms(use_true_random=False))
def test_count_sum_min_and_max_survive_any_grouping_and_storage(frames, random):
    records = [record(at, **values) for at, values in enumerate(frames)]
    while len(records) > 1:
        at = random.randrange(len(records) - 1)
        records[at : at + 2] = [over_the_wire(coalesce_records(*records[at : at + 2]))]
    (whole,) = records
    assert (whole.start_ns, whole.time_ns) == (0, (len(frames) - 1) * 10**9)
    assert whole.stats.keys() == {name for values in frames for name in values}
    for name, stats in whole.stats.items():
        series = [values[name] for values in frames if name in values]
        assert (stats.count, stats.min, stats.max, stats.last) == (len(series), min(series), max(series), series[-1])
        assert stats.sum == pytest.approx(math.fsum(series), abs=1e-4)
        assert stats.min <= whole.values[name] <= stats.max


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("gauge", [1.0, 2.0, 6.0], 3.0),
        ("counter", [10.0, 20.0, 21.0], 21.0),
        ("angle", [359.0, 1.0], 0.0),
        ("angle", [350.0, 340.0], 345.0),
        ("angle", [-179.0, -171.0], -175.0),
        ("state", ["open", "shut"], "shut"),
        ("state", [True, False], False),
        ("state", [3.0, 5.0], 5.0),
    ],
)
def test_the_merged_value_follows_the_kind(kind, values, expected):
    assert merged(values, x=kind).values["x"] == pytest.approx(expected)


def test_merging_changes_neither_record_and_makes_a_new_id():
    older, newer = merged([1.0, 2.0]), merged([3.0, 4.0])
    before = older.to_json(), newer.to_json()
    assert coalesce_records(older, newer).id not in (older.id, newer.id)
    assert (older.to_json(), newer.to_json()) == before


def test_a_partial_frame_replaces_only_its_own_fields():
    latest = replace_record(record(1, co2=400.0, temperature=20.0), record(2, co2=500.0))
    assert (latest.values, latest.time_ns) == ({"co2": 500.0, "temperature": 20.0}, 2 * 10**9)


def test_a_plain_record_has_only_the_five_keys():
    plain = Record("shed", "air", "a-1", 1_798_228_740_123_456_000, {"t": 21.5})
    assert json.loads(plain.to_json()) == {
        "gateway": "shed",
        "source": "air",
        "id": "a-1",
        "time": "2026-12-25T19:59:00.123456Z",
        "values": {"t": 21.5},
    }


@given(st.text(), st.text(), st.integers(0, 2**52))
def test_any_text_and_time_come_back_from_json(name, text, microseconds):
    sent = Record(text, name, text, microseconds * 1000, {name: text}, {name: "state"}, {name: text}, True, True, text)
    assert over_the_wire(sent) == sent
