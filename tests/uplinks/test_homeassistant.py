"""Home Assistant's discovery rules, as of 2026.12. `tools/check_homeassistant.py` asks the real program."""

import json
import re
from dataclasses import replace

import pytest
from paho.mqtt.publish import single

from support.mosquitto import Mosquitto, Subscriber
from support.process import GatewayProcess, Pty, numbered
from support.records import record
from support.servers import wait_until
from tickgate.config.catalogue import DRIVERS, load_driver
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit import SourceView, UplinkContext
from tickgate.readings import Field, Stats
from tickgate.uplinks.homeassistant.device import Topics
from tickgate.uplinks.homeassistant.discovery import DiscoveryState

MASS_IN_AIR = "\N{MICRO SIGN}g/m³"  # The only spelling that releases up to 2025.7 take.
NO_CLASS = ("tds", "ethanol", "h2", "o2", "concentration")  # In ppm, of things that Home Assistant has no class for.
UNITS_BY_CLASS = {
    "apparent_power": "VA",
    "battery": "%",
    "carbon_dioxide": "ppm",
    "conductivity": "\N{MICRO SIGN}S/cm",
    "current": "mA A",
    "data_size": "B kB MB GB",
    "distance": "mm cm m km",
    "duration": "ms s min h d",
    "energy": "Wh kWh MWh J GJ",
    "frequency": "Hz kHz",
    "gas": "m³",
    "humidity": "%",
    "illuminance": "lx",
    "irradiance": "W/m²",
    "ph": "None",
    "pm1": MASS_IN_AIR,
    "pm10": MASS_IN_AIR,
    "pm25": MASS_IN_AIR,
    "power": "mW W kW",
    "power_factor": "% None",
    "precipitation": "mm cm in",
    "precipitation_intensity": "mm/h in/h",
    "pressure": "Pa hPa kPa mbar bar psi",
    "reactive_power": "var",
    "speed": "m/s km/h kn",
    "temperature": "°C °F K",
    "volatile_organic_compounds_parts": "ppm ppb",
    "voltage": "mV V kV",
    "volume": "m³ L",
    "volume_flow_rate": "m³/h L/min",
    "water": "m³ L",
    "weight": "g kg",
    "wind_direction": "°",
    "wind_speed": "m/s km/h kn",
}
GRAPH = """
[gateway]
name = "shed"
[source.rig]
driver = "lines"
port = "rig"
[sink.home]
type = "homeassistant"
url = "{}"
"""


def board(**declared):
    sources = {"air": SourceView(driver="lines", is_up=lambda: True)}
    context = UplinkContext(
        gateway="shed", sink="home", run_blocking=None, fields={("air", None): declared}, sources=sources
    )
    return DiscoveryState(Topics("homeassistant", "ha"), context)


def components(declared):
    shown = board(**declared)
    values = {name: True if field.kind == "state" and not field.unit else 1 for name, field in declared.items()}
    shown.take(replace(record(1), values=values, kinds={name: field.kind for name, field in declared.items()}))
    (message,) = [each for each in shown.owed() if each.topic.endswith("/config")]
    assert re.fullmatch(r"homeassistant/device/[A-Za-z0-9_-]+/config", message.topic)
    config = json.loads(message.payload)
    assert all([config["device"]["identifiers"], config["origin"]["name"], config["availability_mode"] == "all"])
    return {part["state_topic"].removeprefix("ha/shed/air/"): part for part in config["components"].values()}


@pytest.mark.parametrize("driver", [name for name in DRIVERS.names() if getattr(load_driver(name), "fields", 0)])
def test_every_field_of_the_catalogue_has_a_class_that_allows_its_unit(driver):
    declared = load_driver(driver).fields
    parts = components(declared)
    assert len({part["unique_id"] for part in parts.values()}) == len(declared)
    for name, part in parts.items():
        if part["platform"] == "sensor" and (device_class := part.get("device_class")):
            assert str(part.get("unit_of_measurement")) in UNITS_BY_CLASS[device_class].split(), name
            is_total = part.get("state_class") in ("total", "total_increasing")
            assert is_total == (declared[name].kind == "counter"), name
            assert is_total or device_class not in ("energy", "gas", "water") or "state_class" not in part, name
        if declared[name].unit in ("°C", "Pa", "V", "A", "W", "Wh", "ppm", "lx", "Hz") and name not in NO_CLASS:
            assert "device_class" in part, name


@pytest.mark.parametrize(
    ("name", "field", "classes"),
    [
        ("humidity", Field(unit="%"), ("humidity", "measurement")),
        ("state_of_charge", Field(unit="%"), ("battery", "measurement")),
        ("load", Field(unit="%"), (None, "measurement")),
        ("pm2_5", Field(unit="µg/m³"), ("pm25", "measurement")),
        ("energy", Field("counter", "Wh", min=0), ("energy", "total_increasing")),
        ("net_energy", Field("counter", "Wh"), ("energy", "total")),
        ("acceleration_x", Field(unit="g"), (None, "measurement")),
        ("wind_direction", Field("angle"), ("wind_direction", "measurement_angle")),
        ("door", Field("state"), ("door", None)),
        ("door_closed", Field("state"), (None, None)),
    ],
)
def test_a_class_follows_from_unit_kind_and_name(name, field, classes):
    part = components({name: field})[name]
    assert (part.get("device_class"), part.get("state_class")) == classes


@pytest.mark.parametrize(
    ("spellings", "unit", "device_class"),
    [
        ("C,c,degC,deg C,°c,ºC,℃,Celsius", "°C", "temperature"),
        ("F,degF", "°F", "temperature"),
        ("kwh,KWH,kW h", "kWh", "energy"),
        ("hpa,HPA", "hPa", "pressure"),
        ("ug/m3,ug/m^3,\N{GREEK SMALL LETTER MU}g/m³,\N{MICRO SIGN}g/m3", MASS_IN_AIR, "pm25"),
        ("mW", "mW", "power"),
        ("MW", "MW", "power"),
        ("mw", "mw", None),
        ("mWh", "mWh", None),
    ],
)
def test_usual_spellings_of_a_unit_are_understood(spellings, unit, device_class):
    for written in spellings.split(","):
        part = components({"pm2_5": Field(unit=written)})["pm2_5"]
        assert (part["unit_of_measurement"], part.get("device_class")) == (unit, device_class), written


def declared_as(table):
    graph = GRAPH.format("mqtt://127.0.0.1").replace("[sink", f"fields.x = {{ {table} }}\n[sink")
    return parse_graph(graph).sources[0].fields["x"]


@pytest.mark.parametrize(
    ("table", "platform", "device_class", "shown"),
    [
        ('kind = "state", device_class = "door"', "binary_sensor", "door", {1.0: "true", 0.0: "false"}),
        ('device_class = "Garage door"', "binary_sensor", "garage_door", {"OPEN": "true", "ajar": "None"}),
        ("binary = true", "binary_sensor", None, {"off": "false", True: "true"}),
        ('binary = true, device_class = "moisture"', "binary_sensor", "moisture", {1.0: "true"}),
        ('unit = "%", device_class = "moisture"', "sensor", "moisture", {1.5: "1.5"}),
        ('kind = "state", binary = false', "sensor", None, {"idle": "idle"}),
    ],
)
def test_a_field_can_say_that_it_is_binary_and_name_its_class(table, platform, device_class, shown):
    field = declared_as(table)
    state = board(x=field)
    (config,) = [json.loads(each.payload) for each in state.owed() if "shed_air" in each.topic]
    (part,) = config["components"].values()
    assert (part["platform"], part.get("device_class")) == (platform, device_class)
    for second, (value, payload) in enumerate(shown.items()):
        state.take(replace(record(second, x=value), kinds={"x": field.kind}))
        sent = {each.topic: each.payload.decode() for each in state.owed()}
        assert sent["ha/shed/air/x"] == payload
        assert not any(topic.endswith("/config") for topic in sent)


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        ('device_class = "dor"', 'did you mean "door"'),
        ('device_class = "temperature", unit = "V"', "°C, °F, K"),
        ('device_class = "moisture"', "or set binary = true"),
        ('device_class = "power", unit = "W", kind = "counter"', "not for a counter"),
        ('binary = true, kind = "gauge"', 'kind = "state"'),
    ],
)
def test_a_class_that_home_assistant_would_refuse_is_an_error(table, advice):
    with pytest.raises(InvalidGraph, match=advice):
        declared_as(table)


def test_a_merged_record_shows_its_last_value_and_an_older_one_shows_nothing():
    shown, stats = board(level=Field()), Stats.of(1.0)
    stats.absorb(Stats.of(3.0))
    shown.take(replace(record(5, level=2.0), stats={"level": stats}))
    shown.take(record(4, level=9))
    assert [float(each.payload) for each in shown.owed() if each.topic == "ha/shed/air/level"] == [3]


def test_a_value_dated_in_the_future_does_not_outlast_the_next():
    shown = board(level=Field())
    shown.take(record(4 * 10**9, level=9))
    shown.take(record(4, level=3))
    assert [float(each.payload) for each in shown.owed() if each.topic == "ha/shed/air/level"] == [3]


def test_a_spool_is_refused(cli, tmp_path):
    (tmp_path / "graph.toml").write_text(GRAPH.format("mqtt://127.0.0.1") + 'spool = "1MB"')
    checked = cli("check", tmp_path / "graph.toml")
    assert (checked.exit_code, "spool" in checked.stderr) == (78, True)


def test_availability_the_birth_message_an_outage_and_the_will(tmp_path):
    with (
        Mosquitto(tmp_path / "broker") as broker,
        Subscriber(broker, "#") as heard,
        Pty(tmp_path / "rig") as pty,
        GatewayProcess(tmp_path, GRAPH.format(broker.url)) as gateway,
    ):

        def on(level):
            return [payload for topic, payload in heard.messages.copy() if topic.endswith(level)]

        gateway.greet(pty, "rig", b"seq=0\n")
        wait_until(lambda: on("/seq") and on("shed/rig")[-1:] == [b"online"])
        announcements = len(on("/config"))
        single("homeassistant/status", "online", hostname="127.0.0.1", port=broker.port)
        wait_until(lambda: len(on("/config")) > announcements)

        broker.stop()
        gateway.wait_for("sink.down")
        pty.feed(numbered(range(1, 50)))
        broker.start()
        wait_until(lambda: 49 in map(float, on("/seq")))
        assert set(map(float, on("/seq"))) == {0, 49}

        pty.unplug()
        wait_until(lambda: on("shed/rig")[-1] == b"offline")
        assert on("tickgate-ha/shed")[-1] == b"online"
        gateway.kill()
        wait_until(lambda: on("tickgate-ha/shed")[-1] == b"offline")
