"""Serial drivers behind a simulated bridge."""

import asyncio
import socket
from dataclasses import replace

import pytest

from conformance.rig import play
from conformance.table import each_driver
from support.devices import records_of
from support.gateway import VirtualRun
from support.output_ports import table, with_outputs
from tickgate.cli.setup.checks import check_devices
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.devices.host import Host

BRIDGE = 'host = "bridge.invalid"\nport = 2000\n'
RIG = f'[source.rig]\ndriver = "lines"\n{BRIDGE}'


def co2(name, every="1s"):
    return f'[source.{name}]\ndriver = "mhz19"\nevery = "{every}"\nwarm_up = "0s"\nsim.preheat = "0s"\n{BRIDGE}'


def bridge_of(run):
    (bridge,) = run.machine.hardware(SerialHardware)._bridges.values()
    return bridge


@each_driver(lambda facts: facts.is_serial)
def test_every_serial_driver_reads_through_a_bridge(facts):
    async def script(rig):
        assert await rig.reading(), rig.failures
        assert not rig.failures

    play(replace(facts, options=facts.options | {"host": "bridge.invalid", "port": 2000}), script)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ('host = "bridge"', "give the bridge's TCP port"),
        ("port = 2000", "needs `host` too"),
        ('host = "bridge:2000"', "`port` takes the port"),
        ('host = "bridge"\nport = "/dev/ttyUSB0"', "1 to 65535"),
        (f'{BRIDGE}usb_id = "0403:6001"', "not both"),
        (f'{BRIDGE}[source.meter]\ndriver = "sdm120"\n{BRIDGE}', 'framing = "rtu"'),
    ],
)
def test_check_names_a_mistake(keys, complaint):
    with pytest.raises(InvalidGraph, match=complaint):
        parse_graph(f'[source.rig]\ndriver = "lines"\n{keys}')


def test_a_baud_rate_gets_a_warning_and_doctor_looks_for_no_device_file(tmp_path):
    plan = parse_graph(f"{RIG}baud = 9600\n{co2('co2')}")
    assert ["on the bridge itself" in warning for warning in plan.warnings] == [True]
    assert list(check_devices(Host(tmp_path), plan, None)) == []


def test_a_modbus_unit_and_another_device_share_one_connection():
    async def script(run):
        await asyncio.sleep(5)
        assert bridge_of(run).connections == 1

    meter = f'[source.meter]\ndriver = "sdm120"\nframing = "rtu"\n{BRIDGE}'.replace("bridge", "Bridge")
    run = VirtualRun(RIG + 'sim.every = "2s"\n' + meter).play(script)
    assert records_of(run, "rig")
    assert records_of(run, "meter")


def test_a_bridge_that_drops_idle_connections_costs_an_asked_device_nothing():
    async def script(run):
        for _ in range(3):
            await asyncio.sleep(0.5)
            bridge_of(run).close()
            await asyncio.sleep(0.5)
        await asyncio.sleep(0.5)

    run = VirtualRun(co2("co2")).play(script)
    assert (len(run.records), run.node("co2").health.failures) == (4, 0)


@pytest.mark.parametrize(
    "graph", [f'{RIG}timeout = "5s"\n', co2("rig") + co2("slow", "1h")], ids=["stream", "held open by another"]
)
def test_a_connection_that_has_gone_silent_is_replaced(graph):
    async def script(run):
        await asyncio.sleep(3)
        bridge, health = bridge_of(run), run.node("rig").health
        write, dead = bridge._write, bridge.connections
        bridge._write = lambda data: bridge.connections == dead or write(data)
        await asyncio.sleep(20)
        assert (health.state, bool(health.failures), bridge.connections) == ("up", True, dead + 1)

    VirtualRun(graph).play(script)


def test_an_output_switches_through_a_bridge():
    async def script(rig):
        await rig.fan.write(True)
        return rig.fan.terminal

    assert with_outputs(table("fan", "lcus", host="bridge.invalid", port=2000, relay=1), script) is True


def test_a_command_that_the_network_does_not_take_fails_and_is_not_delivered_later():
    async def script(rig):
        port = rig.fan.port.port
        port.wire._socket.send(bytes(20000))  # A peer whose window is full takes no more, like one whose cable is out.
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(rig.fan.port.write(b"late"), 0.1)
        assert rig.fan.port.is_lost
        with server.accept()[0] as peer, pytest.raises(ConnectionResetError):
            list(iter(lambda: peer.recv(65536), b""))

    with socket.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        server.bind(("127.0.0.1", 0))
        server.listen()
        keys = {"host": "127.0.0.1", "port": server.getsockname()[1], "relay": 1}
        with_outputs(table("fan", "lcus", **keys), script, simulated=False)
