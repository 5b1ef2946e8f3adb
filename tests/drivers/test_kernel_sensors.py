"""`iio` and `hwmon`: on folders of plain files, and on simulated chips."""

import asyncio
import json
import math

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from support.devices import records_of
from support.gateway import VirtualRun
from tickgate.cli.main import main
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.devices.buses.registry import Buses
from tickgate.devices.machine import Machine
from tickgate.kit import DeviceError
from tickgate_drivers.hwmon import channels as hwmon
from tickgate_drivers.iio import channels as iio


@pytest.fixture
def read(tmp_path):
    def read(driver, files, keys=""):
        folder = tmp_path / "a [folder]"
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"{text}\n")
        (source,) = parse_graph(f'[source.it]\ndriver = "{driver}"\npath = "{folder}"\n{keys}').sources

        async def once():
            link = Buses(Machine()).polled_link(source.driver, source.address)
            try:
                return await link.read()
            finally:
                await link.close()

        return asyncio.run(once())

    return read


def source(name, driver="iio", /, **keys):
    lines = [f"{key.replace('sim_', 'sim.')} = {json.dumps(value)}" for key, value in keys.items()]
    return "\n".join([f'[source.{name}]\ndriver = "{driver}"', *lines, ""])


def test_each_iio_type_comes_in_the_unit_that_its_field_declares(read):
    files_and_values = {
        "in_temp3_input": (-1500, "temperature_3", -1.5, "°C"),
        "in_temp4_input": (0, "temperature_4", 0, "°C"),
        "in_voltage_input": (3300, "voltage", 3.3, "V"),
        "in_voltage3-voltage2_input": (-20, "voltage_3_2", -0.02, "V"),
        "in_current3_input": (1248, "current", 1.248, "A"),
        "in_power2_input": (4112.5, "power", 4.1125, "W"),
        "in_energy_input": (7200, "energy", 2, "Wh"),
        "in_resistance_input": (120, "resistance", 120, "Ω"),
        "in_concentration_o2_input": (20.9, "o2", 209_000, "ppm"),
        "in_distance_input": (1.25, "distance", 1.25, "m"),
        "in_electricalconductivity_input": (0.1413, "conductivity", 1413, "µS/cm"),
        "in_accel_z_input": (9.80665, "accel_z", 1, "g"),
        "in_anglvel_x_input": (f"{math.pi:.9f}", "gyro_x", 180, "°/s"),
        "in_magn_y_input": (0.48, "magnetic_y", 48, "µT"),
        "in_illuminance0_input": (250, "illuminance", 250, "lx"),
        "in_uvindex_raw": (3, "uv_index", 3, ""),
    }
    values = read("iio", {file: text for file, (text, *_) in files_and_values.items()})
    expected = {name: (value, unit) for _, name, value, unit in files_and_values.values()}
    assert {name: (value, iio.FIELDS[name].unit) for name, value in values.items()} == expected


@pytest.mark.parametrize(
    ("files", "values"),
    [
        ({"in_temp_input": "21500.000000000", "in_temp_raw": 5, "in_temp_scale": 9}, {"temperature": 21.5}),
        ({"in_voltage0_raw": 512}, {"voltage_0_raw": 512}),
        (
            {"in_voltage0_raw": 2, "in_voltage1_raw": 2, "in_voltage1_scale": 500, "in_voltage_scale": 1000}
            | {"in_voltage0-voltage1_raw": 2, "in_voltage-voltage_scale": 250},
            {"voltage_0": 2, "voltage_1": 1, "voltage_0_1": 0.5},
        ),
        (
            {"in_temp_input": 1000, "in_temp_peak_raw": 9, "in_temp_trough_input": 9, "in_temp_mean_raw": 9}
            | {"in_temp_calibbias": 9, "in_temp_raw_available": "1 2", "out_temp_raw": 9, "in_current_input": "0 ma"},
            {"temperature": 1},
        ),
        ({"in_intensity_ir_raw": 7, "in_intensity_both_raw": 9}, {"intensity_ir": 7, "intensity_both": 9}),
        ({"in_voltage0_i_input": 1000, "in_voltage0_q_input": 2000}, {"voltage_0_i": 1, "voltage_0_q": 2}),
        ({"name": "bme280", "in_humidityrelative_input": "45.500000000"}, {"humidity": 45.5}),
        ({"name": "bme280", "in_humidityrelative_input": 50}, {"humidity": 0.05}),
        ({"name": "si7020", "in_humidityrelative_input": 103_000}, {"humidity": 100}),
        ({"name": "bme680", "in_pressure_input": "99.278000000"}, {"pressure": 99278}),
        ({"name": "bmp280", "in_pressure_input": 300}, {"pressure": 300_000}),
        (
            {"name": "sgp30", "in_concentration_co2_input": "0.000400", "in_concentration_h2_raw": 13119},
            {"co2": 400, "h2_raw": 13119},
        ),
    ],
)
def test_iio_files_give(read, files, values):
    assert read("iio", files) == values


def test_a_max31865_follows_platinums_curve_and_a_cut_wire_is_no_number(read):
    chip = {"name": "max31865", "in_temp_scale": "31.250000"}
    for count, ohms, celsius in (0x58A4 >> 1, 400, 100), (0x0BDA >> 1, 4000, -200):  # From its datasheet's table.
        values = read("iio", chip | {"in_temp_raw": count}, f"reference_ohms = {ohms}")
        assert values == {"temperature": pytest.approx(celsius, abs=0.05)}
    for count in (0, 32767):
        with pytest.raises(DeviceError, match="cut or shorted"):
            read("iio", chip | {"in_temp_raw": count}, "reference_ohms = 300")


@pytest.mark.parametrize(
    ("files", "values"),
    [
        (
            {"temp1_input": 127000, "temp1_fault": 1, "temp2_input": 0, "temp2_enable": 0}
            | {"temp40_input": -500, "temp40_fault": 0, "temp40_max": 9, "temp40_label": "Core"},
            {"temperature_1": None, "temperature_40": -0.5},
        ),
        ({"power1_average": 2_500_000, "energy1_input": 3_600_000_000}, {"power": 2.5, "energy": 1}),
        ({"device/fan1_input": 1998}, {"fan_1": 1998}),
        (
            {"name": "ina219", "in0_input": 12, "curr1_input": 1200, "power1_input": 10**7, "shunt_resistor": 10000},
            {"shunt_voltage": 0.012, "current": 0.12, "power": 1},
        ),
        (
            {"name": "ina3221", "in1_enable": 0, "in1_input": 0, "in4_input": 0, "curr1_input": 0, "in7_input": 40}
            | {"curr2_input": 500, "shunt2_resistor": 100_000},
            {"shunt_voltage_sum": 0.00004, "current_2": 0.5},
        ),
    ],
)
def test_hwmon_files_give(read, files, values):
    assert read("hwmon", files, "shunt_ohms = 0.1") == values


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no such folder"),
        ({"name": "rpi_volt", "in0_lcrit_alarm": 0}, "no channel"),
        ({"temp1_input": "nan"}, "not a number"),
    ],
)
def test_a_folder_with_nothing_to_read_says_so(read, files, cause):
    with pytest.raises(DeviceError, match=cause):
        read("hwmon", files)


WORDS = ["in", "in_", "temp", "voltage", "-voltage", "curr", "0", "7", "_", "_x", "(&)", "_raw", "_input", "_scale"]


@settings(max_examples=60)
@given(st.sets(st.lists(st.sampled_from(WORDS), max_size=4).map("".join), max_size=8))
def test_any_file_names_give_channels_with_plain_names_whose_files_exist(middles):
    files = {form.format(middle) for middle in middles for form in ("{}", "in_temp{}_raw", "in{}_input")}
    for name, channel in [*iio.channels_of(files).items(), *hwmon.channels_of("ina3221", files).items()]:
        assert name.isidentifier()
        assert {part for key, part in channel._asdict().items() if isinstance(part, str) and key != "type"} <= files


def test_a_dht22_that_fails_half_its_reads_is_never_down_and_a_dead_one_is():
    async def script(run):
        await asyncio.sleep(300)
        health = run.node("air").health
        assert (health.failures, len(run.records) > 25) == (0, True)
        assert {tuple(sorted(record["values"])) for record in run.records} == {("humidity", "temperature")}
        run.machine.devices["air"].model.failures = 1
        await asyncio.sleep(40)
        assert (health.state, "8 times in a row. Check its pin" in health.reason) == ("down", True)

    VirtualRun(source("air", name="DHT22", sim_failures=0.5)).play(script)


def test_one_channels_fault_costs_only_its_field_which_goes_stale():
    async def script(run):
        await asyncio.sleep(65)
        assert run.node("air").stale_fields(run.machine.clock.monotonic()) == ["gas_resistance"]

    run = VirtualRun(source("air", name="bme680", sim_warm_up="1h")).play(script)
    assert run.records[-1]["values"].keys() == {"temperature", "humidity", "pressure"}


@pytest.mark.parametrize("driver", ["iio", "hwmon"])
def test_two_chips_of_one_name_are_told_apart_by_address_after_their_numbers_change(driver):
    async def script(run):
        await asyncio.sleep(15)
        folders = [device.model.folder for device in run.machine.devices.values()]
        for device in run.machine.devices.values():
            device.plug_in()
        assert folders != [device.model.folder for device in run.machine.devices.values()]
        await asyncio.sleep(10)

    chips = {"a": {"address": 0x44, "bus": 1}, "b": {"address": 0x44, "bus": 3}, "c": {"address": "spi0.1"}}
    graph = [source(name, driver, **keys) + f"sim.values.temperature = {ord(name)}\n" for name, keys in chips.items()]
    run = VirtualRun("".join(graph) + source("any", driver, sim_parent="1-0045")).play(script)
    for name in chips:
        assert [record["values"]["temperature"] for record in records_of(run, name)] == [ord(name)] * 3
    assert "4 of the kernel's devices match" in (reason := run.node("any").health.reason)
    assert "address = 0x44, bus = 3" in reason


def test_a_chip_is_known_by_its_part_where_its_name_is_its_address():
    assert VirtualRun(source("it", name="hdc100x")).run_for(1).records


def test_a_path_beside_a_name_is_refused():
    with pytest.raises(InvalidGraph, match="either its folder"):
        parse_graph(source("it", name="bme280", path="/sys"))


def test_a_csv_file_gets_no_column_for_a_channel_that_the_chip_lacks(tmp_path):
    plan = parse_graph(source("air", name="dht22") + f'[sink.log]\ntype = "file"\npath = "{tmp_path}/log.csv"')
    run = VirtualRun(source("air", name="dht22"))
    run.plan = plan  # With its real sink.
    run.run_for(30)
    header = (tmp_path / "log.csv").read_text().splitlines()[0]
    assert ("humidity" in header, "voltage" in header) == (True, False)


def test_the_memory_budget_allows_for_a_chips_channels_and_not_for_the_whole_list():
    graph = source("a") + source("b", "hwmon") + '[node.minute]\ntype = "window"\nevery = "1m"\n'
    graph += '[sink.past]\ntype = "history"\n[sink.cloud]\ntype = "mqtt"\nurl = "mqtt://broker.invalid"\n'
    assert parse_graph(f'gateway.memory = "350MB"\n{graph}[sink.out]\ntype = "stdout"\nfrom = ["minute"]').sinks


def test_scan_adds_the_sensors_once_and_only_names_the_computers_own(tmp_path):
    (bench := tmp_path / "bench.toml").write_text(
        "".join(source(f"dht{pin}", name=f"dht11@{pin}") for pin in (4, 11))
        + source("air", name="hdc100x")
        + "".join(source(chip, "hwmon", name=chip) for chip in ("sht4x", "nct6779", "rpi_volt"))
    )
    scan = ["scan", "--simulate", "--devices", bench, "--graph", tmp_path / "graph.toml", "--state-dir", tmp_path]
    for _ in range(2):
        result = CliRunner().invoke(main, [*map(str, scan), "--add"])
        assert result.exit_code == 0, result.output
    assert "perhaps hwmon" in result.output
    assert "rpi_volt" not in result.output
    added = parse_graph((tmp_path / "graph.toml").read_text()).sources[1:]  # A new graph starts with `system`.
    assert {(each.driver_name, each.driver.name, each.driver.address) for each in added} == {
        *(("iio", f"dht11@{pin}", None) for pin in (4, 11)),
        ("iio", None, 0x40),
        ("hwmon", "sht4x", 0x44),
    }
    assert len(added) == 4
