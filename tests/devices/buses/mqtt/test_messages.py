"""What `mqtt_json` makes of a message. Each is written after what its maker's devices publish."""

import json

import pytest

from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.devices.buses.mqtt.filters import to_frame
from tickgate.kit import BadFrame
from tickgate.kit.drivers import SENSOR_ID, listen_for_skips

TASMOTA = (
    '{"Time":"2026-03-01T08:00:05","Switch1":"OFF","DS18B20":{"Id":"0119A1B2C3D4","Temperature":-18.4},'
    '"SDS0X1":{"PM2.5":7.1},"ENERGY":{"TotalStartTime":"2025-01-02T10:00:00","Total":12.50,"Power":[61,0]},"TempUnit":"C"}'
)
ZIGBEE = (
    '{"battery":"97.00","contact":false,"state":"ON","system_mode":"off","action":"","voltage":null,'
    '"last_seen":"2026-03-01T08:00:05Z","update":{"state":"idle"},"device_temperature":24}'
)
RTL = '{"time" : "2026-03-01 08:00:05", "model" : "Nexus-TH", "id" : 41, "channel" : 1, "temperature_C" : 3.500}'
SHELLY = '{"id":0,"source":"init","output":true,"apower":8.5,"aenergy":{"total":6.5,"by_minute":[1,2],"minute_ts":1}}'


def plan(topic, keys=""):
    table = f'[source.it]\ndriver = "mqtt_json"\nurl = "mqtt://broker.invalid"\ntopic = {json.dumps(topic)}\n{keys}'
    return parse_graph(table).sources[0]


def decode(topic_filter, payload, keys="", topic=None, skips=None):
    driver = plan(topic_filter, keys).driver
    listen_for_skips(driver, lambda *skip: None if skips is None else skips.append(skip))
    return driver.decode(to_frame(topic or topic_filter, payload.encode(), False))


@pytest.mark.parametrize(
    ("payload", "values"),
    [
        (
            TASMOTA,
            {"switch1": False, "ds18b20_temperature": -18.4, "sds0x1_pm2_5": 7.1, "energy_total": 12.5}
            | {"energy_power_1": 61.0, "energy_power_2": 0.0},
        ),
        (ZIGBEE, {"battery": 97.0, "contact": False, "state": True, "system_mode": "off", "device_temperature": 24.0}),
        (RTL, {"temperature_c": 3.5}),
        (SHELLY, {"output": True, "apower": 8.5, "aenergy_total": 6.5}),
        ("\ufeff 21.5\r\n", {"level": 21.5}),
        ("on", {"level": True}),
        ('{"a": NaN, "b": "\\ud800", "code": "0012"}', {"b": "?", "code": "0012"}),
        ("no such sensor", None),
        ("", None),
    ],
    ids=["tasmota", "zigbee", "rtl_433", "shelly", "number", "switch", "odd", "text", "empty"],
)
def test_with_no_field_named_each_reading_is_one(payload, values):
    assert repr(decode("shed/level", payload)) == repr(values)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ('path = "ENERGY.Power[0]"', 61.0),
        ('PATH = " energy.power.1 "', 0.0),
        ('path = "SDS0X1.PM2.5"', 7.1),
        ("path = '$.SDS0X1[\"PM2.5\"]'", 7.1),
        ('path = "Switch1"', False),
        ('path = "Switch1", kind = "gauge"', 0.0),
        ('path = "ENERGY.Total", text = true', "12.50"),
    ],
)
def test_a_path_picks_one_value_and_leaves_the_rest(field, value):
    assert repr(decode("tele/a/SENSOR", TASMOTA, f"fields.x = {{ {field} }}")) == repr({"x": value})


def test_a_path_brings_the_unit_and_kind_that_its_name_fixes():
    fields = plan("a", 'fields.e = { path = "ENERGY.Total", convert = "Wh" }').fields
    assert [(name, field.kind, field.unit) for name, field in fields.items()] == [("e", "counter", "Wh")]


def test_a_field_with_no_path_leaves_the_others_in():
    assert decode("a", SHELLY, "fields.APOWER = { scale = 2 }").keys() == {"output", "apower", "aenergy_total"}
    assert decode("a", SHELLY, "fields.apower = {}\nonly_declared = true") == {"apower": 8.5}
    assert decode("a/b", "4", "fields.depth = {}") == {"depth": 4.0}


def test_a_path_that_is_not_there_is_told_with_those_that_are():
    skips = []
    keys = 'fields.x = { path = "power" }\nfields.y = { path = "output" }'
    assert decode("a", SHELLY, keys, skips=skips) == {"y": True}
    assert [skip[1:] for skip in skips] == [
        ("power", 'No message has had field "x". Set its `path` to one of: output, apower, aenergy.total.')
    ]


@pytest.mark.parametrize(
    ("topic_filter", "keys", "topic", "payload", "device", "field"),
    [
        ("tele/+/SENSOR", "", "tele/pump/SENSOR", '{"t":1}', "pump", "t"),
        ("zigbee2mqtt/#", "", "zigbee2mqtt/shed/door", '{"t":1}', "shed-door", "t"),
        ("home/#", "", "home/shed/level", "1", "shed", "level"),
        ("shellies/+/#", "", "shellies/pump/relay/0/power", "1", "pump", "relay_0_power"),
        ("shellies/+/#", 'fields.p.path = "relay.0.power"', "shellies/pump/relay/0/power", "1", "pump", "p"),
        ("home/+", "split_by = false", "home/level", "1", None, "level"),
        ("rtl_433/+/events", 'split_by = "model, id"', "rtl_433/pi/events", RTL, "Nexus-TH-41", "temperature_c"),
    ],
)
def test_wildcards_or_values_name_the_device(topic_filter, keys, topic, payload, device, field):
    values = decode(topic_filter, payload, keys, topic)
    assert (values.pop(SENSOR_ID, None), [*values]) == (device, [field])


def test_check_warns_of_a_password_and_refuses_one_client_id_for_two_connections():
    table = '[source.{}]\ndriver = "mqtt_json"\nurl = "mqtt://{}:pw@b"\ntopic = "t"\nclient_id = "me"\n'.format
    assert "holds a password" in str(parse_graph(table("one", "pi") + table("two", "pi")).warnings)
    with pytest.raises(InvalidGraph, match="evict"):
        parse_graph(table("one", "pi") + table("two", "other"))


def test_a_gateways_own_record_does_not_go_round():
    assert decode("a", '[{"gateway":"g","source":"s","id":"1","values":{"t":1}}]') is None


@pytest.mark.parametrize(
    ("payload", "words"),
    [('{"a":', "broken JSON"), ("[" * 9 + "]" * 9, "deep"), ("[" * 60000, "deep"), ("1" * 70000, "over 64 KiB")],
    ids=["cut", "deep", "very deep", "long"],
)
def test_a_bad_message_names_its_fault(payload, words):
    with pytest.raises(BadFrame, match=words):
        decode("a", payload)


@pytest.mark.parametrize(
    ("topic", "keys", "words"),
    [
        ([], "", '"topic" is missing'),
        ("a/#/b", "", "# comes last"),
        ("a/*", "", "no wildcard in MQTT"),
        (["a/+", "b"], "", "every topic has one"),
        ("a", 'devices = ["x"]', "one device"),
        ("a", 'availability = "a/+"', "names the same device"),
        ("a", "fields.x = { path = 5 }", ":5: source.it.fields.x.path: give the keys"),
    ],
)
def test_check_names_a_mistake(topic, keys, words):
    with pytest.raises(InvalidGraph, match=words):
        plan(topic, keys)
