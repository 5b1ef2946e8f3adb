"""What a serial port is made of: a tty, or a TCP connection to a bridge."""

from typing import Protocol

READ_BYTES = 4096


class WireLost(Exception):
    """The other end has gone. The text is a reason, to follow the port's name."""


class Wire(Protocol):
    """It can be opened again after each `drop`. Only `open` waits."""

    opened_at: float  # On the loop's clock.

    async def open(self) -> bool:
        """Whether bytes were already arriving. Raises Unreachable."""

    def fileno(self) -> int: ...

    @property
    def has_early_bytes(self) -> bool:
        """Whether `read` has bytes that the descriptor no longer shows."""

    def read(self) -> bytes:
        """Empty if nothing has come. Raises WireLost."""

    def write(self, data: bytes) -> None:
        """Raises WireLost."""

    def change_baud(self, baud: int) -> None:
        """Raises WireLost."""

    @property
    def has_unconfirmed(self) -> bool:
        """Whether the other end has yet to acknowledge what was written. A tty's never does."""

    def discard_unsent(self) -> None:
        """Raises WireLost if only closing it can do that."""

    def drop(self) -> None: ...

    def close(self) -> None: ...
