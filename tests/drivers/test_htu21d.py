import pytest

from support.chips import Bench
from tickgate_drivers.htu21d.driver import Htu21d
from tickgate_drivers.htu21d.sim import Htu21dModel


@pytest.mark.parametrize("chip", ["htu21d", "si7021", "sht21"])
@pytest.mark.parametrize("heater", [False, True])
def test_each_chip_is_named_and_read_with_its_heater_off_and_no_held_clock(chip, heater):
    bench = Bench(Htu21d(), Htu21dModel, chip=chip, heater=heater)
    assert bench.call(bench.driver.identify)
    assert bench.writes == ["f3", "f5"]
    assert bench.measure(temperature=20, humidity=40) == pytest.approx({"temperature": 20, "humidity": 40}, abs=0.011)


@pytest.mark.parametrize(("sensed", "humidity"), [(-6, None), (-3, 0), (104, 100), (119, None)])
def test_humidity_is_limited_and_an_open_or_shorted_sensor_is_no_number(sensed, humidity):
    assert Bench(Htu21d(), Htu21dModel).measure(humidity=sensed)["humidity"] == humidity


def test_a_chip_that_answers_zeros_passes_the_crc_and_is_neither_named_nor_a_number():
    bench = Bench(Htu21d(), Htu21dModel)
    bench.chip.read = bytes
    assert not bench.call(bench.driver.identify)
    assert bench.measure() == {"temperature": None, "humidity": None}
