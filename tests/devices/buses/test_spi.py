"""The SPI bus: its keys, its errors, and its part in `doctor`, `scan` and drills. tests/system has the real spidev."""

import asyncio
import errno
import os
from pathlib import Path

import pytest

from support.gateway import VirtualRun
from tickgate.cli.setup.checks import check_devices
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.devices.buses.registry import Buses
from tickgate.devices.buses.setup import Search
from tickgate.devices.buses.spi.link import SPIHardware
from tickgate.devices.buses.spi.setup import SPISetup
from tickgate.devices.host import Host
from tickgate.devices.machine import Machine
from tickgate.kit import Unreachable

SOIL = '[source.soil]\ndriver = "mcp3008"\n'
KILN = '[source.kiln]\ndriver = "max31865"\n'
PI = {"proc/device-tree/model": "Raspberry Pi 4 Model B\0"}
CONFIG = "boot/firmware/config.txt"


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (SOIL + KILN, 'spidev0.0 is also the chip select of source "soil"'),
        (SOIL + "chip_select = 1\n" + KILN + 'bus = "/dev/spidev0.1"', "also the chip select"),
        (SOIL + 'bus = "/dev/spidev0.0"\nchip_select = 1', "names a chip select already"),
        (SOIL + 'bus = "spi0"', "a number such as 0, or a path"),
        (SOIL + "speed_hz = 1", "speed_hz"),
    ],
)
def test_check_refuses_what_cannot_work(graph, message):
    with pytest.raises(InvalidGraph, match=message):
        parse_graph(graph)


def test_each_chip_is_asked_in_its_own_mode_and_at_its_own_speed():
    asked = set()

    def listen(machine):
        for name, device in machine.devices.items():
            real = device.model.transfer
            device.model.transfer = lambda data, *how, name=name, real=real: asked.add((name, *how)) or real(data, *how)

    run = VirtualRun(SOIL + "speed_hz = 50_000\n" + KILN + "chip_select = 1", prepare=listen).run_for(1)
    assert asked == {("soil", 0, 50_000), ("kiln", 1, 1_000_000)}
    assert {record["source"] for record in run.records} == {"soil", "kiln"}


@pytest.mark.parametrize(("name", "message"), [("absent", "no such device.*do_spi 0"), ("plain", "not an SPI device")])
def test_the_real_kernels_refusal_comes_with_its_fix_and_leaves_nothing_open(tmp_path, name, message):
    (tmp_path / "plain").touch()
    (source,) = parse_graph(SOIL + f'bus = "{tmp_path / name}"').sources

    async def read():
        link = Buses(Machine()).polled_link(source.driver, source.address)
        with pytest.raises(Unreachable, match=message):
            await link.read()
        await link.close()

    asyncio.run(read())
    assert tmp_path / name not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (errno.EINVAL, "refuses SPI mode 1 at 1000000 Hz"),
        (errno.EACCES, 'to group "spi"'),
        (errno.EPERM, "sandbox denies it"),
        (errno.ETIMEDOUT, "is stuck"),
        (errno.EIO, "the transfer failed"),
    ],
)
def test_a_failed_ioctl_is_the_sources_reason(code, message):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    run = VirtualRun(KILN, prepare=lambda machine: setattr(machine.hardware(SPIHardware), "ioctl", fail)).run_for(1)
    assert message in run.node("kiln").health.reason


@pytest.mark.parametrize(
    ("files", "cause", "fix"),
    [
        (PI | {CONFIG: "#dtparam=spi=on\n"}, "SPI is not enabled", "do_spi 0"),
        (PI | {CONFIG: "dtparam=spi=on\ndtparam=spi=off\n"}, "SPI is not enabled", "do_spi 0"),
        (PI | {CONFIG: "dtparam=audio=on,spi=on\r\n"}, "this machine has: none", "reboot"),
        (PI | {"sys/bus/spi/devices/spi0.0/driver": Path("../../drivers/mcp320x")}, '"mcp320x" has this chip', "iio"),
        (PI | {"sys/bus/spi/devices/spi0.0/modalias": ""}, "module is not loaded", "modprobe spidev"),
        ({"dev/spidev1.0": ""}, "this machine has: spidev1.0", "`chip_select`"),
        ({"dev/spidev0.0": ""}, "SPI is on", ""),
    ],
)
def test_doctor_says_why_there_is_no_device(tmp_path, files, cause, fix):
    for name, content in (files | {"sys/bus/spi/drivers/mcp320x/bind": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(content) if isinstance(content, Path) else (tmp_path / name).write_text(content)
    (finding,) = check_devices(Host(tmp_path), parse_graph(SOIL), None)
    assert (cause in finding.message, fix in finding.fix) == (True, True), finding


def test_scan_lists_each_chip_select_and_sends_nothing():
    async def script(run):
        await asyncio.sleep(1)
        run.machine.hardware(SPIHardware).open = None
        search = Search(run.machine, None, lambda bus: {"mcp3008": None}, {}, 0, print)
        ours, other = await SPISetup().scan([run.plan.sources[0].bus_user], search)
        assert (ours.place, ours.source, ours.driver) == ("/dev/spidev0.0", "soil", "mcp3008")
        assert (other.keys, other.driver, other.candidates) == ({"bus": 1, "chip_select": 2}, None, ["mcp3008"])

    VirtualRun(SOIL + KILN + "bus = 1\nchip_select = 2").play(script)


def test_a_hung_chip_is_reported_holds_up_no_other_and_is_read_again():
    async def script(run):
        run.machine.devices["kiln"].hung_until = run.machine.clock.monotonic() + 30
        await asyncio.sleep(25)
        assert (run.node("kiln").health.state, run.node("soil").counts.readings) == ("down", 3)
        await asyncio.sleep(30)
        assert run.node("kiln").health.state == "up"

    VirtualRun(SOIL + KILN + "chip_select = 1").play(script)
