from dataclasses import dataclass
from functools import partial

from tickgate.kit import DeviceError, Files, option
from tickgate_drivers._platinum import COLDEST_C, HOTTEST_C, celsius_at, ratio_at
from tickgate_drivers._sysfs import Device, Reader, SysfsDriver, file_names, number
from tickgate_drivers.iio.channels import FIELDS, Channel, channels_of

_MOST_KPA = 200  # Of air. Any more is an older BME680 driver's hPa.
_PT1000_FROM_OHMS = 2000


@dataclass
class Iio(SysfsDriver):
    """Any sensor that Linux has an IIO driver for: DHT22, DHT11, BME280, ADCs, light, gas and motion sensors.

    Each channel of the device is a field, so it gives only a few of those below. One that is not listed comes too, with
    no unit named. A channel with no scale is the chip's own count, and its name ends in `_raw`.
    """

    reference_ohms: float = option(
        430.0, help="For a MAX31865: its board's Rref. From 2000, a PT1000's", min=100, max=1e4
    )

    fields = FIELDS
    checked_against = "real bytes"
    simulator = "tickgate_drivers.iio.sim:IioModel"

    _folders = "/sys/bus/iio/devices/iio:device*"
    _parent_link = ".."

    async def _channels(self, files: Files, device: Device) -> dict[str, Reader]:
        channels = channels_of(await file_names(files, device.folder))
        if device.name == "max31865" and channels:
            return {"temperature": partial(self._read_probe, files, f"{device.folder}/in_temp_raw")}
        if device.name == "bme680" and "resistance" in channels:
            channels["gas_resistance"] = channels.pop("resistance")
        return {name: partial(_read, files, device, channel) for name, channel in channels.items()}

    async def _read_probe(self, files: Files, path: str) -> float:
        """The kernel's scale is a straight line, lacks its offset, and is for one reference."""
        nominal_ohms = 1000 if self.reference_ohms >= _PT1000_FROM_OHMS else 100
        count = await number(files, path)
        ratio = count / 32768 * self.reference_ohms / nominal_ohms
        if count >= 0x7FFF or not ratio_at(COLDEST_C) <= ratio <= ratio_at(HOTTEST_C):
            raise DeviceError("a wire of the probe is cut or shorted. Check them, and `reference_ohms`")
        return celsius_at(ratio)


async def _read(files: Files, device: Device, channel: Channel) -> float:
    value = shown = await number(files, f"{device.folder}/{channel.file}")
    if channel.offset_file:
        value += await number(files, f"{device.folder}/{channel.offset_file}")
    if channel.scale_file:
        value *= await number(files, f"{device.folder}/{channel.scale_file}")
    return value * channel.factor * _correction(device.name, channel.type, shown)


def _correction(chip: str, kind: str, shown: float) -> float:
    """For the kernel's drivers that break its own table of units. Their versions do not tell, so their numbers must."""
    match chip, kind:
        case "bme680", "humidityrelative" if shown <= 100:
            return 1000
        case "bme280", "humidityrelative" if shown <= 100 and not shown.is_integer():
            return 1000
        case "bme680", "pressure" if shown > _MOST_KPA:
            return 0.1
        case "sgp30" | "sgpc3", "concentration":
            return 100
    return 1
