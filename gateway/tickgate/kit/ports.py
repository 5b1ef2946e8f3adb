"""The narrow ports that a driver speaks to. A method that fails raises a DeviceError."""

from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from tickgate.kit.framers import Framer


class I2C(Protocol):
    """One chip. Each call is one transaction, so the bus is free for other chips during `sleep`."""

    async def write(self, data: bytes) -> None: ...

    async def read(self, count: int) -> bytes: ...

    async def read_register(self, register: int, count: int) -> bytes:
        """Write the register's number and read, joined by a repeated start."""

    def turn(self) -> AbstractAsyncContextManager[dict[Any, Any]]:
        """Keeps the chip's other users waiting for their turn. It gives a dict in which they all keep their notes."""

    async def sleep(self, seconds: float) -> None: ...


class SPI(Protocol):
    """One chip. Nothing acknowledges on SPI: with no chip there, a transfer gives all 00 or all FF."""

    async def transfer(self, data: bytes) -> bytes:
        """Select the chip, send 1 to 4096 bytes, and give as many that it sent meanwhile."""

    async def sleep(self, seconds: float) -> None: ...


class Usb(Protocol):
    """One claimed interface of a HID device."""

    async def set_report(self, value: int, data: bytes) -> None:
        """HID SET_REPORT on the control pipe. `value` is 0x0200 for an output report and 0x0300 for a feature."""

    async def get_report(self, value: int, count: int) -> bytes:
        """HID GET_REPORT on the control pipe, with `value` as for `set_report`."""

    async def product(self) -> str:
        """The name that the device gives itself."""

    async def usb_id(self) -> str:
        """Its vendor and product, as in "051d:0002"."""

    async def report_descriptor(self) -> bytes:
        """What says how its reports are laid out. Linux passes on only the first 4,096 bytes."""

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Keeps the board's other outputs waiting for their turn, as a request and its answer need."""

    async def write(self, data: bytes) -> None:
        """Send an output report: to the OUT endpoint, or on the control pipe if the interface has none."""

    async def read(self, timeout_s: float = 1.0) -> bytes | None:
        """The next report from the IN endpoint, or None if none comes in time."""

    async def sleep(self, seconds: float) -> None: ...


class Serial(Protocol):
    """A serial device that answers when asked. Sources that share its port take turns."""

    async def write(self, data: bytes) -> None:
        """Send what has no reply."""

    async def ask(self, request: bytes, framer: Framer, silence_s: float | None = None) -> bytes:
        """Send the request, and give the first frame that comes after it. Raises NoReply if no byte comes for
        `silence_s`, in which the wait for a turn does not count."""

    async def sleep(self, seconds: float) -> None: ...


class Gpio(Protocol):
    """One pin, as an output."""

    async def write(self, is_high: bool) -> None:
        """The first write claims the pin, and sets its level in the same call."""

    async def read(self) -> bool:
        """Whether the pin is high. It follows a write."""


class Files(Protocol):
    """What the kernel offers under /sys and /proc. Paths are absolute."""

    async def read(self, path: str) -> str | None:
        """The file's text, up to 64 KiB, or None if there is no such file."""

    async def glob(self, pattern: str) -> list[str]:
        """The paths that match, sorted."""

    async def resolve(self, path: str) -> str:
        """The path with its symbolic links followed."""

    async def sleep(self, seconds: float) -> None: ...

    async def disk_space(self, path: str) -> tuple[int, int]:
        """The free and total bytes of the file system that holds the path."""
