from random import Random

import pytest

from conformance.rig import play
from conformance.seals import SEALS
from conformance.table import DRIVERS
from support.shared import vectors
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit import BadFrame
from tickgate_drivers.voltronic_pi30.driver import VoltronicPi30

(SERIAL,) = [facts for facts in DRIVERS if facts.name == "voltronic_pi30"]
TABLE = '[source.device]\ndriver = "voltronic_pi30"\n'
STATUS = b"(230.0 50.0 230.0 50.0 0161 0119 003 460 57.50 012 100 0069 0014 103.8 57.45 00000 00110110 00 00 00856 010"
both = pytest.mark.parametrize("on_usb", [False, True], ids=["serial", "usb"])


class OnUsb:
    def __init__(self, sim):
        self.graph = SERIAL.but(sim=sim).graph.replace("port =", "# port =")


def sealed(text):
    return SEALS["pi30"](text + b"..\r")


def polled(on_usb, answers=None, count=1, **sim):
    """`answers` replace the model's, by the first four letters of the query."""

    async def run(rig):
        rig.wire = lambda request, reply: (answers or {}).get(request[:4], reply)
        for _ in range(count):
            await rig.outcome()

    rig = play(OnUsb(sim) if on_usb else SERIAL.but(sim=sim), run)
    assert {request.rstrip(b"\0").hex() for request in rig.requests} <= {"5150494753b7a90d", "514d4f4449c10d"}
    return rig


@both
@pytest.mark.parametrize("case", vectors("voltronic_pi30"))
def test_real_bytes_are_read_on_either_socket_whatever_follows_them(on_usb, case):
    real = bytes.fromhex(case["input"]["hex"])
    rig = polled(on_usb, {b"QPIG": real + b"0 (\r0"[: -len(real) % 8]})
    if case["expect"].get("nak"):
        assert "refused QPIGS" in rig.failures[0]
    else:
        assert rig.readings[0].items() >= case["expect"].items()


@both
@pytest.mark.parametrize("sim", [{"columns": 17}, {"columns": 24, "pv_tenths": True}, {"has_mode": False}], ids=str)
def test_a_model_lacks_only_what_it_does_not_send(on_usb, sim):
    rig = polled(on_usb, count=3, **sim)
    lacks = {"pv_power"} if sim.get("columns") == 17 else set() if "columns" in sim else {"mode"}
    assert [VoltronicPi30.fields.keys() - values.keys() for values in rig.readings] == [lacks] * 3
    assert not rig.counts.omitted_fields


@both
def test_silence_costs_the_mode_alone_or_is_a_failure(on_usb):
    assert "mode" not in polled(on_usb, {b"QMOD": b""}).readings[0]
    assert "does not answer" in polled(on_usb, {b"QPIG": b""}).failures[0]


@both
@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (sealed(b"(224.6 000000 49.9 0006.8 232.4 01594" + b" 057.9" * 15 + b" D---101001"), "PI16"),
        (b"(230.0 230.0 230.0 010 50.0 13.6 25.0 00001001\r", "megatec_ups"),
        (sealed(STATUS).replace(b"57.50", b"57.51"), "wrong CRC"),
        (sealed(STATUS)[:40], "bytes came"),
    ],
    ids=["PI16", "Q1", "damaged", "cut"],
)
def test_a_look_alike_or_a_damaged_reply_is_no_reading(on_usb, reply, advice):
    rig = polled(on_usb, {b"QPIG": reply})
    assert (rig.readings, rig.counts.bad_frames) == ([], 1)
    assert advice in rig.failures[0]


def test_a_crc_may_hold_any_byte_and_a_zero_may_be_raised():
    driver, crcs = VoltronicPi30(), set()
    for watts in range(3000):
        reply = sealed(STATUS.replace(b"00856", b"%05d" % watts))
        if crcs >= set(crc := reply[-3:-1]):
            continue
        crcs.update(crc)
        for form in (reply, reply[:-3] + crc.replace(b"\0", b"\1") + b"\r"):
            (text,) = driver.framer().feed(b"QPIGS\xb7\xa9\r\0" + form)
            assert driver.decode(text)["pv_power"] == watts
    assert len(crcs) == 256 - 3


@pytest.mark.parametrize(
    ("keys", "bus"),
    [
        ("", "usb"),
        ('socket = "1-1.3"', "usb"),
        ('usb_id = "0665:5161"', "usb"),
        ('usb_id = "0403:6001"\nsocket = "1-1.3"', "serial"),
        ('port = "/dev/ttyUSB0"', "serial"),
    ],
)
def test_the_keys_choose_the_socket(keys, bus):
    assert parse_graph(TABLE + keys).sources[0].address.bus_name == bus


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ('port = "/dev/hidraw0"', "needs no `port`"),
        ('usb_id = "x"', "hexadecimal"),
        ('replay = "absent.tgr"', "cannot read it"),
        ('[source.ups]\ndriver = "megatec_ups"', "tell them apart"),
    ],
)
def test_a_mistake_in_them_is_explained(keys, advice):
    with pytest.raises(InvalidGraph, match=advice):
        parse_graph(TABLE + keys)


@pytest.mark.parametrize(("keys", "bus"), [("", "usb"), ('port = "/dev/ttyUSB0"', "serial")])
def test_a_replay_is_on_the_socket_that_was_recorded(keys, bus, tmp_path, cli):
    (graph := tmp_path / "graph.toml").write_text(TABLE + keys)
    file = tmp_path / "it.tgr"
    cli("record", graph, "device", "-o", file, "--simulate", "--fast", "--duration", "15s")
    assert parse_graph(f'{TABLE}replay = "{file}"').sources[0].address.bus_name == bus


def test_any_sound_reply_gives_declared_fields_however_it_is_split():
    random, driver, readings = Random(1), VoltronicPi30(), 0
    for _ in range(400):
        cells = STATUS[1:].split()
        for _ in range(random.randrange(4)):
            cells[random.randrange(len(cells))] = random.choice([b"", b"-", b"nan", b"1e9", b"\xb2", b"9" * 30, b"1 2"])
        reply = sealed(b"(" + b" ".join(cells[: random.randrange(14, 30)]))
        framer, cut = driver.framer(), random.randrange(len(reply))
        (text,) = framer.feed(b"x" * 999 + reply[:cut]) + framer.feed(reply[cut:])
        assert not isinstance(text, BadFrame)
        values = driver.decode(text) or {}
        assert values.keys() <= driver.fields.keys()
        assert all(value is None or abs(value) < 1e8 for value in values.values())
        readings += bool(values)
    assert readings > 100
