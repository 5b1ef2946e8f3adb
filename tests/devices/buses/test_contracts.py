"""What holds for every bus, and for the code around the buses."""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

from support.shared import ROOT
from tickgate.config import catalogue
from tickgate.devices.buses.addresses import Address, address_type
from tickgate.devices.buses.lookup import UnknownBus, bus_names, find_part, has_part
from tickgate.devices.buses.registry import Linker
from tickgate.devices.buses.setup import setups
from tickgate.devices.buses.sim import Simulator
from tickgate.devices.machine import Hardware
from tickgate.kit import Driver, SerialDriver, option

each_bus = pytest.mark.parametrize(
    "bus", [bus for bus in bus_names() if find_part(bus, "address", Address).has_hardware]
)


def descendants(cls):
    return {name for child in cls.__subclasses__() for name in {child.__name__, *descendants(child)}}


def classes_switched_on(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            tested = node.args[1]
        elif isinstance(node, ast.MatchClass):
            tested = node.cls
        elif isinstance(node, ast.Compare) and ast.unparse(node.left).startswith("type("):
            tested = node.comparators[0]
        else:
            continue
        yield from re.findall(r"\w+", ast.unparse(tested))


def test_no_code_switches_on_the_class_of_a_driver_or_an_address():
    catalogue.working_drivers()
    classes = descendants(Driver) | {find_part(bus, "address", Address).__name__ for bus in bus_names()}
    sample = "isinstance(a, kit.I2CDriver | UsbAddress)\ntype(a) is MqttFeed\nmatch a:\n case RecordFeed(): pass"
    assert classes.intersection(classes_switched_on(sample)) == {"I2CDriver", "UsbAddress", "MqttFeed", "RecordFeed"}
    files = (ROOT / "gateway").rglob("*.py")
    assert not [
        (file.name, name) for file in files for name in classes_switched_on(file.read_text()) if name in classes
    ]


@each_bus
def test_its_address_and_its_hardware_bear_the_name_of_its_folder(bus):
    assert find_part(bus, "address", Address).bus_name == find_part(bus, "sim", Simulator).bus_name == bus


@each_bus
def test_its_simulator_leaves_no_way_to_the_real_hardware(bus):
    simulator = find_part(bus, "sim", Simulator)
    if has_part(bus, "link"):
        find_part(bus, "link", Linker)  # It imports whatever hardware the bus has.
    reals = [real for real in Hardware.__subclasses__() if real.bus_name == bus]
    assert len(reals) == (bus != "modbus")  # Its bytes all go through a serial port or its connection.
    for real in reals:
        methods = {name for name, value in vars(real).items() if callable(value) and not name.startswith("_")}
        assert methods
        assert not [name for name in methods if getattr(simulator, name) is getattr(real, name)]


@pytest.mark.parametrize(
    ("declared", "line"),
    [
        ("device_classes", r"^DeviceAllow=(?:char-)?(\S+) rw$"),
        ("kernel_modules", r"(?<=^Wants=).*"),
        ("kernel_modules", r"(?<=^After=)modprobe.*"),
    ],
)
def test_the_unit_grants_what_the_buses_need_and_no_more(declared, line):
    found = " ".join(re.findall(line, (ROOT / "systemd/tickgate.service").read_text(), re.MULTILINE)).split()
    granted = {word.removeprefix("modprobe@").removesuffix(".service") for word in found}
    assert granted == {name for setup in setups().values() for name in getattr(setup, declared)}


def test_a_bus_with_device_files_names_their_group():
    assert all(setup.group for setup in setups().values() if setup.device_classes)


def test_a_bus_that_has_no_folder_is_an_error():
    class Lost(Driver):
        _bus_name, _read_mode = "can", "polled"

    with pytest.raises(UnknownBus, match='class Lost is on bus "can"'):
        address_type(Lost)


def test_a_drivers_own_names_do_not_change_its_bus():
    @dataclass
    class Bridge(SerialDriver):
        bus: str = option("i2c", help="What is behind it.")
        mode: str = option("streaming", help="How that talks.")

    assert address_type(Bridge).bus_name == "serial"


@pytest.mark.parametrize("command", [["check", "graph.toml"], ["drivers", "bare"]])
def test_a_driver_on_no_bus_is_refused_with_the_fix(tmp_path, command):
    (tmp_path / "bare.py").write_text("from tickgate.kit import Driver\nclass Bare(Driver): pass\n")
    (tmp_path / "bare-1.dist-info").mkdir()
    (tmp_path / "bare-1.dist-info/METADATA").write_text("Name: bare\nVersion: 1\n")
    (tmp_path / "bare-1.dist-info/entry_points.txt").write_text("[tickgate.drivers]\nbare = bare:Bare\n")
    (tmp_path / "graph.toml").write_text('[source.it]\ndriver = "bare"\nport = "/dev/ttyUSB0"\n')
    done = subprocess.run([sys.executable, "-m", "tickgate", *command], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert "class Bare does not say which bus it is on. Derive it from" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("table", "folders", "libraries"),
    [
        ('driver = "lines"\nport = "/dev/absent"', {"serial"}, {"serial"}),
        ('driver = "lines"\nhost = "127.0.0.1"\nport = 2000', {"serial"}, set()),
        ('driver = "bme280"\nbus = "/dev/absent"', {"i2c"}, {"smbus2"}),
        ('driver = "sdm120"\nhost = "127.0.0.1"', {"modbus", "serial"}, set()),
    ],
)
def test_a_gateway_imports_only_what_its_buses_need_to_run(table, folders, libraries):
    program = (
        "import sys, tickgate.cli.main, tickgate.service.process.lifecycle;"
        "from tickgate.config.graph import parse_graph; from tickgate.devices.machine import Machine;"
        "from tickgate.service.gateway import Gateway;"
        "Gateway(parse_graph(sys.argv[1]), Machine(), None); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program, f"[source.it]\n{table}"], text=True).split()
    parts = {part for name in modules if name.startswith("tickgate.devices.buses.") for part in name.split(".")}
    assert parts & {*bus_names(), "sim", "recording", "setup", "scan"} == folders
    assert {"serial", "smbus2", "usb"}.intersection(modules) == libraries
