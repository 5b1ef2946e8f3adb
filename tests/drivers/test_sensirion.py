"""What is particular to the SCD30, the SEN5x and the SPS30."""

import asyncio
import json
import struct
from random import Random

import pytest
from sensirion_i2c_sen5x.measured_values import Sen5xMeasuredValues

from support.chips import Wired
from support.gateway import VirtualRun
from support.shared import vectors
from support.world import FakeWorld
from tickgate.config.graph import parse_graph
from tickgate.kit import WARMING_UP, BadFrame, DeviceError
from tickgate_drivers._sim_sensirion import checked_bytes
from tickgate_drivers.scd30.driver import Scd30
from tickgate_drivers.scd30.sim import Scd30Model
from tickgate_drivers.sen5x.driver import Sen5x
from tickgate_drivers.sen5x.sim import Sen5xModel
from tickgate_drivers.sps30.i2c import Sps30I2C
from tickgate_drivers.sps30.sim import Sps30I2CModel

MASSES = {"pm1", "pm2_5", "pm4", "pm10"}
both_sps30s = pytest.mark.parametrize("driver", ["sps30", "sps30_i2c"])


def graph(driver, keys=""):
    name = driver.removesuffix("_i2c")
    return f'[source.it]\ndriver = "{name}"\n' + 'port = "/dev/it"\n' * (driver == "sps30") + keys


def running_sen5x(**sim):
    return Wired(Sen5x(), Sen5xModel(FakeWorld(), measuring=True, **sim)).setup()


def missing(values):
    return {name for name, value in values.items() if value is None}


def test_an_scd30s_low_first_values_are_left_out():
    run = VirtualRun(graph("scd30", 'every = "2s"\nsim.values.co2 = 900')).run_for(20)
    assert {record["values"]["co2"] for record in run.records} == {900}


def test_an_scd30_that_stays_near_zero_gives_no_co2_and_says_why():
    async def script(run):
        await asyncio.sleep(120)
        (problem,) = run.node("it").problems(run.node("it")._clock.monotonic())
        assert "wrongly calibrated" in str(problem)

    run = VirtualRun(graph("scd30", "sim.faulty = true")).play(script)
    assert {name for record in run.records for name in record["values"]} == {"temperature", "humidity"}


def test_an_scd30s_memory_is_written_only_for_a_setting_that_differs():
    chip = Scd30Model(FakeWorld({"temperature": 20}), measuring=True, interval=600, temperature_offset=1.5)
    chip.ambient_hpa = 1000
    bus = Wired(Scd30(altitude=0, temperature_offset=0, self_calibration=False), chip).setup().setup()
    assert (chip.stored_writes, chip.ambient_hpa, bus.writes.count("0010000081")) == (2, 0, 1)
    assert bus.reading(after_s=6)["temperature"] == 20


@pytest.mark.parametrize("case", vectors("scd30"))
def test_a_real_scd30s_stored_offset_is_understood(case):
    offset = case["expect"].get("temperature_offset", 2.5)
    bus = Wired(Scd30(temperature_offset=offset), Scd30Model(FakeWorld()))
    bus.replies[case["input"]["request"]] = bytes.fromhex(case["input"]["hex"])
    assert bus.setup().chip.stored_writes == ("temperature_offset" not in case["expect"])


def test_an_scd30s_bad_crc_names_the_cure_for_a_pi():
    bus = Wired(Scd30(), Scd30Model(FakeWorld())).setup()
    bus.replies["0300"] = b"\xff" * 18
    with pytest.raises(BadFrame, match="i2c-gpio"):
        bus.reading()


@pytest.mark.parametrize(("chip", "count"), [("sen50", 4), ("sen54", 7), ("sen55", 8)])
def test_a_sen5x_gives_just_the_fields_of_its_model(chip, count):
    values = running_sen5x(chip=chip).reading()
    assert (len(values), missing(values)) == (count, set())


@pytest.mark.parametrize("case", vectors("sen5x"))
def test_a_real_sen55s_name_outweighs_the_simulators(case):
    bus = Wired(Sen5x(), Sen5xModel(FakeWorld(), chip="sen50", measuring=True))
    bus.replies[case["input"]["request"]] = bytes.fromhex(case["input"]["hex"])
    assert len(bus.setup().reading()) == (8 if "model" in case["expect"] else 4)


@pytest.mark.parametrize(
    ("sim", "lost"),
    [
        ({"fault": "fan"}, MASSES),
        ({"fault": "laser"}, MASSES),
        ({"pinned": True}, MASSES),
        ({"fault": "humidity"}, {"humidity", "temperature"}),
        ({"fault": "gas"}, {"voc_index", "nox_index"}),
        ({"fault": "fan_speed"}, set()),
    ],
)
def test_a_sen5xs_failed_part_costs_just_its_own_fields(sim, lost):
    assert missing(running_sen5x(**sim).reading()) == lost


def test_a_sen5xs_words_mean_what_sensirions_library_says():
    bus, random = running_sen5x(), Random(0)
    for _ in range(50):
        words = [random.choice([0xFFFF, random.randrange(0xFFFE)]) for _ in range(4)]
        words += [random.choice([0x7FFF, random.randrange(-0x8000, 0x7FFF) or 1]) for _ in range(4)]
        bus.replies["03c4"] = checked_bytes(struct.pack(">4H4h", *words))
        it = Sen5xMeasuredValues(words)
        masses = [getattr(it, f"mass_concentration_{size}").physical for size in ("1p0", "2p5", "4p0", "10p0")]
        rest = it.ambient_humidity.percent_rh, it.ambient_temperature.degrees_celsius, it.voc_index.scaled
        theirs = [None if value != value else value for value in (*masses, *rest, it.nox_index.scaled)]
        assert list(bus.reading(after_s=1).values()) == theirs


def test_a_sen5x_is_waited_for_while_it_cleans_its_fan_and_is_not_taken_for_cold():
    bus = running_sen5x()
    bus.reading()
    bus.chip.write(b"\x56\x07")
    assert bus.reading(after_s=0.1).keys() >= MASSES
    assert 10 < bus.chip.world.time_s < Sen5x.default_timeout_s


@pytest.mark.parametrize(
    ("driver", "model", "advice"), [(Sen5x, Sps30I2CModel, "sps30"), (Sps30I2C, Sen5xModel, "sen5x")]
)
def test_the_two_sensors_at_one_address_are_not_mistaken(driver, model, advice):
    with pytest.raises(DeviceError, match=f'Set driver = "{advice}"'):
        Wired(driver(), model(FakeWorld())).setup()


@pytest.mark.parametrize(("driver", "warm_up_s"), [("sen5x", 60), ("sps30", 30), ("sps30_i2c", 30)])
def test_a_fan_that_had_to_be_started_is_given_time_and_one_that_runs_is_not(driver, warm_up_s):
    async def script(run):
        await asyncio.sleep(100)
        readings = run.node("it").counts.readings
        run.machine.devices["it"].model._stop()  # As a dip in power between two polls does.
        await asyncio.sleep(warm_up_s)
        assert run.node("it").counts.readings <= readings + 1
        await asyncio.sleep(25)
        assert run.node("it").counts.readings > readings + 1

    run = VirtualRun(graph(driver, "sim.measuring = true")).play(script)
    assert all(record["values"]["pm2_5"] > 0 for record in run.records)


@pytest.mark.parametrize(("keys", "bus"), [("", "i2c"), ("bus = 1", "i2c"), ('socket = "1-1"', "serial")])
def test_an_sps30s_keys_choose_its_bus(keys, bus):
    assert parse_graph(f'[source.it]\ndriver = "sps30"\n{keys}').sources[0].address.bus_name == bus


def test_an_sps30s_first_zeros_are_no_clean_air():
    bus = Wired(Sps30I2C(warm_up=0), Sps30I2CModel(FakeWorld())).setup()
    assert bus.reading() is WARMING_UP
    bus.chip.world.script = dict.fromkeys(Sps30I2C.fields, 0) | {"particle_size": 0.5}
    assert bus.reading(after_s=5)["pm2_5"] == 0


@both_sps30s
@pytest.mark.parametrize("sim", ["asleep = true", "old_firmware = true", "measuring = true, integers = true"])
def test_an_sps30_is_read_however_it_was_left(driver, sim):
    run = VirtualRun(graph(driver, f'warm_up = "0s"\nsim = {{ {sim}, values.pm2_5 = 12.25 }}')).run_for(40)
    assert {record["values"]["pm2_5"] for record in run.records} == {12.25}


@both_sps30s
@pytest.mark.parametrize("part", ["fan", "laser"])
def test_an_sps30_gives_nothing_while_a_part_has_failed_and_goes_on_once_it_works(driver, part):
    async def script(run):
        await asyncio.sleep(30)
        assert (run.node("it").counts.readings, run.node("it").health.state) == (0, "down")
        assert f"reports that its {part}" in run.node("it").health.reason
        run.machine.devices["it"].model.fault = "none"  # Its flag stays set.
        await asyncio.sleep(30)

    assert (
        VirtualRun(graph(driver, f'warm_up = "0s"\nsim = {{ measuring = true, fault = "{part}" }}'))
        .play(script)
        .records
    )


@pytest.mark.parametrize("case", [each for each in vectors("sps30") if "i2c" not in str(each.id)])
def test_decode_reads_an_sps30s_replies(cli, tmp_path, case):
    (file := tmp_path / "bytes").write_bytes(bytes.fromhex(case["input"]["request"] + case["input"]["hex"]))
    got = [json.loads(line)["values"]["pm2_5"] for line in cli("decode", "sps30", file).stdout.splitlines()]
    assert got == ([pytest.approx(wanted, abs=0.06)] if (wanted := case["expect"]["pm2_5"]) else [])
