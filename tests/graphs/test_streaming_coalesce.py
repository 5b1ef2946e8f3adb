import json
import runpy
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tickgate import core
from tickgate.observability import config

EXAMPLE = Path(__file__).parents[2] / "graphs/streaming_coalesce.py"


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the example on a manual clock, so that no merge is owed to a late tick."""

    def run(flags):
        clock = core.ManualClock()
        monkeypatch.setattr(core, "Scheduler", partial(core.Scheduler, clock=clock))
        monkeypatch.setattr(config, "configure_observability", lambda _: None)
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--quiet", *flags.split()])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        return json.loads(capsys.readouterr().out), clock.monotonic()

    return run


@pytest.mark.parametrize(
    ("flags", "readings", "merges"),
    [
        ("", 1500, False),
        ("--rate-hz 600 --cap-agg-to-sink 8", 3000, True),
        ("--rate-hz 1000 --cap-agg-to-sink 4", 5000, True),
        ("--rate-hz 500 --tick-ms 5 --max-batch 32 --cap-sensor-to-agg 512", 2500, False),
        ("--cap-sensor-to-agg 64 --cap-agg-to-sink 8 --rate-hz 100", 500, False),
        ("--tick-ms 60000 --rate-hz 2000 --cap-sensor-to-agg 1", 10_000, False),
    ],
)
def test_it_reaches_its_rate_ends_on_time_and_loses_nothing(run, flags, readings, merges):
    totals, seconds = run(flags)
    assert (totals["emitted"], totals["delivered"], totals["merges"] > 0) == (readings, readings, merges)
    assert seconds == pytest.approx(5, abs=0.01)


def test_the_logged_items_add_up_to_the_last_line():
    flags = ["--human", "--debug", "--keep", "3", "--rate-hz", "1000", "--cap-agg-to-sink", "4", "--timeout-s", "0.3"]
    result = subprocess.run([sys.executable, EXAMPLE, *flags], capture_output=True, text=True, check=True)
    entries = [dict(pair.split("=") for pair in line.split()) for line in result.stderr.splitlines()]
    counts = [int(entry["count"]) for entry in entries if entry["event"] == "sink.item"]
    assert json.loads(result.stdout) == {"emitted": 300, "delivered": sum(counts), "merges": 300 - len(counts)}
    assert sum(counts) == 300 > len(counts)
