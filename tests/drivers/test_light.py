"""The light sensors that range themselves: the VEML7700 and the TSL2591."""

from itertools import pairwise
from random import Random

import pytest

from support.chips import Bench
from tickgate.kit import DeviceError
from tickgate_drivers.tsl2591.driver import Tsl2591
from tickgate_drivers.tsl2591.sim import Tsl2591Model
from tickgate_drivers.veml7700.driver import Veml7700
from tickgate_drivers.veml7700.sim import Veml7700Model

both = pytest.mark.parametrize(("driver", "model"), [(Veml7700, Veml7700Model), (Tsl2591, Tsl2591Model)])


def lux(bench, light):
    return bench.measure(illuminance=light)["illuminance"]


@both
def test_the_first_reading_after_any_jump_of_light_is_right_and_in_time(driver, model):
    bench, random = Bench(driver(), model), Random(0)
    for light in [0, 80_000, 0, 0.05, 80_000, *(10 ** random.uniform(-2, 4.9) for _ in range(150))]:
        if not 1000 < light < 1080:  # Vishay's correction starts with a step.
            assert lux(bench, light) == pytest.approx(light, rel=0.006, abs=0.003)
            assert bench.took_s < driver.default_timeout_s / 2


@both
@pytest.mark.parametrize("light", [0, 19.9, 80, 2500, 60_000])
def test_steady_light_keeps_its_setting(driver, model, light):
    bench = Bench(driver(), model)
    lux(bench, light)
    lux(bench, light)
    assert bench.took_s < 0.8
    assert len([data for data in bench.writes if data[2:]]) <= 3


@both
def test_it_is_right_after_a_dip_in_power(driver, model):
    bench = Bench(driver(), model)
    lux(bench, 2)
    bench.chip.__post_init__()
    assert lux(bench, 2) == pytest.approx(2, rel=0.01)


@both
def test_a_dip_in_power_during_an_exposure_is_not_darkness(driver, model):
    bench = Bench(driver(), model)
    lux(bench, 400)
    bench.on_sleep = bench.chip.__post_init__
    with pytest.raises(DeviceError, match="power"):
        lux(bench, 0.5)


@pytest.mark.parametrize("left", [{"config": 0x08C0}, {"config": 0x08C0, "power_saving": 7}, {"config": 0x0002}])
def test_veml7700_is_right_however_another_program_left_it(left):
    bench = Bench(Veml7700(), Veml7700Model, {"illuminance": 5}, **left)
    assert bench.measure()["illuminance"] == pytest.approx(5, rel=0.01)


def test_veml7700_leaves_high_gain_above_100_lx():
    bench = Bench(Veml7700(), Veml7700Model, config=0x0800)
    lux(bench, 150)
    assert "000010" in bench.writes


def test_veml7700s_correction_always_rises_and_never_runs_away():
    bench = Bench(Veml7700(), Veml7700Model, linear=True)
    readings = [lux(bench, light) for light in (900, 1500, 21_900, 22_100, 100_000, 140_900)]
    assert all(low < high < 141_000 for low, high in pairwise(readings))
    assert readings[3] - readings[2] < 2000
    assert lux(bench, 141_000) is None


def test_veml7700_without_its_correction_is_proportional():
    assert lux(Bench(Veml7700(correction=False), Veml7700Model, linear=True), 1e5) == pytest.approx(1e5, abs=2)


@pytest.mark.parametrize("full", [36863, 37889])
def test_tsl2591_gives_no_number_when_saturated_and_reads_again_in_the_shade(full):
    bench = Bench(Tsl2591(), Tsl2591Model, full_at_100ms=full)
    assert [lux(bench, light) for light in (120_000, 2600)] == [None, pytest.approx(2600, rel=0.005)]


@pytest.mark.parametrize("light", [0, 0.00004])
def test_tsl2591_reads_zero_when_the_dark_gives_more_infrared_than_light(light):
    assert lux(Bench(Tsl2591(), Tsl2591Model, dark_infrared=9), light) == 0
