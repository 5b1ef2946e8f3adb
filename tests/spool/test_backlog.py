"""The backlog's invariants, against a list."""

import asyncio
import shutil
import sqlite3
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from support.records import record
from tickgate.sim.virtual_time import InlineWorker, VirtualClock
from tickgate.spool.backlog import Backlog
from tickgate.spool.committer import Committer, Snapshot
from tickgate.spool.disk import Disk
from tickgate.spool.store import Store

STEPS = st.lists(st.tuples(st.sampled_from(["add", "send", "commit", "fail", "crash"]), st.integers(1, 4)), max_size=25)


class Spool:
    async def open(self, folder):
        clock = VirtualClock()
        self.folder = folder
        self.disk = Disk(folder / "state.sqlite", InlineWorker("disk", clock), clock)
        self.backlog = Backlog("cloud", self.disk, 10**6)
        await self.disk.transact(lambda store: None)
        self.backlog.resume()

    async def commit(self):
        return await Committer(self.disk, 5).commit(lambda: Snapshot([self.backlog], {}))

    async def send(self, most):
        lane = await self.backlog.next_lane()
        sent = [each.values["n"] for each in lane.front[:most]] if lane else []
        if lane:
            self.backlog.settle(lane, len(sent))
        return sent

    async def crash(self):
        """Go on from the files as they are now."""
        copy = shutil.copytree(self.folder, self.folder.with_name(self.folder.name + "x"))
        await self.disk.close()
        await self.open(copy)


async def play(steps, folder):
    spool = Spool()
    await spool.open(folder)
    added, committed, owed, arrived = 0, 0, [], []
    for step, count in steps:
        if step == "add":
            for number in range(added, added := added + count):
                spool.backlog.add(record(number, n=number), False, 0.0)
                owed.append(number)
        elif step == "send":
            arrived += await spool.send(count)
        elif step == "commit":
            assert await spool.commit()
            committed = added
        elif step == "fail":
            with patch.object(Store, "write_states", side_effect=sqlite3.OperationalError("disk is full")):
                assert not await spool.commit()
        else:
            await spool.crash()
            owed = [number for number in owed if number < committed or number in arrived]
        assert len(spool.backlog) >= len(set(owed) - set(arrived))
    while sent := await spool.send(3):
        arrived += sent
    assert len(spool.backlog) == 0
    await spool.disk.close()
    assert list(dict.fromkeys(arrived)) == owed
    if all(step != "crash" for step, _ in steps):
        assert arrived == owed


@given(STEPS)
def test_what_was_committed_arrives_in_order_and_only_a_crash_repeats_it(steps):
    with TemporaryDirectory() as folder:
        (first := Path(folder, "x")).mkdir()
        asyncio.run(play(steps, first))
