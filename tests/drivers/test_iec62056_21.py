import asyncio
import termios
from functools import partial
from random import Random

import pytest

from conformance.rig import play
from conformance.streams import flipped, in_pieces
from conformance.table import PORT, Facts
from support.shared import vectors
from support.world import FakeWorld
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.kit import BadFrame
from tickgate_drivers.iec62056_21.driver import Iec62056
from tickgate_drivers.iec62056_21.sim import Iec62056Model, data_block

METER = Facts("iec62056_21", "none", options={"every": "5s"})
BLOCK = data_block(["1.8.0(0008048.375*kWh)"])


def decoded(*pieces):
    driver, found = Iec62056(), []
    framer = driver.framer()
    for frame in [frame for piece in pieces for frame in framer.feed(piece)] + framer.finish():
        try:
            found += [] if isinstance(frame, BadFrame) else [driver.decode(frame)]
        except BadFrame:
            continue
    return [values for values in found if values]


def pushed(*lines):
    return "\r\n".join(["/ABCxMETER", "", *lines, "!", ""]).encode()


class Head:
    """A line that takes its time, and on which bytes at another speed than the port's are lost."""

    def __init__(self, rig, answers):
        self._port = rig.machine.hardware(SerialHardware)._ports[PORT]
        self._answers, self.spoiled = answers, []
        rig.wire = self._hear

    def _is_at(self, baud):
        return self._port._ends and termios.tcgetattr(self._port._ends[1])[5] == getattr(termios, f"B{baud}")

    def _hear(self, request, _):
        loop = asyncio.get_running_loop()
        loop.call_later(len(request) / 30, lambda: self._is_at(300) or self.spoiled.append(request))
        at_s = len(request) / 30
        for baud, data in self._answers.get(request, ()):
            at_s += 0.2
            for piece in in_pieces(data, baud // 10):
                loop.call_later(at_s, partial(self._send, baud, piece))
                at_s += len(piece) * 10 / baud
        return b""

    def _send(self, baud, piece):
        if self._is_at(baud):
            self._port.send(piece)


def through_head(answers, count=2, **options):
    async def script(rig):
        head = Head(rig, answers)
        for _ in range(count):
            await rig.reading(patience_s=60)
        assert not head.spoiled

    return play(METER.but(options=options), script)


@pytest.mark.parametrize("case", vectors("iec62056_21"))
def test_real_bytes_decode_whole_and_in_pieces(case):
    given = case["input"]
    data = "".join(step.get("text", "") for step in given.get("exchange", [given])).encode()
    data += bytes.fromhex(given.get("hex", ""))
    (values,) = decoded(data)
    assert {name: values[name] for name in case["expect"]} == pytest.approx(case["expect"])
    assert decoded(*in_pieces(data, 1)) == [values]


@pytest.mark.parametrize("case", [case for case in vectors("iec62056_21") if "mode_c" in (case.id or "mode_c")])
def test_mode_c_acknowledges_at_300_baud_and_then_changes_speed_for_one_readout(case):
    sign_on, acknowledgement = case["input"]["exchange"]
    block = acknowledgement["text"].removeprefix(acknowledgement["request"]).encode()
    answers = {sign_on["request"].encode(): [(300, sign_on["text"].encode())]}
    rig = through_head(answers | {acknowledgement["request"].encode(): [(9600, block)]}, every="20s")
    assert [{name: each[name] for name in case["expect"]} for each in rig.readings] == [case["expect"]] * 2


def test_at_300_baud_a_readout_may_take_far_longer_than_the_timeout():
    block = data_block(["1.8.0(1*kWh)", *[f"1.8.0*{n:02}(0007904.135*kWh)" for n in range(1, 40)]])
    answers = {b"/?!\r\n": [(300, b"/ISk5MT174\r\n")], b"\x06000\r\n": [(300, block)]}
    assert through_head(answers, 1, change_speed=False, timeout="2s").readings[0]["energy_import"] == 1000


@pytest.mark.parametrize(
    ("mode", "name", "baud"), [("C", b"/LUGCUH50", 2400), ("C", b"/ABC METER", 300), ("A", b"/ABC5METER", 300)]
)
def test_modes_a_and_b_are_not_acknowledged(mode, name, baud):
    rig = through_head({b"/?!\r\n": [(300, name + b"\r\n"), (baud, BLOCK)]}, mode=mode)
    assert ([each["energy_import"] for each in rig.readings], set(rig.requests)) == ([8048375] * 2, {b"/?!\r\n"})


def test_a_meter_that_fails_at_its_own_speed_is_explained():
    rig = through_head({b"/?!\r\n": [(300, b"/ISk5MT174\r\n")]}, 1)
    assert "no whole readout at 9600 baud. Try change_speed = false" in rig.failures[0]


@pytest.mark.parametrize(
    ("sim", "options"),
    [({"echo": True, "lead_in": True}, {}), ({"make": "e350"}, {"address": "77"}), ({"make": "q3d"}, {"baud": 9600})],
)
def test_echoes_lead_ins_addresses_and_meters_that_need_no_asking(sim, options):
    async def script(rig):
        rig.script["energy_import"] = 219_252
        assert [(await rig.outcome())["energy_import"] for _ in range(3)] == [219_252] * 3
        assert rig.device.model.programming_requests == 0

    play(METER.but(sim=sim, options=options), script)


def test_a_sleeping_meter_is_explained_and_a_failing_one_has_its_battery_spared():
    async def asleep(rig):
        assert await rig.outcome() is None
        assert "only an echo" in rig.failures[0]
        assert "wake_up = true" in rig.failures[0]

    async def misread(rig):
        rig.wire = lambda request, reply: reply[:-1] + b"?"
        await asyncio.sleep(200)
        assert (rig.device.model.readouts, rig.readings) == (3, [])
        assert rig.failures[-1].endswith("To spare its battery, it is tried again after 1h.")

    play(METER.but(sim={"make": "uh50", "echo": True}), asleep)
    play(METER.but(options={"wake_up": True}), misread)


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (["1.8.0*01(9*kWh)", "1.8.0&02(8*kWh)", "1.8.0*255(7*kWh)"], {"energy_import": 7000}),
        (["1-1:16.7( +1.5*kW)32.7(230)"], {"power": 1500, "voltage_l1": 230}),
        (["1-0:1.7.255*255(-0012.5*W)"], {"power": -12.5}),
        (["1.6.0(2.4*kW)(1703100930)", "2.8.0()"], {"maximum_demand": 2400, "energy_export": None}),
        (["6.8(0003.6*GJ)6.26(040.62*m3)", "6.8*01(1*GJ)9.4(084*C&040*C)F(0)"], {"energy": 1e6, "volume": 40.62}),
        (["6.8(2.039*MWh)6.8.1()"], {"energy": 2_039_000}),
        (["6.8.0(2*kvarh)"], {"reactive_energy_q2": 2000}),
    ],
)
def test_how_meters_write_their_values(lines, values):
    assert decoded(pushed(*lines)) == [values | {"manufacturer": "ABC"}]


@pytest.mark.parametrize(
    "line", ["1.8.0(12x4*kWh)", "1.8.0(1.2.4*kWh)", "1.8.0(12*kW)", "1.8.0(12", "1.8x0(1*kWh)", "16.7(5)"]
)
def test_with_no_check_byte_anything_odd_spoils_the_readout(line):
    assert decoded(pushed("2.8.0(1*kWh)", line)) == []


def test_a_flipped_bit_never_passes_the_check_byte_or_the_parity():
    plain = Iec62056Model(FakeWorld(), make="ehz").speak()
    with_parity = bytes(byte | byte.bit_count() % 2 << 7 for byte in plain)
    for data, start in ((b"/ISk5MT174\r\n" + BLOCK, 12), (with_parity, 0)):
        (clean,) = decoded(data)
        for bit in range(8 * start, 8 * len(data)):
            assert decoded(flipped(data, bit), data) in ([clean], [clean, clean]), bit


def test_a_meter_that_had_a_check_byte_is_not_believed_without_it():
    async def script(rig):
        assert await rig.reading()
        rig.wire = lambda request, reply: reply.removeprefix(b"\x02")
        assert await rig.outcome() is None

    assert "lost its start" in play(METER, script).failures[0]


def test_any_bytes_leave_the_next_readout_whole_and_memory_flat():
    random, good = Random(0), pushed("1.8.0(1*kWh)")
    for _ in range(200):
        noise = b"".join(
            random.choices([b"/", b"!", b"\x02", b"\x03", b"(", b"\r\n", good[:20], random.randbytes(9)], k=9)
        )
        assert decoded(noise, good, good)[-1]["energy_import"] == 1000
    framer = Iec62056(mode="D").framer()
    for _ in range(50):
        framer.feed(b"/ABCxMETER\r\n" + b"7" * 1000)
        assert len(framer._partial) <= 8192


@pytest.mark.parametrize("keys", ['address = "1!\\r\\n"', 'mode = "d"\nwake_up = true'])
def test_options_that_cannot_work_are_refused(keys):
    with pytest.raises(InvalidGraph, match=r"address|wake_up"):
        parse_graph(f"{METER.graph}{keys}")
