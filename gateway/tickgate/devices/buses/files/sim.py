"""Simulated devices in the place of /sys and /proc."""

import errno
import os
from functools import lru_cache
from pathlib import PurePath

from tickgate.devices.buses.files.address import FileUser
from tickgate.devices.buses.files.link import FileSystem
from tickgate.devices.buses.sim import Device, Simulator
from tickgate.devices.machine import Machine


class SimulatedFiles(Simulator, FileSystem):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._devices: list[Device] = []

    def attach(self, device: Device, user: FileUser) -> None:
        self._devices.append(device)

    def read(self, path: str) -> str:
        for device in self._devices:
            if device.model and path in (files := device.model.files()):
                if device.block_while_hung():
                    raise _timed_out()
                if code := device.model.error(path):
                    raise OSError(code, os.strerror(code))
                return device.through_noise(str(files[path]).encode()).decode(errors="replace")
        raise _absent()

    def glob(self, pattern: str) -> list[str]:
        files = [file for device in self._devices if device.model for file in device.model.files()]
        return sorted({path for file in files for path in _matches(file, pattern)})

    def resolve(self, path: str) -> str:
        links = {at: to for device in self._devices if device.model for at, to in device.model.links().items()}
        link = max((at for at in links if f"{path}/".startswith(f"{at}/")), key=len, default="")
        return os.path.normpath(f"{links.get(link, '')}{path.removeprefix(link)}")

    def disk_space(self, path: str) -> tuple[int, int]:
        for device in self._devices:
            if device.model and (space := device.model.disk_space()):
                if device.block_while_hung():
                    raise _timed_out()
                return space[0], space[1]
        raise _absent()


@lru_cache(maxsize=4096)
def _matches(file: str, pattern: str) -> list[str]:
    """Among a file and the folders that it is in."""
    return [str(path) for path in (PurePath(file), *PurePath(file).parents) if path.match(pattern)]


def _timed_out() -> OSError:
    return OSError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT))


def _absent() -> OSError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
