"""What `iio` and `hwmon` share: finding a device's folder whatever its number is today, and reading its channels."""

import glob
import re
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, ClassVar, NamedTuple

from tickgate.kit import (
    MAX_FIELDS,
    BadFrame,
    DeviceError,
    FileDriver,
    Files,
    NoReply,
    OptionError,
    Unreachable,
    Values,
    option,
)
from tickgate.kit.drivers import Sighting

Reader = Callable[[], Awaitable[float]]
"""Reads one value, in its field's unit. Raises DeviceError."""

_MAX_DEVICES = 256
_NUMBER = re.compile(r"[-+]?[0-9]{1,20}(\.[0-9]{1,20})?")
_ON_I2C = re.compile(r"([0-9]{1,5})-([0-9a-f]{4})")
_KERNEL_NAMES = {
    **dict.fromkeys(("dht22", "am2302"), "dht11"),
    "ads1115": "ads1015",
    "mcp9808": "jc42",
    "max31855": "maxim_thermocouple",
}
_DHT_TRIES, _DHT_REST_S = 8, 2.1  # It fails often, and answers at most every 2 s.
_DHT_ADVICE = "Check its pin and pull-up. Some kernels reject a newer DHT11's tenths; a DHT22 works"
_OVERSHOOT = 20  # Of a hygrometer, in % past either end.


class NotANumber(BadFrame):
    pass


class Device(NamedTuple):
    folder: str
    name: str
    parent: str = ""  # The kernel's name for what it is attached as, such as "1-0076", "spi0.0" or "dht11@4".
    aliases: tuple[str, ...] = ()

    @property
    def on_i2c(self) -> tuple[int, int] | tuple[None, None]:
        """Its bus and address."""
        match = _ON_I2C.fullmatch(self.parent)
        return (int(match[1]), int(match[2], 16)) if match else (None, None)

    def is_called(self, wanted: str) -> bool:
        names = [name.lower() for name in (self.name, *self.aliases)]
        names += [part for name in names for part in re.split("[@.]", name) if not part.isdecimal()]  # "dht11@4"
        return wanted in names or _KERNEL_NAMES.get(wanted) in names

    def keys(self, others: list["Device"]) -> dict[str, Any]:
        """Those that find it again after a reboot, and not one like it."""
        bus, address = self.on_i2c
        keys: dict[str, Any] = {"name": self.name} if self.name and not _ON_I2C.fullmatch(self.name) else {}
        twins = [each for each in others if each != self and (not keys or each.is_called(self.name.lower()))]
        if address is not None:
            return keys | {"address": address} | ({"bus": bus} if any(t.on_i2c[1] == address for t in twins) else {})
        if keys and not twins:
            return keys
        is_unique = self.parent and all(each.parent != self.parent for each in twins)
        return keys | {"address": self.parent} if is_unique else {"path": self.folder}


@dataclass
class SysfsDriver(FileDriver):
    name: str | None = option(None, help='The kernel\'s name or label for it, such as "bme280". `scan` lists them')
    address: int | str | None = option(None, help='Its I2C address, or a place such as "spi0.0" or "dht11@4"')
    bus: int | None = option(None, help="The number of its I2C bus, where two buses have that address", min=0)
    path: Path | None = option(None, help="Its folder, in place of those three. A number in it can change at a boot")

    open_ended = True
    default_timeout_s = 30.0  # Each channel may start a conversion, and a DHT22 needs several tries.

    _folders: ClassVar[str]
    _parent_link: ClassVar[str]

    def __post_init__(self) -> None:
        if self.path is not None and (self.name, self.address, self.bus) != (None, None, None):
            raise OptionError("path", "give either its folder, or `name`, `address` and `bus`")
        if isinstance(self.address, int) and not 0 <= self.address <= 0x3FF:
            raise OptionError("address", 'give an I2C address such as 0x76, or a place such as "spi0.0"')
        self._have_come: set[str] = set()

    @abstractmethod
    async def _channels(self, files: Files, device: Device) -> Mapping[str, Reader]:
        """By the names of their fields. No channel is read yet."""

    def _why_not_added(self, device: Device) -> str:
        return ""

    async def read(self, files: Files) -> Values:
        device = await self._find(files)
        channels = await self._channels(files, device)
        if not channels:
            raise Unreachable(f"{device.folder} has no channel to read. `tickgate scan` lists the sensors")
        if not device.is_called("dht11"):
            return await self._read_each(channels)
        for tries_left in reversed(range(_DHT_TRIES)):
            try:
                return {name: _tidy(name, await channel()) for name, channel in channels.items()}
            except NoReply as error:
                failure = str(error).partition(". ")[0]
                await files.sleep(_DHT_REST_S if tries_left else 0)
        raise NoReply(f"{failure}, {_DHT_TRIES} times in a row. {_DHT_ADVICE}")

    async def _read_each(self, channels: Mapping[str, Reader]) -> Values:
        """One channel's fault costs only its own field."""
        values: dict[str, float | None] = {}
        failures: list[DeviceError] = []
        for name, channel in list(channels.items())[:MAX_FIELDS]:
            try:
                values[name] = _tidy(name, await channel())
                if len(self._have_come) < MAX_FIELDS:
                    self._have_come.add(name)
            except DeviceError as error:
                failures.append(error)
                if name in self._have_come or not isinstance(error, NotANumber):  # Some makers' files hold text.
                    values[name] = None
        if failures and all(value is None for value in values.values()):
            raise failures[0]
        for failure in failures:
            self.report_skipped("channel", str(failure).rpartition("/")[2])
        return values

    async def _survey(self, files: Files) -> list[Sighting]:
        devices, found = await self._devices(files), []
        for device in devices:
            if await self._channels(files, device):
                is_ours = self._picks(device)
                if self.path is not None:
                    is_ours = await files.resolve(str(self.path)) == await files.resolve(device.folder)
                place = device.parent or PurePath(device.folder).name
                found.append(Sighting(place, device.name, device.keys(devices), is_ours, self._why_not_added(device)))
        return found

    async def _find(self, files: Files) -> Device:
        """At each reading, since a number passes to another chip when drivers are bound again."""
        if self.path is not None:
            folder = str(self.path.absolute())
            if not await files.glob(glob.escape(folder)):
                raise Unreachable(f"{folder}: no such folder. `tickgate scan` lists the sensors")
            return Device(folder, await text(files, f"{folder}/name"))
        devices = await self._devices(files)
        matching = [device for device in devices if self._picks(device)]
        if len(matching) == 1:
            return matching[0]
        choices = "; ".join(_spell(device.keys(devices)) for device in (matching or devices)[:8]) or "none"
        if matching:
            raise Unreachable(f"{len(matching)} of the kernel's devices match. Pick one: {choices}")
        fix = "Check the wiring and its dtoverlay line in config.txt, and reboot: the kernel looks for a chip only once"
        raise Unreachable(f"the kernel has no such device (it has: {choices}). {fix}")

    async def _devices(self, files: Files) -> list[Device]:
        devices = []
        for folder in (await files.glob(self._folders))[:_MAX_DEVICES]:
            parent = await files.resolve(link := f"{folder}/{self._parent_link}")
            name, label, part = [
                await text(files, at) for at in (f"{folder}/name", f"{folder}/label", f"{parent}/name")
            ]
            place = PurePath(parent).name
            is_attached = place not in (PurePath(link).name, "devices")
            devices.append(Device(folder, name or part, place if is_attached else "", (label, part)))
        return devices

    def _picks(self, device: Device) -> bool:
        bus, on_bus = device.on_i2c
        address = self.address.strip() if isinstance(self.address, str) else self.address
        return (
            (not self.name or device.is_called(self.name.strip().lower()))
            and address in (None, on_bus, device.parent)
            and self.bus in (None, bus)
        )


async def file_names(files: Files, folder: str) -> list[str]:
    return [PurePath(path).name for path in await files.glob(f"{glob.escape(folder)}/*")]


async def text(files: Files, path: str) -> str:
    """Empty if it cannot be read: another device's fault must not hide ours."""
    with suppress(DeviceError):
        return (await files.read(path) or "").strip()[:64]
    return ""


async def number(files: Files, path: str) -> float:
    printed = await files.read(path)
    if printed is None:
        raise NoReply(f"{path} has gone. Check the wiring")
    if not _NUMBER.fullmatch(printed := printed.strip()):
        raise NotANumber(f"{path} holds {printed[:20]!r}, which is not a number")
    return float(printed)


def _tidy(name: str, value: float) -> float:
    if name.startswith("humidity") and -_OVERSHOOT < value < 100 + _OVERSHOOT:
        value = min(max(value, 0.0), 100.0)
    return round(value, 6)


def _spell(keys: dict[str, Any]) -> str:
    spelt = {key: f'"{value}"' if isinstance(value, str) else value for key, value in keys.items()}
    if isinstance(keys.get("address"), int):
        spelt["address"] = f"{keys['address']:#04x}"
    return ", ".join(f"{key} = {value}" for key, value in spelt.items())
