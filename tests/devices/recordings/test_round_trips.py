"""Record a simulated device through its faults; the replay must come to the same."""

import asyncio
import json
from contextlib import closing

import pytest

from support.gateway import VirtualRun
from tickgate.cli.commands.record.lone_source import describe
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.devices.recordings.recorder import Recorder, RecordingBuses
from tickgate.service.gateway import Gateway
from tickgate.sim.hardware.machine import SimulatedMachine

PORT = 'port = "/dev/rig"\n'
METER = 'every = "1s"\ntimeout = "0.3s"\nregisters.volts = { register = 30001, type = "float32" }\n'
SOURCES = {
    "lines": "",
    "nmea": "",
    "bme280": 'every = "1s"\n',
    "max31865": 'every = "1s"\n',
    "zyaura_co2": "",
    "mhz19": 'every = "1s"\nsim.preheat = "0s"\n',
    "temper": 'every = "1s"\n',
    "ds18b20": 'every = "1s"\n',
    "iio": 'every = "1s"\nname = "dht22"\nsim.failures = 0.3\n',
    "system": 'every = "1s"\n',
    "modbus": METER,
    "gpio": 'pin = 17\nevery = "5s"\n',
    "pulse": 'pin = 17\nevery = "3s"\nsim = { bounce = "0.5ms", values.rate = 3 }\n',
}
SERIAL = ("lines", "nmea", "mhz19", "modbus")


class RecordedRun(VirtualRun):
    def __init__(self, graph, file):
        super().__init__(graph)
        self._file = file

    async def _play(self, script):
        with closing(SimulatedMachine(self.plan, 0)) as self.machine, self._file.open("wb", buffering=0) as file:
            stop = asyncio.Event()
            recorder = Recorder(file, describe(self.plan.sources[0], self.machine), 2**24, self.machine.clock, stop)
            buses = RecordingBuses(self.machine, recorder, self.plan.sources[0].address)
            self.gateway = Gateway(self.plan, self.machine, None, buses)
            running = asyncio.create_task(self.gateway.run(stop))
            await script(self.machine, self.machine.devices["it"])
            stop.set()
            await running
            recorder.finish()


def table(driver, extra=""):
    return f'[source.it]\ndriver = "{driver}"\n{SOURCES[driver]}{extra}'


async def until_ended(run):
    await run.node("it").ended.wait()


def summary(run):
    source = run.node("it")
    return [record["values"] for record in run.records], source.counts.bad_frames, source.health.failures


def round_trip(folder, driver, script, extra="", speed='"max"', where=PORT):
    """The live source, and the recording's events."""
    file = folder / "it.tgr"
    live = RecordedRun(table(driver, extra + where * (driver in SERIAL)), file).play(script)
    replayed = VirtualRun(table(driver, extra + f'replay = {{ file = "{file}", speed = {speed} }}')).play(until_ended)
    assert summary(replayed) == summary(live)
    assert live.records
    return live.node("it"), [json.loads(line) for line in file.read_text().splitlines()[1:]]


async def replug(machine, device):
    await asyncio.sleep(8.3)
    device.unplug()
    await asyncio.sleep(4)
    device.plug_in()
    await asyncio.sleep(20.2)


@pytest.mark.parametrize("speed", ["1", "7.5", '"max"'])
@pytest.mark.parametrize("driver", SOURCES)
def test_a_replug_replays(tmp_path, driver, speed):
    source, _ = round_trip(tmp_path, driver, replug, speed=speed)
    assert source.health.failures or driver == "system"
    assert source.health.state == "up"


@pytest.mark.parametrize(
    ("driver", "framing"), [("lines", ""), ("mhz19", ""), ("modbus", ""), ("modbus", 'framing = "rtu"\n')]
)
def test_a_connection_replays_when_it_is_dropped_hangs_and_is_refused(tmp_path, driver, framing):
    async def script(machine, device):
        await asyncio.sleep(2.5)
        device.unplug()
        device.plug_in()
        await asyncio.sleep(2)
        device.hung_until = machine.clock.monotonic() + 9
        await asyncio.sleep(12)
        await replug(machine, device)

    source, events = round_trip(tmp_path, driver, script, where=f'host = "bridge.invalid"\nport = 2000\n{framing}')
    assert (source.health.state, sum(event["op"] == "lost" for event in events) >= 2) == ("up", True)


@pytest.mark.parametrize("keys", ['request = "Q\\r"\nevery = "3s"\n', 'split_by = "id"\n'])
def test_a_board_that_is_asked_and_a_receiver_replay(tmp_path, keys):
    source, events = round_trip(tmp_path, "lines", replug, keys)
    assert source.health.failures
    assert any("51 0d" in str(event) for event in events) == ("request" in keys)


def test_a_pins_edges_replay_with_no_pin_named_and_another_debounce(tmp_path):
    live, _ = round_trip(tmp_path, "pulse", lambda machine, device: asyncio.sleep(4))
    replay = f'replay = {{ file = "{tmp_path / "it.tgr"}", speed = "max" }}'
    run = VirtualRun(f'[source.it]\ndriver = "pulse"\ndebounce = "0s"\n{replay}').play(until_ended)
    assert run.records[-1]["values"]["total"] > 2 * live.latest["total"] == 24


@pytest.mark.parametrize("driver", SERIAL)
def test_noise_on_a_line_replays(tmp_path, driver):
    async def script(machine, device):
        for _ in range(200):
            await asyncio.sleep(0.0517)
            machine.hardware(SerialHardware).send("/dev/rig", b"\xff\x86$G\x00\xfe*00\n")
        await asyncio.sleep(20)

    source, events = round_trip(tmp_path, driver, script)
    assert sum("ff 86 24" in event.get("hex", "") for event in events) > 50
    assert source.counts.bad_frames or driver in ("modbus", "mhz19")  # These two hear only during a request.


@pytest.mark.parametrize("driver", ["mhz19", "modbus"])
def test_a_damaged_reply_replays(tmp_path, driver):
    async def script(machine, device):
        await asyncio.sleep(3.5)
        receive = device.model.receive
        device.model.receive = lambda data: (reply := receive(data))[:-1] + bytes([reply[-1] ^ 1])
        await asyncio.sleep(3)
        device.model.receive = receive
        await asyncio.sleep(20)

    source, _ = round_trip(tmp_path, driver, script)
    assert source.counts.bad_frames


@pytest.mark.parametrize("driver", ["lines", "zyaura_co2", "mhz19"])
def test_a_timeout_replays(tmp_path, driver):
    async def script(machine, device):
        await asyncio.sleep(6.5)
        device.model.speak, device.model.receive = list, lambda data: b""
        await asyncio.sleep(20)
        device.plug_in()
        await asyncio.sleep(20)

    _, events = round_trip(tmp_path, driver, script, 'timeout = "5.2s"\n')
    assert any(event["op"] == "timeout" for event in events)


def test_an_echo_and_late_modbus_replies_replay(tmp_path):
    async def script(machine, device):
        await asyncio.sleep(3.5)
        device.model.reply_delay = 0.45  # Past this graph's timeout, and within the default one.
        await asyncio.sleep(6)
        device.model.reply_delay = 0.02
        await asyncio.sleep(20)

    source, events = round_trip(tmp_path, "modbus", script, "sim.echo = true\n")
    assert source.health.failures
    requests = {event["ask"] for event in events if event["op"] == "tx"}
    assert requests & {event.get("hex") for event in events}


def test_a_thinned_stream_is_thinned_by_the_recordings_clock(tmp_path):
    source, _ = round_trip(tmp_path, "lines", lambda *_: asyncio.sleep(42), 'every = "5s"\n')
    assert source.counts.replaced


def test_a_drivers_own_clock_is_the_recordings(tmp_path, monkeypatch):
    monkeypatch.setitem(SOURCES, "mhz19", 'every = "7s"\n')
    source, _ = round_trip(tmp_path, "mhz19", lambda *_: asyncio.sleep(200))
    assert source.counts.readings == 3  # It gives none in its 180 s of preheating.


def test_speed_scales_the_timing_and_a_loop_starts_again(tmp_path):
    round_trip(tmp_path, "bme280", lambda *_: asyncio.sleep(9.9))
    run = VirtualRun(table("bme280", f'replay = {{ file = "{tmp_path}/it.tgr", speed = 10, loop = true }}'))
    values = [record["values"] for record in run.run_for(2.96).records]
    assert values == values[:10] * 3


def test_a_live_source_outlasts_a_replay_and_a_driver_that_strays(tmp_path):
    round_trip(tmp_path, "bme280", lambda *_: asyncio.sleep(3))
    graph = table("bme280", f'address = 0x77\nreplay = "{tmp_path}/it.tgr"\n') + '[source.air]\ndriver = "bme280"'
    run = VirtualRun(graph).run_for(35)
    assert [record["source"] for record in run.records] == ["air"] * 4
    assert 'it.tgr:3: the driver asks for "i2c 0x77' in run.node("it").health.reason


def test_a_chip_behind_a_switch_replays(tmp_path):
    source, _ = round_trip(tmp_path, "bme280", replug, extra="mux = { address = 0x71, channel = 3 }\n")
    assert source.health.failures
