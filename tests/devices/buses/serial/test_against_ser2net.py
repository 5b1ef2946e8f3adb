"""Debian's ser2net on loopback, with a pty for its device."""

import asyncio
import socket
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support.process import GatewayProcess, Pty
from support.servers import free_port, require_program, wait_until
from tickgate.devices.buses.serial.address import SerialAddress
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.devices.machine import Machine
from tickgate.kit import SerialSettings, Unreachable

ACCEPTERS = pytest.mark.parametrize("accepter", ["tcp", "telnet,tcp", "telnet(rfc2217),tcp"])
BANNER = r"\r\nser2net port \p device \d [\B] (Debian GNU/Linux)\r\n\r\n"
AWKWARD = bytes(range(256)) + b"\xff\xff\xff\xfb\x01\xff\xfa\r\0\r\n\r"


@contextmanager
def ser2net(folder, accepter, port):
    file = folder / "ser2net.yaml"
    file.write_text(
        f"connection: &it\n  accepter: {accepter},127.0.0.1,{port}\n  options:\n    banner: {BANNER}\n"
        f"  connector: serialdev,{folder / 'tty'},9600n81,local\n"
    )
    with subprocess.Popen([require_program("ser2net"), "-n", "-u", "-c", file], stderr=subprocess.DEVNULL) as server:
        try:
            # A trial connection would hold the device.
            wait_until(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text(), what="ser2net")
            yield
        finally:
            server.kill()


def on_port(number, use):
    async def run():
        address, heard = SerialAddress(str(number), host="127.0.0.1"), bytearray()
        with closing(SerialPort(address, SerialSettings(), Machine())) as port:
            port.wire._greets = True  # So it waits for the greeting, however busy this machine is.
            async with port.subscribe(heard.extend, lambda: False) as subscriber:
                await use(port, heard, subscriber)

    asyncio.run(run())


@ACCEPTERS
def test_every_byte_passes_both_ways_and_nothing_else_does(tmp_path, accepter):
    async def use(port, heard, subscriber):
        got = bytearray()
        port.write(AWKWARD)
        await asyncio.to_thread(wait_until, lambda: got.extend(pty.read()) or len(got) >= len(AWKWARD))
        pty.write(AWKWARD)
        await asyncio.to_thread(wait_until, lambda: len(heard) >= len(AWKWARD))
        assert (got, heard, subscriber.joined_midstream) == (AWKWARD, AWKWARD, False)
        assert port.wire._socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    with Pty(tmp_path / "tty") as pty, ser2net(tmp_path, accepter, number := free_port()):
        on_port(number, use)


@ACCEPTERS
def test_its_refusal_is_the_reason_and_is_no_data(tmp_path, accepter):
    async def use(port, heard, subscriber):
        reason = await subscriber.lost
        assert not heard
        raise Unreachable(reason)

    with ser2net(tmp_path, accepter, number := free_port()), pytest.raises(Unreachable, match='says "Device open fail'):
        on_port(number, use)


def test_a_gateway_waits_for_the_bridge_and_follows_it_through_a_restart(tmp_path):
    port = free_port()
    graph = f'[source.rig]\ndriver = "lines"\nhost = "127.0.0.1"\nport = {port}\n'
    with Pty(tmp_path / "tty") as pty, GatewayProcess(tmp_path, graph) as gateway:
        assert "connection refused" in gateway.wait_for("source.down")["message"]
        for count in (1, 2):
            with ser2net(tmp_path, "telnet,tcp", port):
                wait_until(
                    lambda count=count: (
                        pty.write(b"n=%d\n" % count) or {"n": count} in [each["values"] for each in gateway.records()]
                    )
                )
        assert {key for record in gateway.records() for key in record["values"]} == {"n"}
