import asyncio
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tickgate.kit.blocking import Hung, Worker


def with_worker(script):
    with closing(Worker("the bus")) as worker:
        return asyncio.run(script(worker))


def test_calls_run_in_order_on_one_other_thread():
    seen = []

    async def script(worker):
        await asyncio.gather(*(worker.call(lambda n=n: seen.append((n, threading.get_ident())), 60) for n in range(9)))

    with_worker(script)
    assert seen == [(n, seen[0][1]) for n in range(9)]
    assert seen[0][1] != threading.get_ident()


def test_an_error_reaches_the_caller_and_the_worker_goes_on():
    async def script(worker):
        with pytest.raises(ZeroDivisionError):
            await worker.call(lambda: 1 / 0, 60)
        return await worker.call(lambda: 7, 60)

    assert with_worker(script) == 7


def test_calls_behind_a_hung_one_fail_unrun_until_it_returns():
    release, ran = threading.Event(), []

    async def script(worker):
        with pytest.raises(Hung):
            await worker.call(release.wait, 0.01)
        with pytest.raises(Hung, match="the bus"):
            await worker.call(lambda: ran.append("queued"), 3600)
        release.set()
        while True:
            try:
                return await worker.call(lambda: "fresh", 60)
            except Hung:
                await asyncio.sleep(0.005)

    assert with_worker(script) == "fresh"
    assert ran == []


def test_a_cancelled_callers_result_is_not_given_to_the_next():
    release = threading.Event()

    async def script(worker):
        first = asyncio.create_task(worker.call(release.wait, 60))
        await asyncio.sleep(0)
        first.cancel()
        asyncio.get_running_loop().call_later(0.01, release.set)
        return await worker.call(lambda: (release.is_set(), "second"), 60)

    assert with_worker(script) == (True, "second")


def test_a_thread_that_cannot_start_is_tried_again(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    async def script(worker):
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            with pytest.raises(RuntimeError):
                await worker.call(int, 0.01)
        return await worker.call(lambda: 7, 60)

    assert with_worker(script) == 7


def test_a_hung_call_does_not_keep_the_process_alive():
    program = "import asyncio, threading; from tickgate.kit.blocking import Worker\n"
    program += "asyncio.run(Worker('bus').call(threading.Event().wait, 0.01))"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=False)
    assert "bus is not responding" in result.stderr
