"""The TCA9548A switches of one bus. All of this runs on the bus's thread, where nothing can come between its steps.

A channel is open only for one transfer. So a switch that resets loses nothing, and two switches never join their chips.
"""

import fcntl
from collections.abc import Callable
from contextlib import suppress

from tickgate.devices.buses.i2c.address import KernelOwned, Mux
from tickgate.kit import NoReply

Send = Callable[[int, bytes, int], bytes]
"""One transfer: the address, what to write, and how much to read. Raises NoReply, or TimeoutError on a stuck bus."""

ALL_CLOSED = b"\x00"


class Switches:
    def __init__(self, path: str) -> None:
        self.unsure: set[int] = set()  # Those that may have a channel open, as a killed process can leave one.
        self.open_channel: Mux | None = None
        self._path = path

    def transfer(self, descriptor: int, send: Send, mux: Mux | None, address: int, write: bytes, count: int) -> bytes:
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # Against `scan` or `record` in another process.
        try:
            self.unsure.discard(address)  # Since a reload, another chip may be there.
            for switch in sorted(self.unsure):
                if mux is None or switch != mux.address:
                    self._close(send, switch)
            return self._through(send, mux, address, write, count) if mux else send(address, write, count)
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)

    def _through(self, send: Send, mux: Mux, address: int, write: bytes, count: int) -> bytes:
        mask = bytes([1 << mux.channel])
        self.unsure.add(mux.address)
        self._select(send, mux, mask)
        try:
            return send(address, write, count)
        except KernelOwned:
            raise
        except NoReply:
            if not _holds(send, mux.address, mask):
                fix = "Check that it is a TCA9548A, its power, and that its RESET pin is held high"
                raise NoReply(f"{self._path}: {mux} did not stay open. {fix}.") from None
            fix = "Check the wiring, the address and `mux.channel`"
            raise NoReply(f"{self._path}: no answer from address {address:#04x} on {mux}. {fix}.") from None
        finally:
            self._close(send, mux.address)

    def _select(self, send: Send, mux: Mux, mask: bytes) -> None:
        """The mask takes effect at the STOP, so it has a transfer of its own."""
        switch = f"the switch at {mux.address:#04x}"
        try:
            send(mux.address, mask, 0)
        except KernelOwned:
            fix = (
                "Remove `mux`, and set `bus` to the one that the kernel made for the channel (i2cdetect -l lists them)"
            )
            raise KernelOwned(f"{self._path}: a kernel driver owns {switch}. {fix}.") from None
        except NoReply:
            raise NoReply(f"{self._path}: no answer from {switch}. Check its wiring and `mux.address`.") from None
        self.open_channel = mux

    def _close(self, send: Send, switch: int) -> None:
        with suppress(NoReply):  # One with no power joins nothing, and must not hold up the rest. It is tried again.
            send(switch, ALL_CLOSED, 0)
            self.unsure.discard(switch)
        if self.open_channel and self.open_channel.address == switch:
            self.open_channel = None


def _holds(send: Send, switch: int, mask: bytes) -> bool:
    try:
        return send(switch, b"", 1) == mask
    except NoReply:
        return False
