import asyncio

import pytest

from support.gateway import VirtualRun, readings_in

GRAPH = """
[source.air]
driver = "sht3x"
every = "1s"
[node.minute]
type = "window"
every = "1m"
[sink.out]
type = "mqtt"
url = "mqtt://127.0.0.1:1"
from = ["minute"]
"""


def test_windows_are_aligned_to_the_clock_and_exact():
    run = VirtualRun(GRAPH + '[sink.raw]\ntype = "stdout"').run_for(100, start_s=45)
    first, second, _ = run.uplinks["out"].records
    assert (first["start"], first["time"]) == ("2026-01-01T00:00:00.000000Z", "2026-01-01T00:01:00.000000Z")
    assert (second["source"], second["stream"]) == ("air", "minute")
    raw = [r["values"]["humidity"] for r in run.uplinks["raw"].records if second["start"] <= r["time"] < second["time"]]
    expected = {"count": 60, "sum": pytest.approx(sum(raw)), "min": min(raw), "max": max(raw), "last": raw[-1]}
    assert second["stats"]["humidity"] == expected
    assert second["values"]["humidity"] == pytest.approx(sum(raw) / 60)


def test_a_window_closes_on_time_when_its_source_has_gone_silent():
    async def script(run):
        await asyncio.sleep(9.5)
        run.machine.devices["air"].unplug()
        await asyncio.sleep(51)
        assert readings_in(run.records, "humidity") == 10

    VirtualRun(GRAPH).play(script)


def test_a_stop_keeps_the_open_window_for_the_next_start(tmp_path):
    assert VirtualRun(GRAPH, tmp_path).run_for(19.5).records == []
    (whole,) = VirtualRun(GRAPH, tmp_path).run_for(40, start_s=30).records
    assert whole["stats"]["humidity"]["count"] == 20 + 30


def test_a_saved_window_that_ended_meanwhile_goes_out_at_the_start(tmp_path):
    VirtualRun(GRAPH, tmp_path).run_for(19.5)
    (late,) = VirtualRun(GRAPH, tmp_path).run_for(5, start_s=3600).records
    assert (late["time"], late["stats"]["humidity"]["count"]) == ("2026-01-01T00:01:00.000000Z", 20)


def test_windows_of_windows_lose_no_reading():
    graph = GRAPH.replace('["minute"]', '["five"]') + '[node.five]\ntype = "window"\nevery = "5m"\nfrom = "minute"'
    run = VirtualRun(graph).run_for(899.5)
    assert [record["stats"]["humidity"]["count"] for record in run.records] == [300] * 3
