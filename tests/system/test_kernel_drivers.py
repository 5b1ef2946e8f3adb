"""The kernel's own IIO and hwmon drivers on the project's simulated chips, read by the installed service."""

import json

import pytest

from system.guest import eventually

CHIPS = """
[source]
air = { driver = "bme280", sim.values = { temperature = 21.5, humidity = 40, pressure = 100900 } }
light = { driver = "bh1750", sim.values.illuminance = 250 }
adc = { driver = "ads1115", sim.values.voltage_a0 = 1.25 }
shelf = { driver = "sht4x", sim.values = { temperature = -3.25, humidity = 71 } }
tank = { driver = "lm75", address = 0x4f, sim.values.temperature = 55.5 }
"""
# By address: the kernel's name for the chip, our driver, and what it must read.
BOUND = {
    0x76: ("bme280", "iio", {"temperature": 21.5, "humidity": 40, "pressure": 100900}),
    0x23: ("bh1750", "iio", {"illuminance": 250}),
    0x48: ("ads1115", "iio", {"voltage_0": 1.25}),
    0x44: ("sht4x", "hwmon", {"temperature": -3.25, "humidity": 71}),
    0x4F: ("lm75", "hwmon", {"temperature": 55.5}),
}
FIND_BUS = "dirname $(grep -l tiny /sys/bus/i2c/devices/i2c-*/name)"
NUMBERS = "readlink /sys/bus/iio/devices/iio:device0"


def bind(shed, addresses):
    bus = shed.run(FIND_BUS).strip()
    for address in addresses:
        shed.run(f"echo {BOUND[address][0]} {address:#x} > {bus}/new_device")
        eventually(lambda address=address: shed.attempt(f"ls {bus}/*-{address:04x}/driver")[0] == 0, "its driver")


def all_are(shed, sources, state):
    """The status of each source, by its chip's address, once all are in that state."""

    def look():
        parts = shed.status()["sources"]
        return all(parts[name]["state"] == state for name in sources.values()) and parts

    parts = eventually(look, f"the sources to be {state}")
    return {address: parts[name] for address, name in sources.items()}


def assert_all_are_read(shed, sources):
    def look():
        parts = all_are(shed, sources, "up")
        return parts[0x23]["values"]["illuminance"] and parts  # The kernel's first read is too soon for the model.

    for address, part in eventually(look, "the light").items():
        expected = BOUND[address][2]
        assert {name: part["values"][name] for name in expected} == pytest.approx(expected, rel=0.005)


def test_scan_finds_them_and_the_service_reads_them_even_after_their_numbers_change(shed):
    shed.install_quickly()
    shed.plug_model("chips", 0, CHIPS)
    eventually(lambda: shed.attempt(FIND_BUS)[0] == 0, "the I2C adapter")
    bind(shed, BOUND)
    output = shed.run("tickgate scan --add --json 2>/dev/null")
    found = {each["keys"].get("address"): each for each in json.loads(output[output.index("[\n") :])}
    assert {address: found[address]["driver"] for address in BOUND} == {at: each[1] for at, each in BOUND.items()}
    sources = {address: found[address]["source"] for address in BOUND}
    assert_all_are_read(shed, sources)
    assert shed.run(f"ps -o user:20= {shed.unit('MainPID')}") == "tickgate\n"

    before, bus = shed.run(NUMBERS), shed.run(FIND_BUS).strip()
    for address in BOUND:
        shed.run(f"echo {address:#x} > {bus}/delete_device")
    all_are(shed, sources, "down")
    bind(shed, reversed(BOUND))
    assert shed.run(NUMBERS) != before
    assert_all_are_read(shed, sources)
