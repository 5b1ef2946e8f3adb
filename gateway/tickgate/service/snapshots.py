"""The gateway's part in a backup: it tells what is in memory, and keeps its file still while that is copied."""

import asyncio
import os
import sqlite3
from base64 import b64encode
from contextlib import closing, suppress
from typing import Any
from weakref import WeakKeyDictionary

from tickgate.delivery.snapshot import Overlay, freeze, thaw
from tickgate.service.control.client import ControlError
from tickgate.service.gateway import Gateway

LEASE_S = 30.0  # A command that has not asked again in this time was killed.

_PATIENCE_S = 20.0


class _Lease:
    def __init__(self, gateway: Gateway) -> None:
        self.token = os.urandom(8).hex()
        self.is_ended = False
        self.heard = asyncio.Event()
        self.task = asyncio.create_task(self._hold(gateway))

    async def _hold(self, gateway: Gateway) -> None:
        with suppress(TimeoutError):
            while not self.is_ended:
                await asyncio.wait_for(self.heard.wait(), LEASE_S)
                self.heard.clear()
        with suppress(OSError, sqlite3.Error):
            await gateway.disk.in_folder(lambda: thaw(gateway.disk))
        del _leases[gateway]


_leases: WeakKeyDictionary[Gateway, _Lease] = WeakKeyDictionary()


async def snapshot(gateway: Gateway, token: str = "", end: bool = False) -> dict[str, Any]:
    """With no token it begins one. With its token it renews it, or ends it."""
    if not token:
        return await _begin(gateway)
    if (lease := _leases.get(gateway)) is None or lease.token != token:
        raise ControlError("the gateway has restarted, or has given up waiting for the copy. Try again.")
    lease.is_ended = end
    lease.heard.set()
    if end:
        await asyncio.wait([lease.task])
    return {}


async def _begin(gateway: Gateway) -> dict[str, Any]:
    disk, checkpoints = gateway.disk, gateway._checkpoints
    if disk.path is None:
        raise ControlError("this run keeps no state. Start it with --state-dir.")
    try:
        async with asyncio.timeout(_PATIENCE_S), gateway._reshaping, disk.turn:
            if gateway in _leases:
                raise ControlError(f"another backup is under way. If that was killed, try again in {LEASE_S:g} s.")
            _leases[gateway] = lease = _Lease(gateway)
            overlay, is_whole = Overlay.of(gateway.topology.sinks, checkpoints), checkpoints.outage is None
            log = await disk.in_folder(lambda: freeze(disk))
    except TimeoutError:
        raise ControlError("the disk does not answer. Check the card, and try again.") from None
    except (OSError, sqlite3.Error) as error:
        raise ControlError(f"{disk.path}: {error}. Check the card.") from None
    warnings = [] if is_whole else ["The disk fails, so the nodes' state is that of the last checkpoint."]
    if any(sink.type == "history" for sink in gateway.plan.sinks):
        warnings += await _write_history(gateway)
    with closing(gateway.machine.worker("the backup")) as worker:
        runs, states = await worker.call(overlay.as_text, _PATIENCE_S)
    lease.heard.set()
    return {"token": lease.token, "log": b64encode(log).decode(), "runs": runs, "states": states, "warnings": warnings}


async def _write_history(gateway: Gateway) -> list[str]:
    """What it has taken since the overlay is in both, and history leaves out a reading that it has."""
    from tickgate.service.history import history_of
    from tickgate.uplinks.history.database import HistoryError

    try:
        if history := history_of(gateway):
            await asyncio.wait_for(history.write_now(), _PATIENCE_S)
    except (HistoryError, TimeoutError) as error:
        return [f"History's last minutes are left out: {str(error) or 'the disk does not answer.'}"]
    return []
