import asyncio

import pytest

from support.gateway import VirtualRun
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.service.control.fault_log import FaultLog
from tickgate.service.control.status import status_of

GRAPH = """
gateway = {{ timezone = "Etc/GMT-2", trust_clock = true }}
source.roof = {{ driver = "sunspec", host = "127.0.0.1", every = "20s", {keys} }}
source.air = {{ driver = "lm75", every = "20s" }}
node.sum = {{ type = "derive", from = ["roof", "air"], fields.x.expression = "roof.energy + air.temperature" }}
sink.out = {{ type = "stdout", from = ["sum"] }}
"""


def seen(keys, away_at_s, looks_s):
    """A simulation begins at 02:00 in this zone."""
    found = []

    async def script(run):
        await asyncio.sleep(away_at_s)
        run.machine.devices["roof"].unplug()
        for at_s in looks_s:
            await asyncio.sleep(at_s - asyncio.get_running_loop().time())
            status = status_of(run.gateway, FaultLog(), 0)
            found.append((status["sources"]["roof"]["state"], " ".join(status["problems"])))

    VirtualRun(GRAPH.format(keys=keys)).play(script)
    return found


def test_a_device_is_asleep_in_its_hours_and_down_after_them():
    night, morning = seen('sleeps = ["16:00", "02:04"]', 30, [230, 270])
    assert night == ("asleep", "")
    assert morning[0] == "down"
    assert "It may sleep only from 16:00 to 02:04." in morning[1]
    assert 'node "sum"' in morning[1]


def test_one_that_went_away_before_its_hours_stays_down():
    assert seen('sleeps = ["2:01", "09:00"]', 5, [100])[0][0] == "down"


def test_an_inverter_that_is_down_names_the_key():
    assert 'sleeps = ["16:00", "09:00"]' in seen("port = 502", 5, [40])[0][1]


@pytest.mark.parametrize("hours", ["[]", '["16:00"]', '["0:00", "24:00"]', '["4pm", "09:00"]'])
def test_hours_that_mean_nothing_are_refused(hours):
    with pytest.raises(InvalidGraph, match="two different local times"):
        parse_graph(GRAPH.format(keys=f"sleeps = {hours}"))
