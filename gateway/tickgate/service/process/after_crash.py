"""Setting the outputs in a note to their safe states, with no gateway.

Each port, bus or pin has a thread and an event loop of its own. A driver that blocks may be why the watchdog struck,
and it must not hold up the other outputs now.
"""

import asyncio
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from tickgate.config import catalogue
from tickgate.config.plan import OutputPlan
from tickgate.config.sections.outputs import plan_output
from tickgate.config.toml.problems import Problems, quote
from tickgate.config.toml.tables import Reader
from tickgate.devices.buses.registry import Buses
from tickgate.devices.machine import Machine
from tickgate.devices.outputs.decision import Wish
from tickgate.devices.outputs.settings import spell
from tickgate.devices.outputs.writer import Writer
from tickgate.kit import DeviceError, Setting
from tickgate.kit._texts import remembering
from tickgate.observability.logging import get_logger
from tickgate.service.process.output_note import Entry, read_note, write_note

DEADLINE_S = 10.0

_CLOSING_S = 1.0
_importing = threading.Lock()  # A bus is imported at its first use.


class _Job:
    """One output. It is its writer's listener."""

    def __init__(self, entry: Entry, plan: OutputPlan) -> None:
        self.entry, self.plan = entry, plan
        self.is_safe = False
        self.failure = f"no answer within {DEADLINE_S:g} s."
        self._confirmed = asyncio.Event()

    async def run(self, buses: Buses) -> None:
        plan = self.plan
        with _importing:
            link = buses.output_link(plan.driver, plan.address)
        safe = Wish(plan.limits.safe, "safe")
        self._writer = Writer(link, plan.driver, self, safe, is_active_low=plan.is_active_low, timeout_s=plan.timeout_s)
        self.task = asyncio.create_task(self._writer.run())
        await self._confirmed.wait()

    def on_confirmed(self, wish: Wish, is_change: bool) -> None:
        if not self.is_safe:
            how = "and read back" if self._writer.is_read_back else "though its device cannot confirm that"
            message = f"output {quote(self.plan.name)}: set to {spell(wish.setting)}, its safe state, {how}"
            get_logger().warning("output.made_safe", message, output=self.plan.name)
        self.is_safe = True
        self._confirmed.set()

    def on_found_wrong(self, found: Setting) -> None:
        """The writer sets it again."""

    def on_failed(self, error: Exception, in_a_row: int) -> None:
        self.failure = str(error) if isinstance(error, DeviceError) else f"its driver raised {error!r}."


def make_safe(note: Path) -> bool:
    """Whether all are safe. The rest stay in the note, for another try. Raises OSError if that cannot be read."""
    try:
        entries = read_note(note)
    except ValueError:
        get_logger().error("output.unsafe", f"{note} is damaged, so no output was set. Check each by hand.")
        return False
    wires: dict[object, list[_Job]] = {}
    left = []
    for entry in entries:
        try:
            plan = _plan_again(entry)
        except Exception as error:
            _report(entry, f"its table cannot be loaded again: {error}.")
            left.append(entry)
        else:
            *_, wire = plan.address.layers()
            wires.setdefault((wire.bus_name, wire.key), []).append(_Job(entry, plan))
    threads = [
        threading.Thread(target=asyncio.run, args=(_serve(jobs, Machine()),), daemon=True) for jobs in wires.values()
    ]
    deadline = time.monotonic() + DEADLINE_S + _CLOSING_S
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    left += _report_failures(job for jobs in wires.values() for job in jobs)
    with suppress(OSError):  # To set an output safe twice does no harm.
        write_note(note, left)
    return not left


async def make_safe_on(machine: Machine, outputs: Iterable[OutputPlan]) -> None:
    """The same work in the running loop, for a drill."""
    jobs = [_Job({"name": plan.name}, plan) for plan in outputs]
    await _serve(jobs, machine)
    _report_failures(jobs)


def _report_failures(jobs: Iterable[_Job]) -> list[Entry]:
    failed = [job for job in jobs if not job.is_safe]
    for job in failed:
        _report(job.entry, f"it could not be set to {spell(job.plan.limits.safe)}, its safe state: {job.failure}")
    return [job.entry for job in failed]


def _plan_again(entry: Entry) -> OutputPlan:
    folder, table = Path(entry["folder"]), entry["table"]
    reader = Reader(Problems(entry["name"], ""), folder)
    reader.takes_braces = True
    with remembering(dict(entry["files"])):
        plan = plan_output(reader, entry["name"], table, catalogue.load_output(table["driver"], folder))
    if plan is None:
        reader.problems.raise_errors()
    assert plan is not None
    return plan


async def _serve(jobs: list[_Job], machine: Machine) -> None:
    async def run(job: _Job) -> None:
        try:
            await job.run(buses)
        except Exception as error:
            job.on_failed(error, 1)

    before = asyncio.all_tasks()
    with closing(Buses(machine)) as buses:
        await asyncio.wait([asyncio.create_task(run(job)) for job in jobs], timeout=DEADLINE_S)
        for task in (others := asyncio.all_tasks() - before):
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


def _report(entry: Entry, cause: str) -> None:
    name = str(entry["name"])
    get_logger().error("output.unsafe", f"output {quote(name)}: {cause} Check it by hand.", output=name)
