"""A device, or a gateway behind a hub, that keeps inventing field names."""

import asyncio
import json

import pytest

from support.devices import RIG, say, take_over
from support.gateway import VirtualRun
from support.records import record
from tickgate.delivery.spool.downsample import collapse
from tickgate.devices.buses.network.hardware import Feeds
from tickgate.net.mqtt.subscription import Delivery
from tickgate.readings import replace_record
from tickgate.service.control.fault_log import FaultLog
from tickgate.service.control.status import status_of

HUB = '[source.fleet]\ndriver = "mqtt"\nurl = "mqtt://127.0.0.1:1"\nsilent_after = false\n'


class Feed:
    async def open(self, on_message, on_lost, former_filters):
        self.on_message = on_message

    def acknowledge(self, packet_ids): ...

    def listen(self, wanted): ...

    async def close(self): ...


def invented(number):
    return record(number, **{f"f{number}_{n}": 1.0 for n in range(100)}, temp=20.0)


def count(records):
    return sum(r.get("stats", {}).get(name, {"count": 1})["count"] for r in records for name in r["values"])


@pytest.mark.parametrize(
    ("node", "loses"),
    [('"window"\nevery = "1m"', True), ('"throttle"\nevery = "1m"', True), ('"window"\ncount = 1000', False)],
)
def test_a_hub_caps_the_names_in_a_merge_and_accounts_for_the_rest(node, loses):
    feed, seen = Feed(), {}

    async def script(run):
        await asyncio.sleep(1)
        for number in range(20):
            shape = json.loads(invented(number).to_json()) | {"id": f"a-{number}"}
            feed.on_message(Delivery("tickgate/shed/air", json.dumps(shape).encode(), False, number + 1))
        await asyncio.sleep(5)
        seen.update(status_of(run.gateway, FaultLog(), 1.0))
        await asyncio.sleep(300)
        assert run.gateway.problems() == []

    def prepare(machine):
        machine.hardware(Feeds).feed = lambda *_: feed

    records = VirtualRun(f"{HUB}[node.n]\ntype = {node}", prepare=prepare).play(script).records
    assert max(len(r["values"]) for r in records) <= 512
    assert count(records) + seen["readings_left_out"] == 20 * 101
    assert bool(seen["readings_left_out"]) == loses
    assert ['"f19_99" from source "air" of gateway "shed"' in text for text in seen["problems"]] == [True] * loses


def test_a_local_source_past_its_cap_is_a_problem_for_five_minutes():
    async def script(run):
        await take_over(run)
        await say(run, "".join(f"f{n}=1\n" for n in range(300)).encode())
        await asyncio.sleep(2)
        (problem,) = run.gateway.problems()
        assert '44 reading(s) of others have been left out, the last being "f299"' in problem.text
        assert run.node("rig").counts.omitted_fields == 44
        await asyncio.sleep(300)
        assert run.gateway.problems() == []

    VirtualRun(RIG + "timeout = false").play(script)


def test_a_full_spool_loses_no_name():
    merged = collapse([invented(number) for number in range(20)])
    assert [len(r.values) for r in merged] == [501] * 4
    assert count([json.loads(r.to_json()) for r in merged]) == 20 * 101


def test_the_latest_policy_forgets_the_oldest_names():
    held = invented(0)
    for number in range(1, 20):
        held = replace_record(held, invented(number))
    assert len(held.values) == 512
    assert held.values.keys() >= invented(19).values.keys() | invented(15).values.keys()
