"""What `check` says of templates."""

import pytest

from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph

GRAPH = """source.air = { driver = "bme280", tags = { site = "north" } }
source.probe = { driver = "lm75" }
source.light = { driver = "bh1750" }
node.frost = { type = "alarm", from = ["air"], field = "temperature", below = 2, missing = "5m" }
sink.all = { type = "stdout", from = ["air", "probe", "light", "frost"] }
[sink.s]
"""
HTTP, MQTT = 'type = "http"\nurl = "http://h.invalid"\n', 'type = "mqtt"\nurl = "mqtt://h.invalid"\n'


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        (
            HTTP + 'payload = "{temprature}"',
            '9: sink.s.payload: unknown field "temprature"; did you mean "temperature"',
        ),
        (HTTP + 'payload = "{sorce}"', 'did you mean "source"'),
        (HTTP + '[sink.s.query]\na = 1\nb = "{aer.pressure}"', '11: sink.s.query.b: unknown source or node "aer"'),
        (
            MQTT + '[sink.s.json]\na = 1\nb.c = ["{pressure:.1q}"]',
            "11: sink.s.json.b.c: {pressure} has the unknown format",
        ),
        (MQTT + 'payload = "{source:.1f}"', "{source} is text"),
        (MQTT + 'payload = "{pressure:9999999f}"', "unknown format"),
        (MQTT + 'payload = "{time:.1f}"', "a time's format"),
        (MQTT + 'payload = "{pressure +}"', "not a valid expression"),
        (MQTT + 'payload = "{pressure.__class__}"', "unknown statistic"),
        (MQTT + "payload = '{\"p\": {pressure}}'", "Write {{ and }}"),
        (MQTT + "payload = '{\"p\": 1}'", "Write {{ and }}"),
        (MQTT + 'payload = "{tags.sight}"', 'no source has the tag "sight"; did you mean "site"'),
        (MQTT + "json.a = 2026-01-01", "JSON has no such value"),
        (MQTT + 'payload = ""\njson = {}', "not both"),
        (MQTT + 'payload = ""\ntopic = "a/{field}"', "take out {field}"),
        (MQTT + 'from = ["frost"]\npayload = "{temperature}"', 'give node "frost" include = ["temperature"]'),
        (MQTT + 'payload = "{pressure} {illuminance}"', "as in light.illuminance and air.pressure"),
        (MQTT + 'payload = "{light.illuminance} {temperature}"', "Write air.temperature or probe.temperature"),
        (HTTP + 'method = "get"\npayload = ""', "a GET has no body"),
        (HTTP + 'query.key = "${MY_KEY}"', "does not expand environment variables"),
        (HTTP + 'payload = "{source}"\nmax_records = 9', "each record is a request"),
        (HTTP + 'payload = "a{source}"\nheaders.Content-Type = "application/json"', "would not be valid JSON"),
        ('type = "http"\nurl = "http://{source}.invalid/"', "host and port take no"),
    ],
)
def test_an_error_has_its_cause_and_its_line(keys, error):
    with pytest.raises(InvalidGraph) as raised:
        parse_graph(GRAPH + keys)
    assert error in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ('payload = "{temperature} {pressure}"', 'records of "probe" have no "pressure"'),
        ('from = ["frost"]\npayload = "{frost}"', 'the event "frost_missing" would never be sent'),
        ('query = { PASSWORD = "hunter2", p = "{pressure}" }', "holds a secret"),
        ('from = ["frost"]\npayload = "{frost|}{frost_missing|}"', None),
        ('payload = "{temperature} {tags.site}"', None),
    ],
)
def test_a_warning(keys, warning):
    warnings = parse_graph(GRAPH + HTTP + keys).warnings
    assert [warning in each for each in warnings] == ([True] if warning else []), warnings
