import pytest

from support.world import FakeWorld
from tickgate_drivers.hwmon.sim import HwmonModel


def shown(script, **sim):
    model = HwmonModel(FakeWorld(script), **sim)
    return {path.removeprefix(f"{model.folder}/"): text.strip() for path, text in model.files().items()}


@pytest.mark.parametrize(
    ("chip", "script", "real"),
    [
        ("ina226", {"bus_voltage": 3.294, "current": 1.248},
         {"in0_input": "12", "in1_input": "3294", "curr1_input": "1248", "power1_input": "4112500"}),
        ("ina3221", {"bus_voltage_1": 13.928, "shunt_voltage_1": 0.00748}, {"in1_input": "13928", "in4_input": "7480"}),
        ("nct6779", {"fan_2": 1098, "voltage_0": 0.792}, {"fan2_input": "1098", "in0_input": "792"}),
    ],
)  # fmt: skip
def test_a_chip_shows_what_the_kernel_did(chip, script, real):
    assert shown(script, chip=chip).items() >= {"name": chip, **real}.items()


def test_a_faulty_channel_still_shows_a_number():
    assert shown({}, faulty=["temp1"]).items() >= {"temp1_fault": "1", "temp1_input": "127000"}.items()
