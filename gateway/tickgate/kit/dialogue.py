"""Drivers of serial devices that need several messages for one reading, with no other user of the port in between."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from tickgate.kit.drivers import ReadMode, SerialDevice, Values


class Dialogue(Protocol):
    """One turn on a line. A method that fails raises a DeviceError."""

    baud: int
    """The speed now. Each turn starts at the source's `baud`."""

    can_change_baud: bool
    """False where the line is at the far end of a network."""

    async def send(self, data: bytes) -> None:
        """Forgets what has come so far, and lasts until the bytes have left."""

    async def receive(self, silence_s: float | None = None) -> bytes:
        """The next bytes; or none, after a silence of `silence_s`, or of the source's `timeout` if that is shorter."""

    def change_baud(self, baud: int) -> None: ...

    async def sleep(self, seconds: float) -> None: ...


class DialogueDriver(SerialDevice, ABC):
    """Its `timeout` is the longest silence. The wait for a turn does not count, nor the time that a reply takes."""

    _read_mode: ClassVar[ReadMode] = "polled"
    _holds_dialogues = True

    rest_s: float = 0.0
    """After a few failures in a row, how long to leave the device alone, for the sake of its battery."""

    @abstractmethod
    async def read(self, line: Dialogue) -> Values: ...
