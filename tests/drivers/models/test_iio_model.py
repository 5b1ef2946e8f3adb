import errno

import pytest

from support.world import FakeWorld
from tickgate_drivers.iio.sim import IioModel


def shown(model):
    return {path.removeprefix(f"{model.folder}/"): text for path, text in model.files().items()}


@pytest.mark.parametrize(
    ("sim", "script", "real"),
    [
        ({"chip": "bme280"}, {"temperature": 52.68, "pressure": 99198.292968, "humidity": 9.627},
         {"in_temp_input": "52680", "in_pressure_input": "99.198292968", "in_humidityrelative_input": "9627"}),
        ({"chip": "bme680", "old_kernel": True}, {"pressure": 99278, "humidity": 65.129},
         {"in_pressure_input": "992.780000000", "in_humidityrelative_input": "65.129000000"}),
        ({"chip": "hdc100x"}, {"temperature": 24.0578}, {"name": "1-0040", "in_temp_raw": "25443"}),
        ({"chip": "xadc"}, {"temperature": 68.4107, "voltage_1": 1.8032},
         {"in_temp0_raw": "2775", "in_voltage1_vccaux_raw": "2462"}),
        ({"chip": "scd41"}, {"co2": 556, "temperature": 25.4449, "humidity": 30.0903},
         {"in_concentration_co2_raw": "556", "in_temp_raw": "26381", "in_humidityrelative_raw": "19720"}),
        ({"chip": "mlx90614"}, {"object_temperature": 33.07}, {"in_temp_object_raw": "15311"}),
        ({"chip": "sgp30"}, {"co2": 400}, {"in_concentration_co2_input": "0.000400"}),
        ({"chip": "sps30"}, {"pm2_5": 9.46}, {"in_massconcentration_pm2p5_input": "9.460000"}),
    ],
)  # fmt: skip
def test_a_chip_shows_what_the_kernel_did(sim, script, real):
    files = shown(IioModel(FakeWorld(script), **sim))
    assert {name: files[name] for name in real} == {name: f"{text}\n" for name, text in real.items()}


def test_a_dht22_keeps_its_result_for_two_seconds():
    model = IioModel(world := FakeWorld({"temperature": 20}, options={"name": "dht11@4"}))
    assert (shown(model)["name"], shown(model)["in_temp_input"]) == ("dht11@4\n", "20000\n")
    world.script["temperature"], world.time_s = 25, 1.9
    assert shown(model)["in_temp_input"] == "20000\n"
    world.time_s = 2
    assert shown(model)["in_temp_input"] == "25000\n"


def test_only_the_gas_file_of_a_cold_bme680_fails():
    model = IioModel(FakeWorld({}), chip="bme680", warm_up=5)
    assert model.error(f"{model.folder}/in_resistance_input") == errno.EINVAL
    assert model.error(f"{model.folder}/in_temp_input") is None
