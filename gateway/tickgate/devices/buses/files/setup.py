"""Finding the 1-Wire probes and other sensors that the kernel shows."""

from collections.abc import Sequence
from contextlib import closing, suppress

from tickgate.devices.buses.files.address import FileUser
from tickgate.devices.buses.files.link import FilePort, FileSystem
from tickgate.devices.buses.setup import Found, Search, Setup
from tickgate.kit import DeviceError, FileDriver

_PROBES = "/sys/bus/w1/devices/28-*"


class FileSetup(Setup):
    scan_rank = 30

    async def scan(self, users: Sequence[FileUser], search: Search) -> list[Found]:
        readers = [user for user in users if user.driver_name.lower() == "ds18b20"]
        found = []
        for path in search.machine.hardware(FileSystem).glob(_PROBES):
            probe = path.rpartition("/")[2]
            reader = next((user.name for user in readers if vars(user.driver)["id"] in (None, probe)), None)
            found.append(Found("1-wire", probe, {"id": probe}, driver="ds18b20", source=reader))
        files = FilePort(search.machine, "scan")
        with closing(files.worker):
            for name, driver_type in search.drivers("files").items():
                if driver_type._survey is not FileDriver._survey:
                    with suppress(DeviceError):
                        readers = [user for user in users if user.driver_name.lower() == name]
                        found += await _sensors(name, driver_type(), readers, files)
        return found


async def _sensors(name: str, driver: FileDriver, users: Sequence[FileUser], files: FilePort) -> list[Found]:
    readers = {
        repr(each.keys): user.name for user in users for each in await user.driver._survey(files) if each.is_ours
    }
    found = []
    for each in await driver._survey(files):
        device = Found(name, each.place, each.keys, each.product, source=readers.get(repr(each.keys)))
        if each.doubt and not device.source:
            device.candidates, device.note = [name], each.doubt
        else:
            device.driver = name
        found.append(device)
    return found
