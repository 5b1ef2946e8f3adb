"""What is particular to the BME680, BMP388 and BMP180, and how the family's chips are told apart."""

import asyncio
from itertools import permutations
from random import Random
from types import SimpleNamespace

import bme680 as pimoroni
import pytest

from support.chips import Wired
from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit import BadFrame, DeviceError, NoReply
from tickgate_drivers.bme280.driver import Bme280
from tickgate_drivers.bme280.sim import Bme280Model
from tickgate_drivers.bme680.calibration import Calibration, bme688_ohms
from tickgate_drivers.bme680.driver import Bme680
from tickgate_drivers.bme680.sim import Bme680Model
from tickgate_drivers.bmp180.driver import Bmp180
from tickgate_drivers.bmp180.sim import Bmp180Model
from tickgate_drivers.bmp388.driver import Bmp388
from tickgate_drivers.bmp388.sim import Bmp388Model

FAMILY = {
    "bme280": (Bme280, Bme280Model),
    "bme680": (Bme680, Bme680Model),
    "bmp388": (Bmp388, Bmp388Model),
    "bmp180": (Bmp180, Bmp180Model),
}


def wired(name, script=None, sim=None, **options):
    driver, model = FAMILY[name]
    return Wired(driver(**options), model(FakeWorld(script), **sim or {}))


def blocks_of(case):
    return {start: bytes.fromhex(case["input"]["registers"][f"0x{start:02x}"]) for start in (0x8A, 0xE1, 0x00)}


@pytest.mark.parametrize(("chosen", "fitted"), list(permutations(FAMILY, 2)))
def test_a_driver_names_the_right_one_for_another_chip_and_changes_nothing_in_it(chosen, fitted):
    bus = Wired(FAMILY[chosen][0](), FAMILY[fitted][1](FakeWorld()))
    assert not asyncio.run(bus.driver.identify(bus))
    with pytest.raises(DeviceError, match=f'is a {fitted.upper()}. Set driver = "{fitted}"'):
        bus.setup()
    assert set(bus.writes) <= {"d0", "00"}


@pytest.mark.parametrize("byte", [b"\x50", b"\x60"])
def test_a_bme680_whose_calibration_looks_like_a_bmp388s_id_is_no_bmp388(byte):
    bus = Wired(Bmp388(), Bme680Model(FakeWorld()))
    bus.replies["00"] = byte
    assert not asyncio.run(bus.driver.identify(bus))


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
@pytest.mark.parametrize(
    ("name", "start", "count"), [("bme680", "8a", 23), ("bme680", "e1", 14), ("bmp388", "31", 21), ("bmp180", "aa", 22)]
)
def test_a_blank_calibration_is_refused(name, start, count, byte):
    bus = wired(name)
    bus.replies[start] = byte * count
    with pytest.raises(BadFrame, match="blank"):
        bus.setup()


@pytest.mark.parametrize("word", [b"\0\0", b"\xff\xff"])
def test_one_failed_word_spoils_a_bmp180s_calibration(word):
    bus = wired("bmp180")
    bus.replies["aa"] = Bmp180Model._trim[:12] + word + Bmp180Model._trim[14:]
    with pytest.raises(BadFrame, match="blank"):
        bus.setup()


@pytest.mark.parametrize(
    ("name", "register", "status"),
    [("bme680", "1d", 0x00), ("bme680", "1d", 0xA0), ("bmp388", "03", 0x50), ("bmp180", "f4", 0x2E)],
)
def test_the_last_result_is_not_taken_for_a_new_one(name, register, status):
    bus = wired(name).setup()
    assert bus.reading()["pressure"]
    bus.replies[register] = bytes([status])
    with pytest.raises(NoReply, match="still measuring"):
        bus.reading()


@pytest.mark.parametrize(
    ("name", "register", "data"),
    [("bme680", "1f", "800000800000800080000000040004"), ("bmp388", "04", "000080000080"), ("bmp180", "f6", "800000")],
)
def test_the_counts_of_a_chip_that_has_not_measured_are_no_weather(name, register, data):
    bus = wired(name).setup()
    bus.replies[register] = bytes.fromhex(data)
    assert bus.reading() == dict.fromkeys(bus.driver.fields)


@pytest.mark.parametrize("name", ["bme680", "bmp388", "bmp180"])
def test_a_dip_in_power_between_readings_changes_nothing(name):
    script = {"temperature": -7.5, "pressure": 95_000, "humidity": 80, "gas_resistance": 40_000}
    bus = wired(name, script, {"unstable_shots": 0} if name == "bme680" else {}).setup()
    before = bus.reading()
    bus.chip.__post_init__()
    assert bus.reading() == before == pytest.approx({field: script[field] for field in before}, rel=0.002)


def test_a_bmp388_that_flags_a_fatal_error_gives_no_reading():
    bus = wired("bmp388").setup()
    bus.replies["02"] = b"\x01"
    with pytest.raises(DeviceError, match="fatal error"):
        bus.reading()


def test_bmp180_counts_at_the_pole_of_its_formula_are_a_bad_frame():
    bus = wired("bmp180").setup()
    bus.replies["f6"] = (19_200 - 3459).to_bytes(2) + b"\0"
    with pytest.raises(BadFrame, match="do not fit"):
        bus.reading()


@pytest.mark.parametrize("chip", ["bme680", "bme688"])
def test_gas_is_left_out_until_the_heater_is_stable(chip):
    bus = wired("bme680", {"gas_resistance": 90_000}, {"chip": chip}).setup()
    assert [bus.reading()["gas_resistance"] for _ in range(2)] == [None, pytest.approx(90_000, rel=0.002)]


@pytest.mark.parametrize("ohms", [10, 1e9])
def test_gas_past_the_end_of_the_scale_is_no_number(ohms):
    bus = wired("bme680", {"gas_resistance": ohms}, {"unstable_shots": 0}).setup()
    assert bus.reading()["gas_resistance"] is None


def test_without_gas_the_heater_stays_cold_and_the_field_is_not_expected():
    bus = wired("bme680", gas=False).setup()
    assert bus.reading().keys() == bus.driver.fields.keys() == {"temperature", "pressure", "humidity"}
    assert bus.chip.heater_celsius is None


@pytest.mark.parametrize(("celsius", "seconds", "code"), [(200, 0.063, "3f"), (320, 0.1, "59"), (400, 1, "be")])
def test_the_heater_gets_its_temperature_and_its_time(celsius, seconds, code):
    bus = wired("bme680", heater_temperature=celsius, heater_time=seconds).setup()
    bus.reading()
    assert bus.chip.heater_celsius == pytest.approx(celsius, abs=4)
    assert f"64{code}" in bus.writes


@pytest.mark.parametrize("case", vectors("bme680"))
def test_the_bme680s_formulas_agree_with_pimoronis_port_of_boschs_integer_ones(case):
    memory, random = bytearray(256), Random(0)
    for start, block in blocks_of(case).items():
        memory[start : start + len(block)] = block
    ours, theirs = Calibration(*blocks_of(case).values()), pimoroni.BME680.__new__(pimoroni.BME680)
    pimoroni.BME680Data.__init__(theirs)
    theirs.i2c_addr, theirs.offset_temp_in_t_fine = 0x76, 0
    theirs._i2c = SimpleNamespace(
        read_byte_data=lambda _, at: memory[at], read_i2c_block_data=lambda _, at, count: list(memory[at : at + count])
    )
    theirs._get_calibration_data()
    for _ in range(100):
        t, p, h = (
            random.randrange(350_000, 620_000),
            random.randrange(330_000, 600_000),
            random.randrange(12_000, 30_000),
        )
        celsius, gas = ours.celsius(t), (random.randrange(1024), random.randrange(16))
        assert celsius == pytest.approx(theirs._calc_temperature(t) / 100, abs=0.011)
        assert ours.pressure_pa(p, celsius) == pytest.approx(theirs._calc_pressure(p), abs=15)
        assert ours.humidity_percent(h, celsius) == pytest.approx(theirs._calc_humidity(h) / 1000, abs=0.1)
        assert ours.bme680_ohms(*gas) == pytest.approx(theirs._calc_gas_resistance_low(*gas), rel=0.001, abs=1)
        assert bme688_ohms(*gas) == pytest.approx(theirs._calc_gas_resistance_high(*gas), rel=0.001)
    if code := case["expect"].get("heater_code"):
        assert ours.heater_code(case["input"]["heater_temperature"], case["input"]["ambient_temperature"]) == code
