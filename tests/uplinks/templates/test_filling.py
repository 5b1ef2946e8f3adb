"""What a template makes of one record."""

import json
from dataclasses import replace
from email.parser import HeaderParser
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree as ET

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from support.records import record
from tickgate.uplinks.http.uplink import Http
from tickgate.uplinks.mqtt.uplink import Mqtt

RECORD = replace(record(1767225600.25, t=21.5, n=6.7, door=True, note='a "b"'), id="r-1", tags={"my-site": "north"})


def message(of=RECORD, **keys):
    return Mqtt("mqtt://h.invalid", **keys).messages([of])[0].payload.decode()


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("Frost in {source}: {t:.1f} °C", "Frost in air: 21.5 °C"),
        ("{t * 1.8 + 32} {n:d} {n:03d} {n + 10:x} {door} {door:d}", "70.7 7 007 11 true 1"),
        ("{gateway}/{stream}/{id} {tags.my-site}", "shed//r-1 north"),
        ("{time} {time_ms} {time_ms // 1000:d}", "2026-01-01T00:00:00.250000Z 1767225600250 1767225600"),
        ("{time:%Y-%m-%d %H:%M}", "2026-01-01 00:00"),
        ("{'a:{|}' if source == 'air' else 'b'} {{t}} {{{t}}}", "a:{|} {t} {21.5}"),
        ("{gone:.1f|none}{gone|} {1 / (t - t)|?} {note:.1f|text}", "none ? text"),
        ("[{source}] {note}", '[air] a "b"'),
        ('{{"n": {note}, "s": "<{note}>", "t": {t:.0f}}}', r'{"n": "a \"b\"", "s": "<a \"b\">", "t": 22}'),
    ],
)
def test_a_payload(template, text):
    assert message(payload=template) == text


def test_in_json_a_lone_placeholder_keeps_its_type():
    shape = {"ms": "{time_ms}", "all": "{values}", "on": "{door}", "n": "{n:.0f}", "s": "{t:s}", "pad": "{n:03d}"}
    shape |= {"stream": "{stream}", "text": "{t} C", "fixed": [1, True, {"a": "b"}], "or": "{gone|null}"}
    assert message(json=shape) == (
        r'{"ms":1767225600250,"all":{"t":21.5,"n":6.7,"door":true,"note":"a \"b\""},"on":true,"n":7,"s":"21.5",'
        '"pad":"007","stream":null,"text":"21.5 C","fixed":[1,true,{"a":"b"}],"or":null}'
    )


def test_a_key_whose_field_is_lacking_is_left_out():
    assert message(json={"a": "{gone}", "b": ["{gone} C", "{t}"]}) == '{"b":[null,21.5]}'
    post = Http("http://h.invalid/in?v=1", method="GET", query={"a": "{gone}", "b": "{t}"})._post_of([RECORD], {})
    assert post == ("GET", "/in?v=1&b=21.5", {}, None)


def test_a_batch_is_an_array_of_the_filled_json():
    (sent,) = Mqtt("mqtt://h.invalid", json={"t": "{t}"}, batch=True).messages([RECORD, RECORD])
    assert sent.payload == b'[{"t":21.5},{"t":21.5}]'


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"payload": "{t} {gone}"}, 'its `payload` cannot be filled in for source "air": the record has no "gone"'),
        ({"json": {"a": "{1 / (t - t)}"}}, "division by zero"),
        ({"json": {"a": "{note:.1f}"}}, "is text here"),
    ],
)
def test_what_cannot_be_filled_in_says_why(keys, cause):
    with pytest.raises(ValueError, match=cause):
        message(**keys)


def test_a_fixed_query_or_a_header_of_json_leaves_the_batches_alone():
    uplink = Http("http://h.invalid", query={"v": 2}, method="PUT")
    assert (uplink.max_batch_records, uplink._post_of([RECORD] * 2, {})[:2]) == (500, ("PUT", "/?v=2"))
    assert Http('http://h.invalid?m={job="a"}', headers={"X-Meta": '{"a": 1} {a:1}'}).max_batch_records == 500
    assert Http("http://h.invalid/{source}/{t:.0f}")._post_of([RECORD], {}).target == "/air/22"


def web(**keys):
    return Http(keys.pop("url", "http://h.invalid/"), **keys)


IN_URL = web(url="http://h.invalid/a/{note}/z?first={note}", query={"q": "<{note}>", "z": 1}, headers={"A": "<{note}>"})
AS_JSON = [web(json={"lone": "{note}", "in": "<{note}>"}), web(payload='{{"lone": {note}, "in": "<{note}>"}}')]
AS_FORM = web(payload="a={note}&z=1", headers={"Content-Type": "application/x-www-form-urlencoded"})
AS_XML = web(payload='<a b="{note}">{note}</a>', headers={"content-type": "text/xml"})
AWKWARD = st.sampled_from(
    [*"\"\\'{}[],:;&=?#/%+ \r\n\t\0\x7f\x85\u2028<>.", "%0d%0a", "{source}", "\\u", "..", "\ud800"]
)


@given(st.lists(AWKWARD | st.integers(0, 0x10FFFF).map(chr), max_size=12).map("".join))
@example("..")
@example('","admin":true,"x":"')
@example("x\r\nAuthorization: y")
def test_no_text_of_a_device_breaks_out(text):
    records, sent = [record(0, note=text)], text.encode(errors="replace").decode()
    whole = json.loads(json.dumps(text))
    for uplink in AS_JSON:
        assert json.loads(uplink._post_of(records, {}).body) == {"lone": whole, "in": f"<{whole}>"}
    assert parse_qsl(AS_FORM._post_of(records, {}).body.decode(), keep_blank_values=True) == [("a", sent), ("z", "1")]
    if text.isprintable():
        element = ET.fromstring(AS_XML._post_of(records, {}).body)
        assert (element.attrib, element.text or "", len(element)) == ({"b": text}, text, 0)
    if text in ("", ".", ".."):
        with pytest.raises(ValueError, match="another place"):
            IN_URL._post_of(records, {})
        return
    post = IN_URL._post_of(records, {})
    parts = urlsplit(post.target)
    assert [*map(unquote, parts.path.split("/"))] == ["", "a", sent, "z"]
    assert parse_qsl(parts.query) == [("first", sent), ("q", f"<{sent}>"), ("z", "1")]
    header = post.headers["A"]
    assert [(name, unquote(value)) for name, value in HeaderParser().parsestr(f"A: {header}\r\n").items()] == [
        ("A", f"<{sent}>")
    ]
    assert (post.target + header).isascii()
    assert (post.target + header).isprintable()
    assert not set(header) & set('",;\\')
