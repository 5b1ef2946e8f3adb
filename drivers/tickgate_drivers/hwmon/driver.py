from dataclasses import dataclass
from functools import partial

from tickgate.kit import DeviceError, Files, option
from tickgate_drivers._sysfs import Device, Reader, SysfsDriver, file_names, number, text
from tickgate_drivers.hwmon.channels import FIELDS, Channel, channels_of


@dataclass
class Hwmon(SysfsDriver):
    """Any sensor that Linux has a hwmon driver for: thermometers, hygrometers, power monitors, fans and the CPU.

    Each channel of the device is a field, with the kernel's number, so it gives only a few of those below. One with a
    higher number comes too, with no unit named.
    """

    shunt_ohms: float | None = option(
        None,
        help="For an INA chip: the board's shunt, often 0.1. Unless told, the kernel takes 0.01",
        min=1e-6,
        max=1e3,
    )

    fields = FIELDS
    checked_against = "a document's example"
    simulator = "tickgate_drivers.hwmon.sim:HwmonModel"

    _folders = "/sys/class/hwmon/hwmon*"
    _parent_link = "device"

    async def _channels(self, files: Files, device: Device) -> dict[str, Reader]:
        for folder in (device.folder, f"{device.folder}/device"):  # Old drivers keep their files in the second.
            if channels := channels_of(device.name, await file_names(files, folder)):
                break
        return {
            name: partial(self._read, files, folder, channel)
            for name, channel in channels.items()
            if not channel.enable or await text(files, f"{folder}/{channel.enable}") != "0"
        }

    async def _read(self, files: Files, folder: str, channel: Channel) -> float:
        value = await number(files, f"{folder}/{channel.file}") * channel.factor
        if channel.fault and await number(files, f"{folder}/{channel.fault}"):
            raise DeviceError(f"{folder}/{channel.fault} says that the sensor is faulty. Check its wires")
        if channel.shunt and self.shunt_ohms:
            value *= await number(files, f"{folder}/{channel.shunt}") * 1e-6 / self.shunt_ohms
        return value

    def _why_not_added(self, device: Device) -> str:
        is_wired = device.on_i2c[1] is not None or device.parent.startswith("spi")
        return "" if is_wired else "it is not on I2C or SPI, so it may be the computer's own"
