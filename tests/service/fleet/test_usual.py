"""The quick reading of usual messages, against the thorough one."""

import json
from random import Random

import pytest

from tickgate.readings import Record
from tickgate.service.fleet.payloads import Forwarded, read_record, shapes_in
from tickgate.service.fleet.usual import read_usual

TIME_NS = 1_798_228_740_123_456_000
USUAL = [
    Record("shed", "air", "a-1", TIME_NS, {"t": -1.5, "co2": 400, "dew": 0.30000000000000004}),
    Record("a b", "c/d", "a-2", 0, {"on": True, "mode": "", "n": 0}, {"on": "state", "n": "event"}, stream="minute"),
    Record("shed", "air", "a-3", TIME_NS, {"a": 1, "b": "x"}, {"a": "counter"}, {"a": "loft", "b": ""}),
]
PLAIN = USUAL[0].to_json()


def members(text):
    """Unlike a dict, it shows a name that is there twice, and the order."""
    return json.loads(text, object_pairs_hook=list)


def agrees(payload):
    """Whether the quick reading took it. If so, it must give what the thorough one does."""
    if (quick := read_usual(payload, Forwarded)) is None:
        return False
    (shape,) = shapes_in(payload)
    thorough = read_record(shape, Forwarded)
    assert repr(quick) == repr(thorough)
    assert members(quick.to_json()) == members(thorough.to_json())
    return True


@pytest.mark.parametrize("record", USUAL)
def test_what_a_gateway_writes_is_usual(record):
    assert read_usual(record.to_json().encode()) == record
    assert read_usual(record.to_json().encode(), Forwarded).text == record.to_json()


def test_it_agrees_however_a_message_is_damaged():
    chance, taken = Random(0), 0
    for _ in range(10_000):
        payload = bytearray(chance.choice(USUAL).to_json().encode())
        at = chance.randrange(len(payload) + 1)
        payload[at : at + chance.randrange(2)] = chance.sample(b'"\\:,{}.-e09ab \n\x7f\xe9', chance.randrange(3))
        taken += agrees(bytes(payload))
    assert 300 < taken < 5000


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"co2"', '"t"'),
        ("shed", "x" * 257),
        ("400", "9" * 101),
        ("400", f'"{"x" * 257}"'),
        ("2026", "1969"),
        ("2026", "2263"),
        ("400", "1" + "".join(f',"{n}":1' for n in range(510))),
        ("}}", '},"kinds":{"t":"gauge"}}'),
        ("}}", '},"kinds":{"other":"event"}}'),
        ("}}", '},"tags":{"a":"1","a":"2"}}'),
    ],
    ids=lambda text: text[:20],
)
def test_a_text_that_is_unfit_to_send_on_is_not_kept(old, new):
    assert not hasattr(read_usual(PLAIN.replace(old, new).encode(), Forwarded), "text")
