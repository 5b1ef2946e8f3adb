"""What is particular to the INA226 and INA3221."""

import pytest

from support.chips import Bench, Wired
from support.world import FakeWorld
from tickgate.kit import DeviceError, OptionError
from tickgate_drivers.htu21d.driver import Htu21d
from tickgate_drivers.htu21d.sim import Htu21dModel
from tickgate_drivers.ina219.driver import Ina219
from tickgate_drivers.ina219.sim import Ina219Model
from tickgate_drivers.ina226.driver import Ina226
from tickgate_drivers.ina226.sim import Ina226Model
from tickgate_drivers.ina3221.driver import Ina3221
from tickgate_drivers.ina3221.sim import Ina3221Model

AT_0X40 = {Ina219: Ina219Model, Ina226: Ina226Model, Ina3221: Ina3221Model, Htu21d: Htu21dModel}
both = pytest.mark.parametrize(("driver", "n"), [(Ina226, ""), (Ina3221, "_1")])


def bench_of(driver, **sim):
    return Bench(driver(), AT_0X40[driver], **sim)


@both
def test_a_small_charging_current_is_negative_and_so_is_its_power(driver, n):
    values = bench_of(driver).measure(**{f"current{n}": -0.002, f"bus_voltage{n}": 12})
    assert (values[f"current{n}"], values[f"power{n}"]) == (-0.002, -0.024)


@both
@pytest.mark.parametrize("amps", [-1.7, 1.7])
def test_a_current_past_the_range_is_no_number_and_the_voltage_stays(driver, n, amps):
    values = bench_of(driver).measure(**{f"current{n}": amps, f"bus_voltage{n}": 12})
    assert [values[name + n] for name in ("bus_voltage", "shunt_voltage", "current", "power")] == [12, None, None, None]


@both
def test_a_voltage_past_the_range_gives_no_power(driver, n):
    values = bench_of(driver).measure(**{f"current{n}": 0.5, f"bus_voltage{n}": 48})
    assert [values[name + n] for name in ("bus_voltage", "current", "power")] == [None, 0.5, None]


@both
@pytest.mark.parametrize("config", ["8000", "0000"], ids=["reset", "shut down"])
def test_a_chip_that_is_reset_or_shut_down_gives_neither_zeros_nor_old_values(driver, n, config):
    bench = bench_of(driver)
    bench.measure(**{f"bus_voltage{n}": 12})
    bench.world.script[f"bus_voltage{n}"] = 8
    bench.chip.write(bytes.fromhex("00" + config))
    assert bench.call(bench.driver.read)[f"bus_voltage{n}"] == 8


@both
def test_a_chip_that_keeps_resetting_is_a_failure(driver, n):
    bench = bench_of(driver)
    bench.on_sleep = bench.chip.__post_init__
    with pytest.raises(DeviceError, match="does not keep its settings"):
        bench.measure()


@both
def test_the_limit_of_an_alert_pin_is_kept(driver, n):
    bench = bench_of(driver)
    bench.chip.write(b"\x07\x12\x30")
    bench.measure()
    bench.chip.write(b"\x07")
    assert bench.chip.read(2) == b"\x12\x30"


@pytest.mark.parametrize(("driver", "chip"), [(a, b) for a in AT_0X40 for b in AT_0X40 if a not in (b, Ina219)])
def test_another_chip_at_0x40_is_not_named_read_or_set(driver, chip):
    bench = Bench(driver(), AT_0X40[chip])
    with pytest.raises(DeviceError):
        bench.measure()
    assert all(len(data) == 2 for data in bench.writes)


def test_ina226_is_not_probed_where_a_pcf8591_may_be():
    bench = Bench(Ina226(address=0x48), Ina226Model)
    bench.chip = None
    assert bench.call(bench.driver.identify) is None


def test_ina3221_gives_each_chosen_channel_its_own_shunt():
    bench = Bench(Ina3221(channels=[3, 1], shunt_ohms=[0.01, 0.1]), Ina3221Model, config=0x1127)
    values = bench.measure(shunt_voltage_1=0.04, shunt_voltage_3=0.04)
    assert {name: value for name, value in values.items() if "current" in name} == {"current_3": 4, "current_1": 0.4}
    assert values.keys() == bench.driver.fields.keys()


@pytest.mark.parametrize(
    "options",
    [{"channels": []}, {"channels": [1, 1]}, {"shunt_ohms": [0.1]}, {"shunt_ohms": 0}, {"address": 0x44}],
)
def test_ina3221_refuses_what_it_cannot_be(options):
    with pytest.raises(OptionError) as refused:
        Ina3221(**options)
    assert [refused.value.key] == list(options)


@pytest.mark.parametrize(("model", "name"), [(Ina226Model, "ina226"), (Ina3221Model, "ina3221")])
def test_the_ina219_driver_names_the_right_one_for_its_kin(model, name):
    with pytest.raises(DeviceError, match=f'Set driver = "{name}"'):
        Wired(Ina219(), model(FakeWorld())).setup()
