"""SPI under the installed unit, through a real kernel's spidev. modules/spi-chips.c plays the chips.

An I2C switch shares the boot.
"""

import json
import shlex

import pytest

from system.guest import eventually

CHIPS = "/sys/module/spi_chips/parameters"
COUNTS = [0, 1, 170, 341, 512, 678, 1022, 1023]
GRAPH = """
source.soil = { driver = "mcp3008", channel = [0, 1, 2, 3, 4, 5, 6, 7], speed_hz = 250_000, every = "2s" }
source.kettle = { driver = "max31865", chip_select = 2, reference_ohms = 400, every = "2s" }
sink.cloud = { type = "mqtt", url = "mqtt://broker.local" }
"""


@pytest.fixture(scope="module", autouse=True)
def installed(booted):
    booted.run(f"modprobe spi-chips counts={','.join(map(str, COUNTS))} rtd=0x58a4 && udevadm settle")
    booted.install_quickly()
    booted.run(f"printf %s {shlex.quote(GRAPH)} > /etc/tickgate/graph.toml && systemctl restart tickgate")


def test_the_service_reads_the_counts_that_the_kernels_own_driver_does(shed):
    values = shed.hears_more("soil")[-1]["values"]
    theirs = shed.run("cat /sys/bus/spi/devices/spi0.1/iio:device*/in_voltage?_raw").split()
    assert [values[f"count_{channel}"] for channel in range(8)] == list(map(int, theirs)) == COUNTS
    assert int(shed.run(f"cat {CHIPS}/speed_hz")) == 250_000


def test_a_chip_that_needs_mode_1_is_read_on_the_same_bus(shed):
    assert shed.hears_more("kettle")[-1]["values"]["temperature"] == pytest.approx(100, abs=0.05)


def test_chips_that_go_are_reported_and_are_read_again_on_their_return(shed):
    shed.run(f"echo 1 > {CHIPS}/unplugged")
    eventually(lambda: {each["state"] for each in shed.status()["sources"].values()} == {"down"}, "both to be down")
    shed.run(f"echo 0 > {CHIPS}/unplugged")
    assert shed.hears_more("soil")


def test_scan_lists_the_chip_selects_and_doctor_names_the_kernels_driver(shed):
    found = json.loads(shed.run("tickgate scan --json --listen 0.1s 2>/dev/null"))
    ours = {each["place"]: each["source"] for each in found if each["bus"] == "spi"}
    assert ours == {"/dev/spidev0.0": "soil", "/dev/spidev0.2": "kettle"}
    shed.run("""echo 'source.adc = { driver = "mcp3008", chip_select = 1 }' > /tmp/taken.toml""")
    assert 'driver "mcp320x" has this chip' in shed.attempt("tickgate doctor /tmp/taken.toml")[1]


def test_two_chips_share_an_address_behind_an_i2c_switch(shed):
    def tables(keys):
        table = 'source.bed{0} = {{ driver = "mcp9808", mux.channel = {0}, sim.values.temperature = {0}{1} }}\n'
        return "".join(table.format(channel, keys) for channel in (2, 5))

    shed.plug_model("chips", 0, tables(""))
    adapter = eventually(lambda: shed.attempt("grep -ls tiny /sys/class/i2c-dev/*/name")[1], "the I2C adapter")
    keys = f', every = "2s", bus = {adapter.split("/")[4].removeprefix("i2c-")}'
    shed.run(f"udevadm settle && printf %s {shlex.quote(tables(keys))} >> /etc/tickgate/graph.toml && tickgate reload")
    for channel in (2, 5):
        assert {record["values"]["temperature"] for record in shed.hears_more(f"bed{channel}")} == {channel}
