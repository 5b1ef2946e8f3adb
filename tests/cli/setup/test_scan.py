import json

import pytest

from support.gateway import json_lines, tickgate
from support.process import Pty
from support.shared import capture
from tickgate.cli.setup.drivers import drivers_on
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.devices.buses.usb.port import UsbHardware
from tickgate.devices.buses.usb.sim import SimulatedUsb
from tickgate.devices.machine import Machine

CHIPS = drivers_on("i2c")
WITH_AN_ID = {"atlas_ezo", "bme280", "mcp9808", "mpu6050", "scd4x", "sht3x", "sht4x"}
WITH_AN_ID |= {"bme680", "bmp180", "bmp388", "sen5x", "sps30"}
WITH_AN_ID |= {"htu21d", "ina226", "ina3221", "tsl2591", "veml7700"}
NOT_PROBED = {("ina226", 0x4F)}


@pytest.fixture
def scan(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(devices, *options):
        (tmp_path / "devices.toml").write_text(f"[source]\n{devices}")
        return json.loads(cli("scan", "--simulate", "--devices", "devices.toml", "--json", *options).stdout)

    return run


@pytest.mark.parametrize(
    ("name", "address"), [(n, a) for n, d in CHIPS.items() for a in {d.addresses[0], d.addresses[-1]}]
)
def test_a_chip_is_named_only_by_its_id_and_is_otherwise_among_the_candidates(scan, name, address):
    model = ', model = "aht10"' if (name, address) == ("aht20", 0x39) else ""
    (found,) = scan(f'chip = {{ driver = "{name}", address = {address}{model} }}', "--i2c")
    assert found["keys"] == {"bus": 1, "address": address}
    is_named = name in WITH_AN_ID and (name, address) not in NOT_PROBED
    assert (found["driver"], name in found["candidates"]) == ((name, False) if is_named else (None, True))


def test_i2c_is_probed_only_when_asked(scan):
    assert scan('air = { driver = "bme280" }') == []


@pytest.mark.parametrize("name", ["nmea", "vedirect", "pms5003", "sds011", "dsmr", "uart_distance", "sml", "lines"])
@pytest.mark.parametrize("baud", [None, 38400])
def test_a_device_that_talks_is_found_with_its_baud_rate(scan, name, baud):
    option = f", baud = {baud}" if baud else ""
    (found,) = scan(f'it = {{ driver = "{name}", port = "/dev/serial0"{option} }}', "--listen", "12s")
    assert (found["driver"], found["keys"].get("baud")) == (name, baud)


def test_a_meter_that_sends_its_readout_unasked_gets_the_mode_that_listens(scan):
    (found,) = scan('it = { driver = "iec62056_21", port = "/dev/serial0", mode = "D" }')
    assert (found["driver"], found["keys"]) == ("iec62056_21", {"port": "/dev/serial0", "mode": "D"})


@pytest.mark.parametrize(
    ("table", "note"),
    [('driver = "mhz19"', "silent for 4 s"), ('driver = "nmea", baud = 1200', "nothing that a driver")],
)
def test_it_says_when_it_cannot_tell(scan, table, note):
    (found,) = scan(f'it = {{ {table}, port = "/dev/serial0" }}')
    assert (found["driver"], note in found["note"]) == (None, True)


def test_a_boats_instruments_are_found_with_no_receiver(scan):
    (found,) = scan('it = { driver = "nmea", port = "/dev/serial0", sentences = "instruments" }')
    assert (found["driver"], found["keys"]) == ("nmea", {"port": "/dev/serial0"})


@pytest.mark.parametrize("name", ["megatec_ups", "voltronic_pi30"])
def test_a_usb_id_that_two_drivers_share_is_not_guessed(scan, name):
    (found,) = scan(f'it = {{ driver = "{name}" }}', "--add")
    assert (found["driver"], found["source"], found["candidates"]) == (None, None, ["megatec_ups", "voltronic_pi30"])


def test_twins_are_told_apart_by_their_sockets(scan):
    devices = [f'a{n} = {{ driver = "nmea", usb_id = "1a86:7523", socket = "1-{n}" }}' for n in (1, 2)]
    devices += [f't{n} = {{ driver = "temper", socket = "1-{n}" }}' for n in (3, 4)]
    found = scan("\n".join(devices), "--add")
    assert [(each["source"], each["keys"]["socket"]) for each in found] == [
        ("nmea", "1-1"),
        ("nmea_2", "1-2"),
        ("temper", "1-3"),
        ("temper_2", "1-4"),
    ]


def test_add_writes_sources_that_work_and_only_once(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "perhaps bh1750" in cli("scan", "--simulate", "--i2c", "--add").stdout
    written = (tmp_path / "graph.toml").read_text()
    cli("scan", "--simulate", "--i2c", "--add")
    assert (tmp_path / "graph.toml").read_text() == written
    records = json_lines(tickgate("run", "--simulate", "--fast", "--duration", "20s").stdout)
    found = {"host", "lines", "vedirect", "temper", "ds18b20", "sht4x", "scd4x", "bme280"}
    assert {record["source"] for record in records} == found


@pytest.mark.parametrize(
    "file",
    ["dsmr_v5_iskra.txt", "nmea_rgm3800_cold_start.nmea", "pms5003t.bin", "sds011.bin", "vedirect_mppt_hex_frames.bin"],
)
def test_a_real_devices_bytes_on_a_real_port_are_identified(cli, tmp_path, monkeypatch, file):
    data, watch = capture(file).read_bytes()[:2000], SerialPort._watch
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SerialHardware, "adapters", lambda _: [])
    monkeypatch.setattr(SerialHardware, "other_ports", lambda _: [str(tmp_path / "tty")])
    monkeypatch.setattr(UsbHardware, "backend", lambda _: SimulatedUsb(Machine()).backend())
    with Pty(tmp_path / "tty") as device:
        monkeypatch.setattr(SerialPort, "_watch", lambda port: watch(port) or device.write(data))  # Once it is open.
        found = json.loads(cli("scan", "--json").stdout)
    assert file.startswith(found[0]["driver"])


def test_read_gives_values_with_units_or_the_reason_that_it_cannot(cli, graph_file):
    graph = graph_file('[source.co2]\ndriver = "scd4x"\nbus = "/dev/absent"\nsim.values.co2 = 800\n')
    assert "co2          800 ppm" in cli("read", "co2", "--simulate", "-g", graph).stdout
    assert json.loads(cli("read", "co2", "--simulate", "--json", "-g", graph).stdout)["units"]["co2"] == "ppm"
    assert "raise --timeout" in cli("read", "co2", "--simulate", "--timeout", "1s", "-g", graph).stderr
    assert "no such bus" in cli("read", "co2", "-g", graph).stderr
    assert 'did you mean "co2"' in cli("read", "co", "-g", graph).stderr
