"""What is particular to the SHT4x, AHT20, SCD4x, BH1750, ADS1115, INA219, TMP102 and MPU-6050."""

import asyncio

import pytest

from support.shared import vectors
from tickgate.kit import BadFrame, DeviceError, NoReply, OptionError, crc8
from tickgate_drivers.ads1115.driver import Ads1115
from tickgate_drivers.aht20.driver import Aht20
from tickgate_drivers.bh1750.driver import Bh1750
from tickgate_drivers.ina219.driver import Ina219
from tickgate_drivers.mpu6050.driver import Mpu6050
from tickgate_drivers.scd4x.driver import Scd4x
from tickgate_drivers.sht4x.driver import Sht4x
from tickgate_drivers.tmp102.driver import Tmp102


class Chip:
    """Gives its answers in turn, and then the last one again. A register with no answers holds what was written."""

    def __init__(self, *replies, registers=None):
        self.replies, self.writes, self.slept_s = list(replies), [], 0
        self.registers = {int(at, 16): text.split() for at, text in (registers or {}).items()}

    async def write(self, data):
        self.writes.append(data.hex())

    async def read(self, count):
        return self._next(self.replies)[:count]

    async def read_register(self, register, count):
        written = [text[2:] for text in self.writes if int(text[:2], 16) == register]
        return self._next(self.registers.get(register) or written[-1:] or [""]).ljust(count, b"\0")

    async def sleep(self, seconds):
        self.slept_s += seconds

    def _next(self, answers):
        return bytes.fromhex(answers.pop(0) if len(answers) > 1 else answers[0])


def measure(driver, chip):
    asyncio.run(driver.setup(chip))
    return asyncio.run(driver.read(chip))


def with_crc(*parts):
    return "".join(f"{part}{crc8(bytes.fromhex(part)):02x}" for part in parts)


def assert_matches(values, case):
    for name, value in case["expect"].items():
        assert values[name] == pytest.approx(value, abs=case["tolerance"].get(name, 0))


READY, NOT_READY, AIR = with_crc("8006"), with_crc("8000"), with_crc("0320", "6666", "8000")
LEVEL = "0000000040000000000000000083"


@pytest.mark.parametrize("case", vectors("sht4x"))
def test_sht4x_sends_nothing_but_its_measure_command(case):
    chip = Chip(case["input"]["hex"])
    assert_matches(measure(Sht4x(), chip), case)
    assert chip.writes == ["fd"]


@pytest.mark.parametrize(("word", "humidity"), [("0100", 0), ("f000", 100)])
def test_sht4x_limits_humidity(word, humidity):
    assert measure(Sht4x(), Chip(with_crc("6666", word)))["humidity"] == humidity


@pytest.mark.parametrize("case", vectors("aht20"))
def test_aht20_reads_again_while_busy_and_leaves_a_calibrated_chip_alone(case):
    chip = Chip("19", with_crc("9c1234567890"), case["input"]["hex"])
    assert_matches(measure(Aht20(), chip), case)
    assert chip.writes == ["ac3300"]


@pytest.mark.parametrize(
    ("model", "command", "reply"), [("aht20", "be0800", with_crc("188000060000")), ("aht10", "e10800", "188000060000")]
)
def test_each_aht_has_its_own_start_and_reply(model, command, reply):
    chip = Chip("10", reply)
    assert measure(Aht20(model=model), chip) == {"temperature": 25, "humidity": 50}
    assert chip.writes == [command, "ac3300"]


def test_scd4x_stops_first_and_reads_only_when_the_low_bits_say_ready():
    chip = Chip(NOT_READY, NOT_READY, READY, AIR)
    assert measure(Scd4x(), chip) == {"co2": 800, "temperature": 25, "humidity": 50}
    assert chip.writes == ["3f86", "21b1", "e4b8", "e4b8", "e4b8", "ec05"]


def test_scd4x_settings_go_in_while_it_is_stopped_and_are_not_stored():
    chip = Chip(READY, AIR)
    measure(Scd4x(altitude=1950, temperature_offset=5.4), chip)
    assert chip.writes == ["3f86", "2427079e09", "241d07e648", "21b1", "e4b8", "ec05"]


def test_scd4x_waits_out_a_whole_period_and_gives_up_before_its_deadline():
    chip = Chip(NOT_READY)
    with pytest.raises(NoReply, match="no new measurement"):
        measure(Scd4x(), chip)
    assert 6 < chip.slept_s < Scd4x.default_timeout_s


@pytest.mark.parametrize("case", vectors("bh1750"))
def test_bh1750_waits_for_the_whole_exposure(case):
    given = case["input"]
    chip = Chip(given["hex"])
    assert_matches(measure(Bh1750(mode=int(given["mode"], 16), mtreg=given["mtreg"]), chip), case)
    assert chip.slept_s >= 0.180 * given["mtreg"] / 69


def test_bh1750_sets_its_exposure_for_every_reading_and_gives_none_when_saturated():
    driver, chip = Bh1750(mtreg=254), Chip("ffff")
    assert [measure(driver, chip), asyncio.run(driver.read(chip))] == [{"illuminance": None}] * 2
    assert chip.writes == ["01", "47", "7e", "20"] * 2


@pytest.mark.parametrize("case", vectors("ads1115"))
def test_ads1115_scales_signed_codes(case):
    values = measure(Ads1115(full_scale=case["input"]["full_scale"]), Chip(registers=result_of(case)))
    assert_matches({"voltage": values["voltage_a0"]}, case)


def result_of(case):
    return {"0x00": case["input"]["registers"]["0x00"]}


def test_ads1115_converts_each_input_in_turn_and_waits_while_bit_15_is_clear():
    chip = Chip(registers={"0": "4000 fff8", "1": "7383 f383 1383 1383 9383"})
    assert measure(Ads1115(inputs=["a3", "a0_a3"]), chip) == {"voltage_a3": 2.048, "voltage_a0_a3": -0.001}
    assert chip.writes == ["017383", "01f383", "019383"]
    assert chip.registers[1] == ["9383"]


@pytest.mark.parametrize("case", vectors("ina219"))
def test_ina219_needs_no_calibration_register(case):
    voltages = {at: text for at, text in case["input"]["registers"].items() if at in ("0x01", "0x02")}
    assert_matches(measure(Ina219(shunt_ohms=case["input"].get("shunt_ohms", 0.1)), Chip(registers=voltages)), case)


@pytest.mark.parametrize(
    ("shunt", "bus", "current", "power"),
    [("d8f0", "5dc2", -1, -12), ("0000", "0002", 0, 0), ("7d00", "5dc2", None, None), ("2710", "5dc3", None, None)],
)
def test_ina219_current_is_signed_and_is_none_when_clipped(shunt, bus, current, power):
    values = measure(Ina219(), Chip(registers={"1": shunt, "2": bus}))
    assert (values["current"], values["power"]) == (current, power)


@pytest.mark.parametrize(("shunt", "volts"), [("7cff", 0.31999), ("7d00", None)])
def test_ina219_gives_no_shunt_voltage_at_the_top_of_its_scale(shunt, volts):
    assert measure(Ina219(), Chip(registers={"1": shunt, "2": "5dc2"}))["shunt_voltage"] == volts


@pytest.mark.parametrize("case", vectors("tmp102"))
def test_tmp102_reads_either_format_and_changes_no_setting(case):
    chip = Chip(registers=case["input"]["registers"])
    assert_matches(measure(Tmp102(), chip), case)
    assert chip.writes == []


def test_tmp102_is_woken_with_its_other_settings_kept():
    chip = Chip(registers={"0": "0c81", "1": "61b0 60b0"})
    assert measure(Tmp102(), chip) == {"temperature": 25}
    assert chip.writes == ["0160b0"]


@pytest.mark.parametrize("case", vectors("mpu6050"))
def test_mpu6050_is_woken_after_its_reset_and_given_its_ranges(case):
    registers = case["input"]["registers"]
    code, chip = registers["0x1c"], Chip(registers=registers | {"0x75": "68"})
    assert_matches(measure(Mpu6050(accel_range=16, gyro_range=2000) if code == "18" else Mpu6050(), chip), case)
    assert chip.writes == ["6b80", "6b01", f"1b{code}", f"1c{code}"]


def test_mpu6050_writes_nothing_to_a_clock_at_its_address():
    chip = Chip()
    with pytest.raises(DeviceError, match="real-time clock"):
        measure(Mpu6050(), chip)
    assert chip.writes == []


def test_mpu6050_leaves_out_a_clipped_axis_and_a_look_alikes_temperature():
    values = measure(Mpu6050(), Chip(registers={"75": "70", "3b": "7fff" + LEVEL[4:]}))
    assert values == {"accel_x": None, "accel_y": 0, "accel_z": 1, "gyro_x": 0, "gyro_y": 0, "gyro_z": 1}


@pytest.mark.parametrize(
    ("driver", "chip", "error", "words"),
    [
        (Aht20(), Chip("18", "188000060000ff"), BadFrame, "aht10"),
        (Aht20(), Chip("98"), NoReply, "still measuring"),
        (Aht20(), Chip(with_crc("108000060000")), DeviceError, "calibration"),
        (Aht20(model="aht10"), Chip("180000000000"), BadFrame, "blank"),
        (Ads1115(), Chip(registers={"1": "4383"}), NoReply, "did not finish"),
        (Ads1115(), Chip(registers={"1": "8583"}), DeviceError, "settings"),
        (Ina219(), Chip(registers={"0": "4127"}), DeviceError, 'driver = "ina226"'),
        (Ina219(), Chip(registers={"0": "1234"}), DeviceError, "marking"),
        (Ina219(), Chip(), NoReply, "reset"),
        (Tmp102(), Chip(registers={"0": "1c7f"}), BadFrame, "lm75"),
        (Mpu6050(), Chip(registers={"75": "68"}), DeviceError, "asleep"),
        (Mpu6050(), Chip(registers={"75": "68", "3b": LEVEL, "6b": "40"}), DeviceError, "asleep"),
    ],
)
def test_a_fault_is_an_error_and_not_a_number(driver, chip, error, words):
    with pytest.raises(error, match=words):
        measure(driver, chip)


@pytest.mark.parametrize(
    ("driver", "key", "value"),
    [
        *((driver, "address", 0x39) for driver in (Sht4x, Aht20, Scd4x, Bh1750, Ads1115, Ina219, Tmp102, Mpu6050)),
        (Bh1750, "mode", 0x07),
        (Ads1115, "inputs", []),
        (Ads1115, "inputs", ["a1", "a1"]),
        (Ads1115, "full_scale", 5),
    ],
)
def test_an_option_that_the_chip_cannot_have_is_refused(driver, key, value):
    with pytest.raises(OptionError) as refusal:
        driver(**{key: value})
    assert refusal.value.key == key
