"""A simulated Raspberry Pi, as its kernel shows it in /sys and /proc."""

from dataclasses import dataclass

from tickgate.kit.models import FileModel

_MEMORY_KIB = 3_885_000
_DISK_BYTES = 31_000_000_000
_CORES = 4
_BOOT_S = 45.0


@dataclass
class SystemModel(FileModel):
    def __post_init__(self) -> None:
        self._booted_s = self.world.now() - _BOOT_S

    def files(self) -> dict[str, str]:
        level = self.world.level
        temperature = f"{round(level('cpu_temperature', 48.0, 4.0, 0.4) * 1000)}\n"
        load = max(0.0, level("load", 0.25, 0.1, 0.03))
        uptime = level("uptime", self.world.now() - self._booted_s)
        return {
            "/sys/class/thermal/thermal_zone0/type": "cpu-thermal\n",
            "/sys/class/thermal/thermal_zone0/temp": temperature,
            "/sys/class/hwmon/hwmon0/name": "cpu_thermal\n",
            "/sys/class/hwmon/hwmon0/temp1_input": temperature,
            "/sys/class/hwmon/hwmon1/name": "rpi_volt\n",
            "/sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1\n" if self.world.scripted("under_voltage") else "0\n",
            "/proc/loadavg": f"{load:.2f} {load * 0.9:.2f} {load * 0.8:.2f} 1/163 1042\n",
            "/proc/meminfo": self._meminfo(),
            "/proc/uptime": f"{uptime:.2f} {uptime * _CORES * 0.94:.2f}\n",
        }

    def disk_space(self) -> tuple[int, int]:
        free = max(0, round(self.world.level("disk_free", 24e9, 2e7)))
        return free, max(free, _DISK_BYTES)

    def _meminfo(self) -> str:
        available = max(0, round(self.world.level("memory_available", 3.4e9, -5e7, 1e6) / 1024))
        kibibytes = {
            "MemTotal:": max(available, _MEMORY_KIB),
            "MemFree:": available * 3 // 4,
            "MemAvailable:": available,
            "Buffers:": available // 50,
            "Cached:": available // 4,
        }
        return "".join(f"{label:16}{size:8} kB\n" for label, size in kibibytes.items())
