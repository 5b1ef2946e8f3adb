"""Values that would be taken literally, though their writer meant something else."""

import pytest

from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph

AIR = '[source.air]\ndriver = "bme280"\n'
LINES = '[source.rig]\ndriver = "lines"\n'
MODBUS = '[source.m]\ndriver = "modbus"\nregisters.v = { address = 0 }\n'
MQTT = AIR + '[sink.s]\ntype = "mqtt"\n'
HTTP = AIR + '[sink.s]\ntype = "http"\n'
ALARM = AIR + '[node.low]\ntype = "alarm"\nfield = "temperature"\n'
VARIABLE, TEMPLATE = "does not expand environment variables", "takes no template"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((f'{LINES}port = "{port}"', "a URL") for port in ("socket://h:1", " RFC2217://h", "loop://", "10.0.0.2:23")),
        (MODBUS + 'port = "tcp://meter.invalid:502"', "takes `host`"),
        (LINES + 'port = "${PORT}"', VARIABLE),
        (AIR + '[gateway]\nname = "${SITE:-shed}"', VARIABLE),
        (AIR + 'tags = { site = "north-${SITE}" }', VARIABLE),
        (AIR + 'tags = { site = "{{ site }}" }', TEMPLATE),
        (AIR + '[sink.s]\ntype = "file"\npath = "{source}.csv"', "sink.s.path: {source} would be used as it is"),
        (HTTP + 'url = "http://h.invalid/{field}"', 'sink.s.url: unknown field "field"'),
        (AIR + '[sink.s]\ntype = "otlp"\nurl = "http://h.invalid/{field}"', TEMPLATE),
        (HTTP + 'url = "http://h.invalid"\nheaders = { Authorization = "Bearer ${TOKEN}" }', "`headers_env`"),
        (MQTT + 'url = "mqtt://me:${PASSWORD}@h.invalid"', "`url_env`"),
        (MQTT + 'url = "mqtt://h.invalid"\nclient_id = "{gateway}"', TEMPLATE),
        (MQTT + 'url = "mqtt://h.invalid"\nusername = "me"\npassword_env = "${PASSWORD}"', "bare name"),
        (MQTT + 'url = "mqtt://h.invalid"\nusername = "me"\npassword_file = "${HOME}/p"', VARIABLE),
        ('[source.hub]\ndriver = "mqtt"\nurl = "mqtt://h.invalid"\ntopic = "tickgate/{gateway}/#"', TEMPLATE),
        *((ALARM + f"below = {number}", "no comma") for number in ("11,8", "-1,5  # cold", "1,000.5", '"11,8"')),
        (AIR + "fields.humidity = { min = 0,5, max = 99 }", "no comma"),
        (f"```toml\n{AIR}```", "fence of a Markdown block"),
        ('[source.air]\ndriver = "\uff42\uff4d\uff45280"', 'look-alike letters, so type "bme280"'),
        (AIR + '[gateway]\nname = "a\u200db"', "U+200D is not"),
    ],
)
def test_check_names_the_cause(text, cause):
    with pytest.raises(InvalidGraph) as raised:
        parse_graph(text)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        LINES + 'port = "/dev/serial/by-path/platform-3f980000.usb-usb-0:1.2:1.0-port0"',
        MQTT + 'url = "mqtt://me:a{b}c${d}@h.invalid"\ntopic = "a/{source}/{field}"',
        HTTP + """url = "http://h.invalid"\nheaders = { X-Meta = '{"site": 1}' }""",
        AIR + 'fields.humidity = { unit = "{rev}/min" }',
        AIR + """[node.f]\ntype = "filter"\nwhere = 'temperature != "{none}"'""",
    ],
)
def test_braces_and_colons_that_are_meant_are_kept(text):
    assert parse_graph(text).sources


def test_a_secret_is_not_quoted():
    with pytest.raises(InvalidGraph, match=TEMPLATE) as raised:
        parse_graph(HTTP + 'url = "http://h.invalid"\nheaders = { Authorization = "ab{hunter2}" }')
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("line", ["tags = { a = 1,2b = x }", 'tags = { a = "=1,2", b = x }'])
def test_another_mistake_is_not_blamed_on_a_comma(line):
    with pytest.raises(InvalidGraph, match="straight quotes"):
        parse_graph(AIR + line)
