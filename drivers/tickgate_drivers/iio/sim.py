"""Simulated chips, as the kernel's IIO drivers show them. Each keeps its driver's departures from the kernel's ABI."""

import errno
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from tickgate.kit.models import World
from tickgate.kit.options import Duration, option
from tickgate_drivers._sim_parts import air_humidity, air_temperature, counts, reached, signed_counts
from tickgate_drivers._sim_sysfs import SysfsModel

_Chip = Literal[
    "ads1015",
    "bh1750",
    "mpu6050",
    "bme280",
    "bme680",
    "dht11",
    "hdc100x",
    "max31865",
    "mlx90614",
    "scd41",
    "sgp30",
    "sps30",
    "xadc",
]
_SOLD_AS = {"dht22": "dht11", "am2302": "dht11", "ads1115": "ads1015"}
_MEASURES_IN_S, _DHT_KEEPS_S = 0.01, 2.0


def _pascals(world: World) -> float:
    return world.level("pressure", 101_325, 120, 2)


def _ads1015(world: World) -> dict[str, object]:
    """It is an ADS1115, at its widest range."""
    volts = [world.level(f"voltage_{pin}", 1.6 - 0.4 * pin, 0.1, 0.0002) for pin in range(4)]
    inputs = {f"in_voltage{pin}": level for pin, level in enumerate(volts)}
    for plus, minus in (0, 1), (0, 3), (1, 3), (2, 3):
        inputs[f"in_voltage{plus}-voltage{minus}"] = world.level(f"voltage_{plus}_{minus}", volts[plus] - volts[minus])
    raw = {f"{stem}_raw": signed_counts(level / 0.0001875, 16) for stem, level in inputs.items()}
    return {**raw, **{f"{stem}_scale": "0.187500000" for stem in inputs}}


def _bh1750(world: World) -> dict[str, object]:
    count = counts(world.level("illuminance", 400, 300, 2) * 1.2, 16)
    return {"in_illuminance_raw": count, "in_illuminance_scale": "0.833333", "integration_time": "0.120060"}


def _mpu6050(world: World) -> dict[str, object]:
    shown: dict[str, object] = {"in_accel_scale": "0.000598", "in_anglvel_scale": "0.001064724"}
    for axis in "xyz":
        shown[f"in_accel_{axis}_raw"] = signed_counts(world.level(f"accel_{axis}", axis == "z", 0, 0.003) * 16384, 16)
        shown[f"in_anglvel_{axis}_raw"] = signed_counts(world.level(f"gyro_{axis}", 0, 0, 0.1) * 16.392, 16)
    return shown


def _bme280(world: World) -> dict[str, object]:
    return {
        "in_temp_input": round(air_temperature(world) * 100) * 10,
        "in_temp_oversampling_ratio": 2,
        "in_pressure_input": f"{_pascals(world) / 1000:.9f}",
        "in_humidityrelative_input": round(air_humidity(world) * 1000),
    }


def _bme680(world: World) -> dict[str, object]:
    return {
        "in_temp_input": round(air_temperature(world) * 100) * 10,
        "in_pressure_input": f"{round(_pascals(world)) / 1000:.9f}",
        "in_humidityrelative_input": f"{round(air_humidity(world), 3):.9f}",  # Plain percent.
        "in_resistance_input": round(world.level("gas_resistance", 40_000, 5000, 100)),
        "oversampling_ratio_available": "1 2 4 8 16",
    }


def _dht11(world: World) -> dict[str, object]:
    return {
        "in_temp_input": round(air_temperature(world) * 10) * 100,
        "in_humidityrelative_input": round(air_humidity(world) * 10) * 100,
    }


def _hdc100x(world: World) -> dict[str, object]:
    return {
        "in_temp_raw": counts((air_temperature(world) + 40) / 165 * 65536, 16),
        "in_temp_scale": "2.517700195",
        "in_temp_offset": "-15887.515151",
        "in_humidityrelative_raw": counts(air_humidity(world) / 100 * 65536, 16),
        "in_humidityrelative_scale": "1.525878906",
        "out_current_heater_raw": 0,
        "out_current_heater_raw_available": "0 1",
    }


def _max31865(world: World) -> dict[str, object]:
    """A PT100 on a board with a reference of 430 Ω. The kernel's scale is right for neither."""
    celsius = air_temperature(world)
    ratio = 1 + 3.9083e-3 * celsius - 5.775e-7 * celsius**2 - (celsius < 0) * 4.183e-12 * (celsius - 100) * celsius**3
    return {"in_temp_raw": counts(100 * ratio / 430 * 32768, 15), "in_temp_scale": "31.250000", "fault_ovuv": 0}


def _mlx90614(world: World) -> dict[str, object]:
    return {
        "in_temp_ambient_raw": round((world.level("ambient_temperature", 21, 3, 0.02) + 273.15) * 50),
        "in_temp_object_raw": round((world.level("object_temperature", 33, 1, 0.05) + 273.15) * 50),
        "in_temp_object_calibemissivity": "1.000000000",
        "in_temp_offset": "-13657.500000",
        "in_temp_scale": 20,
    }


def _scd41(world: World) -> dict[str, object]:
    return {
        "in_concentration_co2_raw": counts(world.level("co2", 620, 150, 4), 16),
        "in_concentration_co2_scale": "0.000100",
        "in_temp_raw": counts((air_temperature(world) + 45) / 175 * 65536, 16),
        "in_temp_scale": "2.670288085",
        "in_temp_offset": "-16852.114286",
        "in_temp_calibbias": 1498,
        "in_humidityrelative_raw": counts(air_humidity(world) / 100 * 65536, 16),
        "in_humidityrelative_scale": "1.525878906",
        "out_pressure_raw": 1013,
    }


def _sgp30(world: World) -> dict[str, object]:
    return {  # Plain fractions, where the ABI has percent. The raw signals have no scale, and so no unit.
        "in_concentration_co2_input": f"{world.level('co2', 620, 150, 4) / 1e6:.6f}",
        "in_concentration_voc_input": f"{max(0, world.level('voc', 0.12, 0.05, 0.002)) / 1e6:.9f}",
        "in_concentration_ethanol_raw": 18_472,
        "in_concentration_h2_raw": 13_119,
    }


def _sps30(world: World) -> dict[str, object]:
    sizes = {"pm1": ("pm1", 5.2), "pm2p5": ("pm2_5", 9.4), "pm4": ("pm4", 12.6), "pm10": ("pm10", 13.3)}
    levels = {size: round(max(0, world.level(field, usual, 2, 0.1)), 2) for size, (field, usual) in sizes.items()}
    inputs = {f"in_massconcentration_{size}_input": f"{level:.6f}" for size, level in levels.items()}
    return {**inputs, "in_massconcentration_scale": "0.010000", "cleaning_period": 604_800}


def _xadc(world: World) -> dict[str, object]:
    return {
        "in_temp0_raw": counts(world.level("temperature", 55, 4, 0.3) * 4096 / 503.975 + 2219, 12),
        "in_temp0_offset": -2219,
        "in_temp0_scale": "123.040771484",
        "in_voltage1_vccaux_raw": counts(world.level("voltage_1", 1.8, 0, 0.002) / 3 * 4096, 12),
        "in_voltage1_vccaux_scale": "0.732421875",
        "in_voltage4_vccpaux_raw": counts(world.level("voltage_4", 1.8, 0, 0.002) / 3 * 4096, 12),
        "in_voltage4_vccpaux_scale": "0.732421875",
    }


# What each shows, and the kernel's name for the device that it hangs from.
_CHIPS: dict[str, tuple[Callable[[World], dict[str, object]], str]] = {
    "ads1015": (_ads1015, "1-0048"),
    "bh1750": (_bh1750, "1-0023"),
    "mpu6050": (_mpu6050, "1-0068"),
    "bme280": (_bme280, "1-0076"),
    "bme680": (_bme680, "1-0077"),
    "dht11": (_dht11, "dht11@4"),
    "hdc100x": (_hdc100x, "1-0040"),
    "max31865": (_max31865, "spi0.0"),
    "mlx90614": (_mlx90614, "1-005a"),
    "scd41": (_scd41, "1-0062"),
    "sgp30": (_sgp30, "1-0058"),
    "sps30": (_sps30, "1-0069"),
    "xadc": (_xadc, "f8007100.adc"),
}


@dataclass
class IioModel(SysfsModel):
    chip: _Chip | None = option(None, help="What it is. By default what the source's `name` says, or else a BME280.")
    old_kernel: bool = option(False, help="A BME680's pressure is in hPa, as it was until July 2024.")
    warm_up: Duration = option(0.0, help="How long a gas sensor's files fail after power-up.", min=0)
    failures: float = option(0.0, help="The share of measurements that fail, as many of a DHT22's do.", min=0, max=1)

    def __post_init__(self) -> None:
        wanted = str(self.world.options.get("name") or "")
        part = wanted.partition("@")[0].lower()
        part = _SOLD_AS.get(part, part)
        self._chip = self.chip or (part if part in get_args(_Chip) else "bme280")
        self._measure, usual_parent = _CHIPS[self._chip]
        self._attach(wanted if "@" in wanted else usual_parent)
        self._name = self._parent if self._chip in ("dht11", "hdc100x") else self._chip
        if wanted and not self.chip and part not in get_args(_Chip):
            self._name = wanted
        self._number("/sys/bus/iio/devices/iio:device", self._name)
        self._warm_at_s, self._next_s = self.world.now() + self.warm_up, self.world.now()
        self._shown: dict[str, object] = {}
        self._has_failed = False

    def files(self) -> dict[str, str]:
        self._catch_up()
        own = {"name": self._name, "dev": "247:0", "uevent": "DEVTYPE=iio_device", **self._shown}
        files = {f"{self.folder}/{name}": f"{text}\n" for name, text in own.items()}
        return {**files, f"{self._device}/name": f"{self._chip}\n", "/sys/bus/iio/devices/trigger0/name": "trigger\n"}

    def links(self) -> dict[str, str]:
        return {self.folder: f"{self._device}/{self._entry}"}

    def error(self, path: str) -> int | None:
        self._catch_up()
        is_cold = not reached(self.world, self._warm_at_s)
        if not path.endswith(("_input", "_raw")):
            return None
        if is_cold and self._chip == "sgp30":
            return errno.EBUSY
        if is_cold and path.endswith("/in_resistance_input"):
            return errno.EINVAL
        return self.world.random.choice((errno.EIO, errno.ETIMEDOUT)) if self._has_failed else None

    def _catch_up(self) -> None:
        if not reached(self.world, self._next_s):
            return
        self._next_s = self.world.now() + (_DHT_KEEPS_S if self._chip == "dht11" else _MEASURES_IN_S)
        self._has_failed = self.world.random.random() < self.failures
        self._shown = self._measure(self.world)
        if self.old_kernel and self._chip == "bme680":
            self._shown["in_pressure_input"] = f"{float(str(self._shown['in_pressure_input'])) * 10:.9f}"
