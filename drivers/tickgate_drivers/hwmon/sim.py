"""Simulated chips, as the kernel's hwmon drivers show them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from tickgate.kit.models import World
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import air_humidity, air_temperature, reached
from tickgate_drivers._sim_sysfs import SysfsModel

_Chip = Literal["sht4x", "jc42", "ina226", "ina3221", "nct6779", "rpi_volt"]
_ALIKE = {"ina219": "ina226", **dict.fromkeys(("mcp9808", "lm75", "tmp102", "cpu_thermal"), "jc42")}
_SHUNT_UOHM = 10_000  # What the kernel assumes, unless it is told.


def _sht4x(world: World) -> dict[str, object]:
    temperature, humidity = round(air_temperature(world) * 1000), round(air_humidity(world) * 1000)
    return {"temp1_input": temperature, "humidity1_input": humidity, "update_interval": 2000}


def _jc42(world: World) -> dict[str, object]:
    sixteenths = round(air_temperature(world) * 16)
    return {"temp1_input": int(sixteenths * 62.5), "temp1_max": 0, "temp1_crit": 0, "temp1_max_alarm": 1}


def _ina226(world: World) -> dict[str, object]:
    volts, amps = world.level("bus_voltage", 12.6, 0.4, 0.003), world.level("current", 1.2, 0.5, 0.003)
    return {
        "in0_input": round(world.level("shunt_voltage", amps * _SHUNT_UOHM / 1e6) * 1000),
        "in1_input": round(volts * 1000),
        "curr1_input": round(amps * 1000),
        "curr1_crit": 0,
        "power1_input": round(world.level("power", abs(volts * amps)) * 1e6 / 6250) * 6250,
        "shunt_resistor": _SHUNT_UOHM,
        "update_interval": 35,
    }


def _ina3221(world: World) -> dict[str, object]:
    shown: dict[str, object] = {}
    for n in (1, 2, 3):
        amps = world.level(f"current_{n}", 0.25 * n, 0.1, 0.002)
        shown |= {
            f"in{n}_input": round(world.level(f"bus_voltage_{n}", 16 - 4 * n, 0.2, 0.004) * 125) * 8,
            f"in{n}_enable": 1,
            f"in{n + 3}_input": round(world.level(f"shunt_voltage_{n}", amps * _SHUNT_UOHM / 1e6) * 25_000) * 40,  # µV
            f"curr{n}_input": round(amps * 1000),
            f"shunt{n}_resistor": _SHUNT_UOHM,
        }
    return {**shown, "in7_input": sum(int(str(shown[f"in{n}_input"])) for n in (4, 5, 6))}


def _nct6779(world: World) -> dict[str, object]:
    return {
        "fan2_input": round(world.level("fan_2", 1100, 100, 5)),
        "fan2_min": 0,
        "in0_input": round(world.level("voltage_0", 0.8, 0, 0.004) * 125) * 8,
        "in0_alarm": 0,
        "in1_input": round(world.level("voltage_1", 1.02, 0, 0.004) * 125) * 8,
        "pwm2": 128,
    }


# What each shows, and the kernel's name for the device that it hangs from.
_CHIPS: dict[str, tuple[Callable[[World], dict[str, object]], str]] = {
    "sht4x": (_sht4x, "1-0044"),
    "jc42": (_jc42, "1-0018"),
    "ina226": (_ina226, "1-0040"),
    "ina3221": (_ina3221, "1-0041"),
    "nct6779": (_nct6779, "nct6775.656"),
    "rpi_volt": (lambda _: {"in0_lcrit_alarm": 0}, "raspberrypi-hwmon"),
}


@dataclass
class HwmonModel(SysfsModel):
    chip: _Chip | None = option(None, help="What it is. By default what the source's `name` says, or else an SHT4x.")
    faulty: list[str] = option([], help='Channels, such as "temp1", whose fault flag is set. They show a wild value.')
    disabled: list[str] = option([], help="Channels that are turned off. They show 0.")
    labels: dict[str, str] = option({}, help='The labels of channels, as in { temp1 = "Inlet" }.')

    def __post_init__(self) -> None:
        wanted = str(self.world.options.get("name") or "")
        part = _ALIKE.get(wanted.lower(), wanted.lower())
        self._chip = self.chip or (part if part in get_args(_Chip) else "sht4x")
        self._name = self.chip or wanted.lower() or self._chip
        self._measure, usual_parent = _CHIPS[self._chip]
        self._attach(usual_parent)
        self._number("/sys/class/hwmon/hwmon", self._name)
        self._next_s = self.world.now()
        self._shown: dict[str, object] = {}

    def files(self) -> dict[str, str]:
        if reached(self.world, self._next_s):
            self._shown = self._measure(self.world)
            self._next_s = self.world.now() + int(str(self._shown.get("update_interval", 0))) / 1000
        own = {"name": self._name, "uevent": "", **self._shown}
        for channel in self.faulty:
            own |= {f"{channel}_fault": 1, f"{channel}_input": 127_000}
        for channel in self.disabled:
            own |= {f"{channel}_enable": 0, f"{channel}_input": 0}
        own |= {f"{channel}_label": label for channel, label in self.labels.items()}
        return {f"{self.folder}/{name}": f"{text}\n" for name, text in own.items()}

    def links(self) -> dict[str, str]:
        return {self.folder: f"{self._device}/hwmon/{self._entry}", f"{self.folder}/device": self._device}
