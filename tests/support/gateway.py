"""Running graph files in tests: in this process on the virtual clock, or as the real command."""

import asyncio
import json
import subprocess
from contextlib import closing
from dataclasses import dataclass, field, replace

from support import fork_server
from tickgate.config.graph import parse_graph
from tickgate.kit.uplinks import Accepted, TryAgain, Uplink
from tickgate.service.gateway import Gateway
from tickgate.sim.hardware.machine import SimulatedMachine
from tickgate.sim.virtual_time import VirtualLoop


def tickgate(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with fork_server.start(map(str, arguments), **pipes, **options) as process:
        try:
            output = process.communicate()
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def readings_in(records, field_name):
    """How many readings of a field the records stand for, merged or not."""
    return sum(r.get("stats", {}).get(field_name, {"count": 1})["count"] for r in records if field_name in r["values"])


@dataclass
class FakeUplink(Uplink):
    up: bool = True
    records: list = field(default_factory=list)

    async def connect(self, context):
        return Accepted() if self.up else TryAgain("the test took it down")

    async def send(self, records):
        if not self.up:
            return TryAgain("the test took it down")
        self.records += [json.loads(record.to_json()) for record in records]
        return Accepted()


class VirtualRun:
    """`async def script(run)` drives a simulated gateway, whose uplinks are FakeUplinks; it stops when that returns."""

    def __init__(self, graph_text, state_folder=None, seed=0, prepare=lambda machine: None, disk=None):
        self.uplinks, self.disk = {}, disk
        self.plan = self._plan(graph_text)
        self._state_folder, self._seed, self._prepare = state_folder, seed, prepare

    @property
    def records(self):
        (uplink,) = self.uplinks.values()
        return uplink.records

    def node(self, name):
        return self.gateway.topology.graph.nodes[name]

    async def reload(self, graph_text):
        await self.gateway.reload(self._plan(graph_text))

    def slow_down_disk(self, seconds):
        """From here on, each transaction waits so long before it touches the file."""
        transact = self.gateway.disk.transact

        async def transact_slowly(work):
            await asyncio.sleep(seconds)
            return await transact(work)

        self.gateway.disk.transact = transact_slowly

    def play(self, script, start_s=0.0):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.get_loop().clock.now = start_s
            runner.run(self._play(script))
        return self

    def run_for(self, seconds, start_s=0.0):
        return self.play(lambda run: asyncio.sleep(seconds), start_s)

    def _plan(self, graph_text):
        plan = parse_graph(graph_text)
        sinks = [replace(sink, uplink=self.uplinks.setdefault(sink.name, FakeUplink())) for sink in plan.sinks]
        return replace(plan, sinks=sinks)

    async def _play(self, script):
        with closing(SimulatedMachine(self.plan, self._seed)) as self.machine:
            self._prepare(self.machine)
            self.gateway = Gateway(self.plan, self.machine, self._state_folder)
            if self.disk:
                self.disk.attach(self.gateway)
            async with self.gateway.running():
                await script(self)
            if self.disk:
                self.gateway.disk._close()  # A hung disk's file stays locked until the process ends.
