import asyncio
import fcntl

import pytest
from smbus2 import smbus2

from support.devices import AIR, CO2, RIG
from support.gateway import VirtualRun

PORT = 'port = "/dev/x"'


def last_values(run):
    return {name: value for record in run.records for name, value in record["values"].items()}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("driver", "options", "signed", "unsigned", "resolution"),
    [
        ("bme280", "", {"temperature": 12.5}, {"humidity": 63.0, "pressure": 98765.0}, 0.02),
        ("sht3x", "", {"temperature": 12.5}, {"humidity": 63.0}, 0.01),
        ("zyaura_co2", "", {"temperature": 12.5}, {"co2": 1234}, 0.04),
        ("zyaura_co2", "sim.obfuscated = false", {"temperature": 12.5}, {"co2": 1234}, 0.04),
        ("nmea", PORT, {"latitude": 33.85, "longitude": 70.65, "altitude_msl": 4.5}, {}, 1e-6),
        *[
            ("lines", f'{PORT}\nsim.format = "{style}"', {"temperature": 12.5, "undeclared": 3}, {}, 0)
            for style in ("pairs", "json", "csv")
        ],
    ],
)
def test_scripted_values_come_back_through_the_real_library(driver, options, signed, unsigned, resolution, sign):
    wanted = {name: sign * value for name, value in signed.items()} | unsigned
    script = "".join(f"sim.values.{name} = {value}\n" for name, value in wanted.items())
    run = VirtualRun(f'[source.it]\ndriver = "{driver}"\n{options}\n{script}').run_for(12)
    for name, value in wanted.items():
        assert last_values(run)[name] == pytest.approx(value, abs=0.5 if name == "pressure" else resolution)
    assert all(record["simulated"] for record in run.records)


def test_smbus2_still_has_the_private_ioctl_that_is_replaced(monkeypatch, tmp_path):
    assert smbus2.ioctl is fcntl.ioctl
    requests = []
    monkeypatch.setattr(smbus2, "ioctl", lambda fd, request, argument: requests.append(request))
    (tmp_path / "bus").touch()
    with smbus2.SMBus(str(tmp_path / "bus")) as bus:
        bus.i2c_rdwr(smbus2.i2c_msg.write(0x44, b"\0"))
    assert requests == [smbus2.I2C_FUNCS, smbus2.I2C_RDWR]


def test_the_real_ioctl_is_put_back_after_a_simulation():
    assert VirtualRun(AIR).run_for(1).records
    assert smbus2.ioctl is fcntl.ioctl


def test_a_seed_decides_every_value_and_time():
    def readings(seed):
        return [
            (r["source"], r["time"], r["values"]) for r in VirtualRun(RIG + AIR + CO2, seed=seed).run_for(20).records
        ]

    assert readings(1) == readings(1) != readings(2)


def test_virtual_time_still_moves_after_ten_years():
    run = VirtualRun(AIR).play(lambda run: asyncio.sleep(4.5), start_s=10 * 365 * 86400)
    assert len(run.records) == 5


def test_two_names_of_one_port_are_one_simulated_port(tmp_path):
    (tmp_path / "link").symlink_to("/dev/rig")
    run = VirtualRun(RIG + f'[source.gps]\ndriver = "nmea"\nbaud = 115200\nport = "{tmp_path}/link"\n').run_for(5)
    assert {"latitude", "seq"} <= last_values(run).keys()
