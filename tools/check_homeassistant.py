"""A real Home Assistant, a real Mosquitto, and a gateway that simulates every driver of the catalogue.

Home Assistant must make an entity of every announced component, give each the value on its topic, and log no warning:
at first, and after it reconnects to a broker that has lost the announcements. A reload that drops a source and a node
must remove their entities and no others. When the gateway is killed, every entity must become unavailable.
Its switch, number and button must command the simulated outputs, and show what those confirm.
Home Assistant needs a newer Python than tickgate, and gets an environment of its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rig import broker, child
from tickgate.config.catalogue import load_driver
from tickgate.kit.drivers import I2CDriver, SerialDevice, SPIDriver
from tickgate.uplinks.homeassistant.chosen_classes import BINARY_CLASSES, SENSOR_UNITS

TOOLS = Path(__file__).resolve().parent
RELEASE = "2026.12.2"
FACTS = sorted(TOOLS.parent.glob("tests/conformance/drivers/*.toml"))
DEVICES = {file.stem: tomllib.loads(file.read_text()) for file in FACTS}

OUTPUTS = ("fan", "lamp", "heater", "speed", "valve")
OWN_FIELDS = """
[source.rig]
driver = "lines"
port = "/dev/rig"
fields.wind_direction = { kind = "angle" }
fields.door = { kind = "state" }
fields.gate = { device_class = "garage_door" }
fields.dust_pm10 = { unit = "ug/m3" }
fields.probe = { unit = "degC" }
fields.button = { kind = "event" }
fields.rain = { kind = "counter", unit = "mm" }
fields.soil = { unit = "%" }
fields.tank_water = { unit = "L" }
fields.odd = { unit = "{{ 1 / 0 }}" }
[node.second]
type = "window"
from = ["rig", "bme280"]
every = "1s"
[node.today]
type = "total"
from = ["ina219", "bme280"]
reset = "day"
fields.energy = { integral = "power", unit = "kWh" }
fields.hours = { time_on = "current", unit = "h" }
fields.low = { min = "temperature" }
[node.frost]
type = "alarm"
from = ["bme280"]
field = "temperature"
below = 60
missing = "1h"
[output.fan]
driver = "gpio"
pin = 5
remote = ["home"]
[output.lamp]
driver = "gpio"
pin = 6
on_when = "bme280.temperature < 60"
remote = ["home"]
[output.heater]
driver = "gpio"
pin = 12
[output.speed]
driver = "modbus"
port = "/dev/drive"
register = 1
scale = 0.1
min = 10
max = 50
safe = 0
unit = "Hz"
remote = ["home"]
[output.valve]
driver = "modbus"
port = "/dev/drive"
register = 2
value = "bme280.humidity"
"""


def catalogue_graph(port: int) -> str:
    text = '[gateway]\nname = "shed"\n'
    for number, name in enumerate(DEVICES):
        driver = load_driver(name)
        table = {"driver": name, "every": "5s", **DEVICES[name].get("options", {})}
        table |= {"port": f"/dev/{name}"} if issubclass(driver, SerialDevice) else {}
        table |= {"bus": number} if issubclass(driver, I2CDriver | SPIDriver) else {}
        text += f"[source.{name}]\n" + "".join(f"{key} = {as_toml(value)}\n" for key, value in table.items())
    text += every_class()
    inputs = json.dumps([*DEVICES, "classes", "rig", "second", "today", *OUTPUTS, "frost"])
    return f'{text}{OWN_FIELDS}[sink.home]\ntype = "homeassistant"\nurl = "mqtt://127.0.0.1:{port}"\nfrom = {inputs}\n'


def without_rig_and_frost(graph: str) -> str:
    """The lamp loses its `remote` too, and the heater goes."""
    graph = graph.replace('60"\nremote = ["home"]', '60"').replace(
        "[output.heater]", "[output.heater]\nenabled = false"
    )
    return graph.replace("[source.rig]", "[source.rig]\nenabled = false").replace(', "frost"]', "]")


def every_class() -> str:
    """A source with a field for each class and unit that a graph file may name."""
    tables: list[dict[str, Any]] = [{"device_class": name, "binary": True} for name in BINARY_CLASSES.split()]
    for name, units in SENSOR_UNITS.items():
        tables += [{"device_class": name, "unit": unit.strip("-")} for unit in units.split()]
    fields = "".join(f"fields.f{number} = {as_toml(table)}\n" for number, table in enumerate(tables))
    return f'[source.classes]\ndriver = "lines"\nport = "/dev/classes"\n{fields}'


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def install(python: str, venv: Path) -> Path:
    interpreter = venv / "bin/python"
    if not interpreter.exists():
        subprocess.run([python, "-m", "venv", venv], check=True)
    packages = [f"homeassistant=={RELEASE}", "paho-mqtt==2.1.0", "aiohasupervisor==0.11.0"]
    subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *packages], check=True)
    return interpreter


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="python3.14", help="the Python for Home Assistant")
    parser.add_argument("--venv", type=Path, default=Path.home() / ".cache/tickgate/homeassistant")
    arguments = parser.parse_args()
    interpreter = install(arguments.python, arguments.venv)
    with tempfile.TemporaryDirectory() as name, broker(folder := Path(name)) as port, ExitStack() as stack:
        (folder / "graph.toml").write_text(catalogue_graph(port))
        (folder / "smaller.toml").write_text(without_rig_and_frost(catalogue_graph(port)))
        (folder / "configuration.yaml").touch()
        run = [sys.executable, "-m", "tickgate", "run", folder / "graph.toml", "--simulate"]
        gateway_pid = stack.enter_context(child(list(map(str, run)), folder / "gateway.log"))
        devices = len(DEVICES) + len(OUTPUTS) + 3  # The two boards, and the gateway itself.
        judge = [interpreter, "-I", TOOLS / "homeassistant_judge.py", folder, port, gateway_pid, devices]
        return subprocess.run(list(map(str, judge)), check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
