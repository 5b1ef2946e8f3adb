"""The gateway as a process: signals, reloads, and an end."""

import asyncio
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from tickgate.buses.machine import Machine
from tickgate.config.graph import load_graph
from tickgate.config.plan import GraphPlan
from tickgate.config.problems import InvalidGraph
from tickgate.observability.logging import get_logger
from tickgate.service.control import ControlServer
from tickgate.service.control_client import ControlError
from tickgate.service.gateway import Gateway
from tickgate.service.telemetry import Telemetry
from tickgate.spool.disk import DiskFault
from tickgate.spool.refused import handle_refused

Setting = Callable[[GraphPlan], AbstractContextManager[tuple[GraphPlan, Machine]]]
"""Gives the plan to run, and the machine to run it on, for as long as it runs."""


class Process:
    def __init__(self, graph_file: Path, plan: GraphPlan, setting: Setting, state_folder: Path | None) -> None:
        self._graph_file, self._setting, self._state_folder = graph_file, setting, state_folder
        self.on_gateway: Callable[[Gateway], None] = lambda gateway: None  # Called with each, before it runs.
        self._next_plan: GraphPlan | None = plan
        self._gateway: Gateway
        self._stop = asyncio.Event()
        self._ending = False
        self._signalled = False

    async def run(self, duration_s: float | None) -> None:
        _allow_many_files()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._end_by_signal)
        loop.add_signal_handler(signal.SIGINT, self._end_by_signal)
        loop.add_signal_handler(signal.SIGHUP, self._reload)
        if duration_s is not None:
            loop.call_later(duration_s, self._end)
        telemetry = Telemetry()
        control = ControlServer(self._state_folder, {"rejected": self._rejected})
        while self._next_plan is not None:
            wanted, self._next_plan = self._next_plan, None
            self._stop.clear()
            with self._setting(wanted) as (plan, machine):
                telemetry.apply(plan, may_export=not machine.is_isolated)
                for warning in wanted.warnings:
                    get_logger().warning("graph.warning", warning)
                counts = {"sources": len(plan.sources), "sinks": len(plan.sinks)}
                get_logger().info("gateway.started", gateway=plan.gateway.name, **counts)
                gateway = self._gateway = Gateway(plan, machine, self._state_folder)
                self.on_gateway(gateway)
                await control.start()
                telemetry.watch(gateway.scheduler)
                await gateway.run(self._stop)
        control.close()
        await telemetry.finish()
        get_logger().info("gateway.stopped")
        _discard_unwritable_logs()
        if self._signalled:
            _ignore_signals(loop)

    async def _rejected(self, action: str, sink: str | None, most: int) -> object:
        try:
            return await self._gateway.use_store(lambda store: handle_refused(store, action, sink, most))
        except DiskFault:
            raise ControlError(f"the disk: {self._gateway.disk.health.reason}") from None

    def _end_by_signal(self) -> None:
        self._end()
        self._signalled = True

    def _end(self) -> None:
        self._ending, self._next_plan = True, None
        self._stop.set()

    def _reload(self) -> None:
        if self._ending:
            return
        try:
            self._next_plan = load_graph(self._graph_file)
        except InvalidGraph as errors:
            get_logger().error("gateway.reload_refused", "the old graph goes on", errors=str(errors).splitlines())
        else:
            self._stop.set()


def _allow_many_files() -> None:
    """pyserial holds five descriptors for each port."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _ignore_signals(loop: asyncio.AbstractEventLoop) -> None:
    """Closing the loop restores the defaults, under which a second Ctrl-C would turn a clean exit into a death."""
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    for number in numbers:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _discard_unwritable_logs() -> None:
    """Python exits with 120 if its last flush fails, as it does after `2>&1 | head`."""
    try:
        sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
