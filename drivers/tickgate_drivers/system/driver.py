import re
from contextlib import suppress
from dataclasses import dataclass

from tickgate.kit import DeviceError, FileDriver, Files, OptionError, Value, Values, counter, gauge, option, state

# Each field's file, the pattern of its number, and the scale of that.
_NUMBERS = {
    "cpu_temperature": ("/sys/class/thermal/thermal_zone0/temp", r"\A(-?\d{1,9})$", 0.001),
    "load": ("/proc/loadavg", r"\A(\d{1,9}\.\d+) ", 1),
    "memory_available": ("/proc/meminfo", r"^MemAvailable: *(\d{1,15}) kB", 1024),
    "uptime": ("/proc/uptime", r"\A(\d{1,15}\.\d+) ", 1),
}


@dataclass
class System(FileDriver):
    """The gateway's own machine: CPU temperature, under-voltage, load, free memory and disk, and uptime.

    What a machine lacks is absent: only a Raspberry Pi has `under_voltage`. Load, memory, disk and uptime are also
    checked on a real Linux kernel that is not a Pi's; the temperature and under-voltage are not.
    """

    disk: str = option("/", help="a path on the file system whose free space is read")

    fields = {
        "cpu_temperature": gauge("°C", -60, 150),
        "under_voltage": state(),
        "load": gauge("", 0),
        "memory_available": gauge("B", 0),
        "disk_free": gauge("B", 0),
        "uptime": counter("s"),
    }
    default_timeout_s = 5.0
    simulator = "tickgate_drivers.system.sim:SystemModel"

    def __post_init__(self) -> None:
        if not self.disk.startswith("/") or "\0" in self.disk:
            raise OptionError("disk", 'not an absolute path. Write one such as "/" or "/mnt/data"')

    async def read(self, files: Files) -> Values:
        values: dict[str, Value | None] = {"disk_free": None}
        with suppress(DeviceError):
            values["disk_free"], _ = await files.disk_space(self.disk)
        for name, (path, pattern, scale) in _NUMBERS.items():
            if (text := await _text(files, path)) is not None:
                match = re.search(pattern, text, re.MULTILINE)
                values[name] = round(float(match[1]) * scale, 3) if match else None
        for path in await files.glob("/sys/class/hwmon/*/name"):  # Their numbers change from boot to boot.
            if await _text(files, path) == "rpi_volt":
                alarm = await _text(files, path.removesuffix("name") + "in0_lcrit_alarm")
                values["under_voltage"] = {"0": False, "1": True}.get(alarm or "")
        if all(value is None for value in values.values()):
            raise DeviceError("nothing in /proc or /sys can be read. Check that they are mounted")
        return values


async def _text(files: Files, path: str) -> str | None:
    """Empty if the file is there and cannot be read, which must not cost the other fields."""
    try:
        text = await files.read(path)
    except DeviceError:
        return ""
    return text and text.strip()
