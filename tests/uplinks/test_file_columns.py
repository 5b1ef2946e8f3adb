import csv
import errno
from dataclasses import replace

import pytest

from support.mosquitto import Link
from support.records import record
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit.uplinks import Accepted, SourceView, TryAgain
from tickgate.readings import Field, coalesce_records
from tickgate.uplinks.file.disk import ActiveFile
from tickgate.uplinks.file.uplink import File

FIELDS = {
    ("a", None): {"t": Field(unit="°C", label="Inside", decimals=1), "note": Field("state")},
    ("b", None): {"t": Field(unit="°C")},
    ("a", "minute"): {"t": Field(unit="°C", label="Inside", decimals=1)},
}


def opened(path, columns=("a.t", "b.t"), fields=FIELDS, **options):
    link = Link(str(path), uplink_type=File, columns=columns and list(columns), **options)
    sources = {"b": SourceView(driver="ds18b20", is_up=lambda: True, every_s=10)}
    link.context = replace(link.context, fields=fields, timezone="Asia/Kolkata", sources=sources)
    assert link.connect() == Accepted()
    return link


def write(path, *batches, **options):
    with opened(path, **options) as link:
        assert [link.send(batch) for batch in batches] == [Accepted()] * len(batches)


def reading(source, time_s, value):
    return record(time_s, source=source, t=value)


def cells(path):
    return [line.split(",", 1)[1] for line in path.read_text().splitlines()[1:]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "air.csv"


def test_a_table_has_local_time_labels_units_and_decimals(path):
    minute = replace(coalesce_records(reading("a", 1, 20.0), reading("a", 60, 23.04)), stream="minute")
    batch = [reading("a", 59.998, -0.04), reading("b", 60.003, 20.970000000000002), minute]
    write(path, batch, columns=["b.t", "a.t", "a.t.max", "minute.t.count", "record.time"], separator=";")
    assert path.read_bytes().decode() == (
        "\ufeffLocal time;b.t (°C);Inside (°C);Inside max (°C);Inside count;Time (UTC)\r\n"
        "1970-01-01 05:31:00;20,97;0,0;23,0;2;1970-01-01T00:01:00.000000Z\r\n"
    )


def test_columns_that_share_a_label_keep_it_and_are_told_apart(path):
    write(path, [reading("a", 1, 20.0)], columns=["a.t", "minute.t"])
    assert path.read_text().splitlines()[0] == "\ufeffLocal time,Inside: a.t (°C),Inside: minute.t (°C)"


@pytest.mark.parametrize("size", [1, 3, 500])
def test_each_time_is_one_row_however_batches_and_restarts_cut_it(path, size):
    records = [reading(source, 10 * n + late_s, n) for n in range(36) for source, late_s in (("a", 0.9), ("b", 1.7))]
    for first in range(0, len(records), size):
        write(path, records[max(0, first - 2) : first + size])  # A crash brings some again.
    assert cells(path) == [f"{n}.0,{n}" for n in range(36)]


def test_a_fast_source_loses_no_reading_though_its_values_are_equal(path):
    write(path, [reading("a", n / 100, 1) for n in range(100)], [reading("b", 0.301, 7)])
    assert cells(path) == ["1.0,"] * 30 + ["1.0,7"] + ["1.0,"] * 69


def test_rows_are_whole_after_the_clock_steps_back(path):
    write(path, [reading("a", 9000 + 10 * n, 1) for n in range(40)])
    write(path, *([reading(source, 10 * n, 2)] for n in range(3) for source in "ab"))
    assert cells(path) == ["1.0,"] * 40 + ["2.0,2"] * 3


@pytest.mark.parametrize("left", ["old", "cut", "zeroed"])
def test_a_power_cut_while_a_row_is_rewritten_loses_and_doubles_nothing(path, left):
    write(path, [reading("a", 0, 1), reading("a", 10, 2)])
    old, late = path.read_bytes(), [reading("b", 0, 3), reading("b", 10, 4)]
    write(path, late)
    header = old[: old.index(b"\n") + 1]
    path.write_bytes({"old": old, "cut": header + b"1970-", "zeroed": header + b"\0" * 30 + b"4\r\n"}[left])
    write(path, late)
    assert cells(path) == ["1.0,3", "2.0,4"]


def test_a_full_disk_keeps_the_old_row_and_the_retry_completes_it(path, monkeypatch):
    append, late = ActiveFile.append, [reading("b", 0, 3)]

    def refuse(file, data):
        if b",3" in data:
            raise OSError(errno.ENOSPC, "No space left on device")
        append(file, data)

    with opened(path) as link:
        link.send([reading("a", 0, 1)])
        with monkeypatch.context() as patch:
            patch.setattr(ActiveFile, "append", refuse)
            assert isinstance(link.send(late), TryAgain)
        assert cells(path) == ["1.0,"]
        assert link.send(late) == Accepted()
    assert cells(path) == ["1.0,3"]


def test_what_a_person_does_to_the_file_is_not_undone(path):
    write(path, [reading("a", 0, 1)])
    path.write_bytes(path.read_bytes() + b"note,watered\r\n")
    write(path, [reading("a", 10, 2)])
    assert cells(path) == ["1.0,", "watered", "2.0,"]
    path.unlink()
    write(path, [reading("a", 20, 3)])
    assert cells(path) == ["3.0,"]


def test_each_local_day_has_a_file_and_a_new_unit_begins_one(path):
    midnight_s = 86400 - 5.5 * 3600
    write(path, [reading("a", midnight_s - 10, 1)])
    write(path, [reading("a", midnight_s, 2), reading("b", midnight_s, 3)])
    write(path, [reading("a", midnight_s + 10, 4)], fields=FIELDS | {("a", None): {"t": Field(unit="°F")}})
    assert {file.name: cells(file) for file in path.parent.glob("air*")} == {
        "air.1970-01-01.0001.csv": ["1.0,"],
        "air.1970-01-02.0002.csv": ["2.0,3"],
        "air.csv": ["4,"],
    }


def test_a_devices_text_is_no_formula(path):
    write(path, [record(0, source="a", note='=HYPERLINK("x")\n')], columns=["note"])
    assert next(csv.reader(path.read_text().splitlines()[1:]))[1] == '\'=HYPERLINK("x") '


GRAPH = """
[source.inside]
driver = "bme280"
[source.outside]
driver = "sht3x"
[source.rig]
driver = "lines"
port = "/dev/ttyACM0"
[source.radio]
driver = "lines"
port = "/dev/ttyACM1"
split_by = "id"
fields.rain = { unit = "mm" }
[node.minute]
type = "window"
from = ["inside", "outside"]
every = "1m"
[sink.log]
type = "file"
path = "a.csv"
from = ["minute", "inside", "rig", "radio"]
columns = ["%s"]
"""


@pytest.mark.parametrize(
    "column",
    ["inside.pressure", "minute.pressure", "minute.inside.humidity.max", "outside.humidity", "rig.any", "radio-7.rain"],
)
def test_check_accepts_a_column_that_has_one_meaning(column):
    assert parse_graph(GRAPH % column).sinks[0].uplink.columns == [column]


@pytest.mark.parametrize(
    ("column", "says"),
    [
        ("inside.presure", 'did you mean "inside.pressure"'),
        ("outside.pressure", "unknown column"),
        ("attic.humidity", "unknown column"),
        ("inside.humidity.mode", "unknown column"),
        ("minute.humidity", '"minute.inside.humidity" or "minute.outside.humidity"'),
        ("pressure", "more than one column"),
        ("radio.rain", "the readings of others"),
    ],
)
def test_check_refuses_a_column_that_cannot_arrive_or_is_ambiguous(column, says):
    with pytest.raises(InvalidGraph, match=says):
        parse_graph(GRAPH % column)


def test_a_result_belongs_to_the_source_that_declares_its_inputs(path):
    graph = """
source.air.driver = "bme280"
source.light.driver = "bh1750"
source.board = { driver = "lines", port = "/dev/ttyACM0" }
node.dry = { type = "derive", fields = { dry.expression = "100 - humidity", half = { expression = "dry / 2" } } }
node.today = { type = "total", from = ["dry"], fields.low.min = "half" }
sink.log = { type = "file", path = "a.csv", from = ["dry", "today"], columns = ["dry.half", "low", "board.half"] }
"""
    plan = parse_graph(graph)
    made = [("air", "dry", {"half": 1.0}), ("air", "today", {"low": 2.0}), ("board", "dry", {"half": 3.0})]
    batch = [replace(record(1, source=source, **values), stream=stream) for source, stream, values in made]
    write(path, batch, columns=plan.sinks[0].uplink.columns, fields=plan.streams["log"])
    assert cells(path) == ["1,2,3"]
    with pytest.raises(InvalidGraph, match="more than one column"):
        parse_graph(graph.replace("bh1750", "sht3x"))


def test_a_gps_gets_no_columns_for_a_boats_instruments(path):
    plan = parse_graph('source.gps = { driver = "nmea", port = "x" }\nsink.log = { type = "file", path = "a.csv" }')
    write(path, [record(1, source="gps", latitude=50.0)], columns=None, fields=plan.streams["log"])
    assert "hdop" in path.read_text()
    assert "wind" not in path.read_text()
