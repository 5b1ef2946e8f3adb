"""Recording and replaying what a driver reads of the kernel's files."""

from functools import partial
from typing import Any

from tickgate.devices.buses.files.link import FilePort
from tickgate.devices.buses.recording import Channel, Recordable, is_a
from tickgate.devices.buses.registry import Substitutes


class RecordableFiles(Recordable):
    requests = {
        "file": is_a(str, type(None)),
        "link": is_a(str),
        "glob": lambda got: isinstance(got, list) and all(isinstance(path, str) for path in got),
        "disk": lambda got: isinstance(got, list) and [type(size) for size in got] == [int, int],
    }

    def ports(self, channel: Channel) -> Substitutes:
        return {FilePort: partial(_FilePort, channel)}


class _FilePort(FilePort):
    def __init__(self, channel: Channel, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._channel = channel

    async def read(self, path: str) -> str | None:
        return await self._channel.request("file", path, partial(super().read, path))

    async def glob(self, pattern: str) -> list[str]:
        return await self._channel.request("glob", pattern, partial(super().glob, pattern))

    async def resolve(self, path: str) -> str:
        return await self._channel.request("link", path, partial(super().resolve, path))

    async def disk_space(self, path: str) -> tuple[int, int]:
        free, total = await self._channel.request("disk", path, partial(super().disk_space, path))
        return free, total
