"""Simulated devices in the place of /sys and /proc."""

import errno
import os
from pathlib import PurePath

from tickgate.buses.files import FileSystem
from tickgate.sim.device import Device


class SimulatedFiles(FileSystem):
    def __init__(self) -> None:
        self._devices: list[Device] = []

    def attach(self, device: Device) -> None:
        self._devices.append(device)

    def read(self, path: str) -> str:
        for device in self._devices:
            if device.model and path in (files := device.model.files()):
                if device.block_while_hung():
                    raise _timed_out()
                return device.through_noise(str(files[path]).encode()).decode(errors="replace")
        raise _absent()

    def glob(self, pattern: str) -> list[str]:
        files = [PurePath(path) for device in self._devices if device.model for path in device.model.files()]
        return sorted({str(path) for file in files for path in (file, *file.parents) if path.match(pattern)})

    def disk_space(self, path: str) -> tuple[int, int]:
        for device in self._devices:
            if device.model and (space := device.model.disk_space()):
                if device.block_while_hung():
                    raise _timed_out()
                return space[0], space[1]
        raise _absent()


def _timed_out() -> OSError:
    return OSError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT))


def _absent() -> OSError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
