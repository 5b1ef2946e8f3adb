"""The problems of the process itself, beside those of its graph. Imported when they are first asked for."""

import time
from collections.abc import Iterator
from typing import Any

from tickgate.kit.quantities import format_size
from tickgate.observability.health import Problem
from tickgate.observability.log_stream import LogStream, guarded_stderr
from tickgate.service.gateway import Gateway
from tickgate.service.process.graph_keeper import GraphKeeper
from tickgate.service.process.mounts import RAM_FIX
from tickgate.service.process.watchdog import Watchdog

_CLOCK_PATIENCE_S = 900.0  # After a power cut, a router or modem may take minutes to come back.
_LOG_STUCK_S = 5.0
_OF_LATE_S = 300.0


def graph_problems(keeper: GraphKeeper, refused_at: float, loaded_at: float) -> Iterator[Problem]:
    if keeper.errors:
        more = f" (and {len(keeper.errors) - 1} more; see `tickgate check`)" if keeper.errors[1:] else ""
        what = "a reload was refused, so the old graph goes on"
        if keeper.runs_the_copy:
            what = "its file is invalid or unreadable, so the last good graph runs (--last-good)"
        fix = "Mend the file, and run: tickgate reload"
        if keeper.is_unproven:
            what = "its files have a change that was not proven, so the graph from before runs"
            fix = "Run `tickgate apply` again, or `tickgate reload` to take the files as they are"
        yield Problem("graph", "", f"{what}: {keeper.errors[0].rstrip('.')}{more}. {fix}", refused_at)
    if keeper.save_error and keeper.may_fall_back:
        cause = f"its copy for --last-good cannot be saved as {keeper.copy}: {keeper.save_error}"
        yield Problem("graph", "", f"{cause}. Check that the disk has room, and is not read-only.", loaded_at)


def machine_problems(gateway: Gateway, ram: str | None, started_at: float, now: float) -> Iterator[Problem]:
    if ram and not gateway.plan.gateway.allow_state_in_ram:
        yield Problem("state folder", "", f"{ram}. {RAM_FIX}.", started_at)
    # With no time service there is nothing to wait for, and the clock counts as synced.
    if not gateway.clock_watch.times.is_synced and now - started_at >= _CLOCK_PATIENCE_S:
        cause = "it has not synced since the start, so the times of readings may be wrong"
        fix = "Check the network and `timedatectl`; if it is right without them, set `trust_clock` under [gateway]"
        yield Problem("clock", "", f"{cause}. {fix}.", started_at)


def control_problems(failure: str, started_at: float) -> Iterator[Problem]:
    if failure:
        fix = "The state folder must be on a Linux file system that has room, and that this user can write to"
        yield Problem(
            "control socket", "", f"{failure}. `status` and `reload` will not work until it is. {fix}.", started_at
        )


def memory_problems(watchdog: Watchdog) -> Iterator[Problem]:
    used, budget = watchdog.measure()
    if (since := watchdog.nearly_spent_since) is not None:
        cause = f"the gateway takes {format_size(used)} of its budget of {format_size(budget)}"
        fix = "Raise `memory` under [gateway], or look for a Python node that grows"
        yield Problem("memory", "", f"{cause}, and under systemd it restarts past that. {fix}.", since)


def log_problems(stream: LogStream | None, now: float) -> Iterator[Problem]:
    if stream is None:
        return
    real_now, writing_since = time.monotonic(), stream.writing_since
    fix = "Check the program, terminal or disk that stderr leads to"
    lost = f"{stream.dropped:,} line(s) have been dropped" if stream.dropped else "lines will be dropped"
    if writing_since is not None and real_now - writing_since >= _LOG_STUCK_S:
        yield Problem("log", "", f"nothing reads stderr; {lost}. {fix}.", now - (real_now - writing_since))
    elif stream.dropped_at is not None and (stream.error or real_now - stream.dropped_at < _OF_LATE_S):
        cause = f"stderr cannot be written ({stream.error})" if stream.error else "stderr was not read in time"
        yield Problem("log", "", f"{cause}; {lost}. {fix}.", now - (real_now - stream.dropping_since))


def log_status() -> dict[str, Any]:
    stream = guarded_stderr()
    return {"dropped": stream.dropped if stream else 0}
