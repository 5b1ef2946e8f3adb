"""Devices that the kernel shows as files. Reading one can block: a 1-Wire conversion takes most of a second."""

import asyncio
import glob
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tickgate.devices.buses.advice import user_name
from tickgate.devices.buses.files.address import FileAddress
from tickgate.devices.buses.registry import Linker
from tickgate.devices.machine import Hardware, Machine
from tickgate.kit import FileDriver, NoReply, Unreachable, Values
from tickgate.kit.blocking import Hung

T = TypeVar("T")

_MAX_FILE_CHARS = 65536
_CALL_TIMEOUT_S = 30.0  # Probes on one wire convert in turn.


class FileSystem(Hardware):
    bus_name = "files"

    def read(self, path: str) -> str:
        with Path(path).open(errors="replace") as file:
            return file.read(_MAX_FILE_CHARS)

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern))  # noqa: PTH207 (Path.glob refuses an absolute pattern)

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def disk_space(self, path: str) -> tuple[int, int]:
        usage = shutil.disk_usage(path)
        return usage.free, usage.total


class FileLink:
    def __init__(self, port: "FilePort", driver: FileDriver) -> None:
        self._port, self._driver = port, driver

    async def open(self) -> None:
        """The kernel has the device open."""

    async def read(self) -> Values:
        return await self._driver.read(self._port)

    async def close(self) -> None:
        self._port.worker.close()


class FilePort:
    def __init__(self, machine: Machine, label: str) -> None:
        self.worker = machine.worker(f"files of {label}")
        self._system = machine.hardware(FileSystem)

    async def read(self, path: str) -> str | None:
        def read_if_there(path: str) -> str | None:
            try:
                return self._system.read(path)
            except FileNotFoundError:
                return None

        return await self._call(read_if_there, path)

    async def glob(self, pattern: str) -> list[str]:
        return await self._call(self._system.glob, pattern)

    async def resolve(self, path: str) -> str:
        return await self._call(self._system.resolve, path)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def disk_space(self, path: str) -> tuple[int, int]:
        return await self._call(self._system.disk_space, path)

    async def _call(self, function: Callable[[str], T], path: str) -> T:
        try:
            return await self.worker.call(lambda: function(path), _CALL_TIMEOUT_S)
        except Hung:
            raise NoReply(f"{path}: reading it hangs. Check the wiring.") from None
        except PermissionError:
            raise Unreachable(f'{path}: permission denied. Let user "{user_name()}" read it.') from None
        except OSError as error:
            raise NoReply(f"{path}: {error.strerror}. Check the path and the wiring.") from None


class FileLinker(Linker):
    def polled(self, driver: FileDriver, address: FileAddress) -> FileLink:
        return FileLink(self.buses.make(FilePort, self.buses.machine, type(driver).__name__), driver)
