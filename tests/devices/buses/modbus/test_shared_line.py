"""Simulated units on the virtual clock: echoes, late replies, dead units."""

import asyncio
import random
from collections import Counter
from itertools import pairwise

import pytest

from support.gateway import VirtualRun
from tickgate.devices.buses.modbus.reply_finder import ReplyFinder
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.kit.modbus_frames import READ, rtu_frame

SERIAL, TCP, CONVERTER = 'port = "/dev/ttyUSB0"', 'host = "meter.invalid"', 'host = "meter.invalid"\nframing = "rtu"'
EVERYWHERE = pytest.mark.parametrize("where", [SERIAL, TCP, CONVERTER], ids=["serial", "tcp", "converter"])
TWO_ALIKE = """registers.a = { address = 0, type = "float32" }
registers.b = { address = 100, type = "float32" }
sim.values = { a = 1, b = 2 }"""


def source(unit_id, *lines, where=SERIAL, registers=TWO_ALIKE, name=None):
    head = f'[source.{name or f"u{unit_id}"}]\ndriver = "modbus"\nunit_id = {unit_id}\nevery = "1s"'
    return "\n".join([head, where, registers, *lines, ""])


def counts(run):
    return Counter(record["source"] for record in run.records)


def listen(model, hear):
    """`hear` is called with each request before the model takes it."""
    receive = model.receive
    model.receive = lambda data: (hear(data), receive(data))[1]


@EVERYWHERE
@pytest.mark.parametrize("extra", ["", "sim.echo = true"])
def test_units_share_a_line_and_one_seed_gives_one_result(where, extra):
    registers = 'registers.v = { register = 30001, type = "float32", typical = 230 }\n'
    registers += 'registers.e = { register = 30009, kind = "counter" }'
    text = "".join(source(unit_id, extra, where=where, registers=registers) for unit_id in (1, 2))
    first, second = ([(r["time"], r["values"]) for r in VirtualRun(text).run_for(19.5).records] for _ in range(2))
    assert first == second
    assert len(first) == 40
    assert all(220 < values["v"] < 240 for _, values in first)
    assert first[-1][1]["e"] > first[0][1]["e"]


@EVERYWHERE
@pytest.mark.parametrize("seed", range(3))
def test_a_late_reply_is_never_taken_for_the_next_of_equal_length(where, seed):
    chance, busy_until = random.Random(seed), [0.0]

    async def script(run):
        model, loop = run.machine.devices["u1"].model, asyncio.get_running_loop()

        def dawdle(request):  # It answers in order, however late.
            if request[0] != 1:
                return
            delay = chance.uniform(0.5, 2.5) if chance.random() < 0.15 else 0.02
            busy_until[0] = max(busy_until[0], loop.time()) + delay
            model.reply_delay = busy_until[0] - loop.time()

        listen(model, dawdle)
        await asyncio.sleep(200)

    other = source(2, where=where).replace("a = 1, b = 2", "a = 3, b = 4")
    run = VirtualRun(source(1, where=where) + other).play(script)
    assert {(r["source"], *r["values"].values()) for r in run.records} == {("u1", 1, 2), ("u2", 3, 4)}
    assert 60 < counts(run)["u1"] < 200


@EVERYWHERE
def test_four_dead_units_of_twelve_cost_the_others_only_an_occasional_poll(where):
    text = "".join(source(n, f"sim.silent = {str(n % 3 == 0).lower()}", where=where) for n in range(1, 13))
    run = VirtualRun(text).run_for(120)
    assert sorted(counts(run)) == sorted(f"u{n}" for n in range(1, 13) if n % 3)
    assert min(counts(run).values()) >= 119


def test_waiting_for_the_line_does_not_count_against_a_unit():
    run = VirtualRun("".join(source(n, 'sim.reply_delay = "400ms"') for n in range(1, 6))).run_for(4.5)
    assert counts(run) == {f"u{n}": 1 for n in range(1, 6)}


def test_a_silent_unit_keeps_the_port_open_and_is_read_when_it_wakes():
    opened = []

    async def script(run):
        ports = run.machine.hardware(SerialHardware)
        path = ports.path
        ports.path = lambda port: (opened.append(port), path(port))[1]
        await asyncio.sleep(60)
        assert not run.records
        run.machine.devices["u1"].model.silent = False
        await asyncio.sleep(20)

    assert VirtualRun(source(1, "sim.silent = true")).play(script).records
    assert len(opened) == 1


@EVERYWHERE
def test_reading_resumes_after_a_replug(where):
    async def script(run):
        await asyncio.sleep(2.5)
        run.machine.devices["u1"].unplug()
        await asyncio.sleep(10)
        assert len(run.records) == 3
        run.machine.devices["u1"].plug_in()
        await asyncio.sleep(3)

    assert len(VirtualRun(source(1, where=where)).play(script).records) >= 6


@pytest.mark.parametrize(
    ("setting", "gap_s"),
    [
        ("baud = 1200", 35 / 1200),
        ('parity = "even"', 38.5 / 9600),
        ("baud = 115200", 0.00175),
        ('pause = "60ms"', 0.06),
    ],
)
def test_the_line_is_silent_between_a_reply_and_the_next_request(setting, gap_s):
    asked_at = []

    async def script(run):
        listen(run.machine.devices["u1"].model, lambda _: asked_at.append(asyncio.get_running_loop().time()))
        await asyncio.sleep(0.9)

    VirtualRun(source(1, setting) + source(2, setting)).play(script)
    assert [later - earlier - 0.02 for earlier, later in pairwise(asked_at)] == pytest.approx([gap_s] * 3, abs=2e-5)


def test_neighbours_share_a_request_until_the_unit_refuses_the_gap():
    asked = []

    async def script(run):
        listen(run.machine.devices["u1"].model, lambda request: asked.append(READ.unpack(request[1:-2])[1:]))
        await asyncio.sleep(1.5)

    registers = "registers = { a.address = 0, b.address = 1, c.address = 5 }"
    assert len(VirtualRun(source(1, "sim.refuse_gaps = true", registers=registers)).play(script).records) == 2
    assert asked == [(0, 6), (0, 2), (5, 1), (0, 2), (5, 1)]


@EVERYWHERE
def test_a_damaged_reply_is_counted_and_costs_no_more_than_its_reading(where):
    async def script(run):
        model = run.machine.devices["u1"].model
        receive = model.receive
        model.receive = lambda data: (reply := receive(data))[:3] + reply[4:]
        await asyncio.sleep(0.9)
        assert (run.records, run.node("u1").counts.bad_frames) == ([], 1)
        model.receive = receive
        await asyncio.sleep(1.6)

    assert [r["values"] for r in VirtualRun(source(1, where=where)).play(script).records][:1] == [{"a": 1, "b": 2}]


@pytest.mark.parametrize(("where", "ms"), [(TCP, 40), (CONVERTER, 70)])  # A converter may greet, so it is heard first.
def test_a_host_that_drops_idle_connections_costs_no_reading(where, ms):
    async def script(run):
        await asyncio.sleep(0.5)
        for _ in range(3):
            run.machine.devices["u1"].unplug()
            run.machine.devices["u1"].plug_in()
            await asyncio.sleep(1)

    times = [record["time"][17:23] for record in VirtualRun(source(1, where=where)).play(script).records]
    assert times == [f"0{second}.0{ms}" for second in range(4)]


def test_two_sources_may_read_one_unit():
    more = "registers.c = { address = 2, bits = [4, 7] }\nregisters.d = { address = 2, bits = 0, type = 'bool' }"
    text = source(1) + source(1, "sim.values = { c = 9, d = true }", registers=more, name="more")
    assert [r["values"] for r in VirtualRun(text).run_for(0.5).records] == [{"c": 9, "d": True}, {"a": 1, "b": 2}]


def test_an_echo_that_is_a_valid_reply_is_not_taken_for_one():
    lookalikes = [rtu_frame(1, READ.pack(1, 0x0300, 24))]
    lookalikes += [
        r for at in range(0x200, 0x300) for n in range(1, 9) if not (r := rtu_frame(n, READ.pack(3, at, 1)))[7]
    ]
    assert len(lookalikes) > 1
    for request in lookalikes:
        finder, reply = ReplyFinder(request), rtu_frame(request[0], request[1:3] + b"\x55" * request[2])
        assert [frame for byte in request + reply for frame in finder.feed(bytes([byte]))] == [reply]


def test_a_reply_is_found_in_noise_in_any_pieces_and_never_with_a_flipped_bit():
    chance, request = random.Random(1), rtu_frame(1, READ.pack(4, 0, 10))
    for _ in range(300):
        reply = rtu_frame(1, b"\x04\x14" + chance.randbytes(20))
        damaged = (int.from_bytes(reply) ^ 1 << chance.randrange(8 * len(reply))).to_bytes(len(reply))
        heard = chance.choice([b"", request]) + chance.randbytes(chance.randrange(40)) + damaged + reply
        finder, size = ReplyFinder(request), chance.randint(1, 30)
        assert [frame for at in range(0, len(heard), size) for frame in finder.feed(heard[at : at + size])] == [reply]
