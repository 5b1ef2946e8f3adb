"""What the simulated IIO and hwmon devices share: where the kernel puts them."""

import zlib
from dataclasses import dataclass

from tickgate.kit.models import FileModel
from tickgate.kit.options import option


@dataclass
class SysfsModel(FileModel):
    parent: str | None = option(None, help='The device that it hangs from, such as "1-0076" or "dht11@4".')

    def _attach(self, usual_parent: str) -> None:
        """At the source's address, if it gives one."""
        address, bus = self.world.options.get("address"), self.world.options.get("bus")
        if isinstance(address, int):
            address = f"{1 if bus is None else bus}-{address:04x}"
        elif bus is not None and usual_parent.startswith("1-"):
            usual_parent = f"{bus}{usual_parent[1:]}"
        self._parent = self.parent or address or usual_parent
        above = "/soc/fe804000.i2c/i2c-1" if self._parent[0].isdigit() else ""
        self._device = f"/sys/devices/platform{above}/{self._parent}"

    def _number(self, stem: str, name: str) -> None:
        """The number differs after each power-up. Two sources of one chip see one folder."""
        number = (zlib.crc32(f"{name} {self._parent}".encode()) + int(self.world.now() / 10)) % 10_000
        self._entry = f"{stem.rpartition('/')[2]}{number}"
        path = self.world.options.get("path")
        self.folder = str(path.absolute()) if path else f"{stem}{number}"
