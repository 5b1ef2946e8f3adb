"""What a gateway takes from the machine under it. A simulation swaps this object, and nothing above it."""

from typing import TYPE_CHECKING, Any

from tickgate.core import Clock
from tickgate.kit.blocking import Worker

if TYPE_CHECKING:
    from tickgate.buses.files import FileSystem
    from tickgate.buses.serial_identity import Adapter


class Machine:
    def __init__(self) -> None:
        self.clock = Clock()
        self.marks_records_simulated = False
        self.is_isolated = False  # Whether the run must reach no server.

    def worker(self, name: str) -> Worker:
        return Worker(name)

    def serial_adapters(self) -> "list[Adapter]":
        from tickgate.buses.serial_identity import list_adapters

        return list_adapters()

    def file_system(self) -> "FileSystem":
        from tickgate.buses.files import FileSystem

        return FileSystem()

    def serial_path(self, port: str) -> str:
        return port

    def i2c_path(self, path: str) -> str:
        return path

    def usb_backend(self) -> Any:
        """None lets pyusb find libusb."""
        return None
