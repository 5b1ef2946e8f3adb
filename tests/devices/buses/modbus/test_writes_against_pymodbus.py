"""Writes, against a server that is not ours and against a real kernel's TCP."""

import asyncio
import socket
from contextlib import suppress

import pytest
from pymodbus.client import ModbusTcpClient

from support.modbus_server import serving, unit
from support.output_ports import table, with_outputs
from tickgate.kit import ModbusException, NoReply

NUMBERS = {
    "uint16": 65000,
    "int16": -1234,
    "uint32": 0xF1020304,
    "int32": -12345678,
    "int64": -(2**40),
    "float32": -22.75,
}


@pytest.mark.parametrize("transport", ["pty", "echoing_pty", "tcp", "rtu_over_tcp"])
def test_each_function_sets_its_own_place_and_no_other(transport):
    async def script(rig):
        await rig.single.write(True)
        await rig.many.write(True)
        assert await rig.single.port.read(1, 0, 16) == bytes([0b00001000, 0b00000100])
        await rig.single.write(False)
        assert (await rig.single.read_back(), await rig.many.read_back()) == (False, True)
        await rig.word.write(21.5)
        await rig.block.write(300)
        await rig.flag.write(True)
        assert await rig.word.port.read(3, 0, 5) == bytes.fromhex("0007 00e1 012c 0001 0007")
        assert (await rig.word.read_back(), await rig.flag.read_back()) == (21.5, True)
        with pytest.raises(ModbusException, match=r"function 6, address 40001.* count from 0"):
            await rig.absent.write(1)

    places = {
        "single": {"coil": 3},
        "many": {"coil": 10, "function": 15},
        "word": {"register": 1, "scale": 0.1, "offset": -1},
        "block": {"register": 2, "function": 16},
        "flag": {"register": 3, "type": "bool"},
        "absent": {"register": 40001},
    }
    with serving(transport, [unit(7, coils=[False] * 16, holding={0: [7] * 5})], baud=115200) as keys:
        keys |= {"unit_id": 7, "timeout": "10s"} | ({"baud": 115200} if "pty" in transport else {})
        with_outputs("".join(table(name, "modbus", **keys, **places[name]) for name in places), script, simulated=False)


def test_another_client_reads_each_type_and_order_as_it_was_meant():
    layouts = [(kind, order) for kind in NUMBERS for order in ("abcd", "cdab")]

    async def script(rig):
        for kind, order in layouts:
            await getattr(rig, kind + order).write(NUMBERS[kind])

    with serving("tcp", [unit(1, holding={0: [0] * 4 * len(layouts)})]) as keys:
        tables = [
            table(kind + order, "modbus", **keys, timeout="10s", register=4 * at, type=kind, order=order)
            for at, (kind, order) in enumerate(layouts)
        ]
        with_outputs("".join(tables), script, simulated=False)
        with ModbusTcpClient(keys["host"], port=keys["port"]) as client:
            for at, (kind, order) in enumerate(layouts):
                words = client.read_holding_registers(4 * at, count=int(kind[-2:]) // 16).registers
                word_order = "big" if order == "abcd" else "little"
                assert client.convert_from_registers(words, client.DATATYPE[kind.upper()], word_order) == NUMBERS[kind]


def test_a_dead_unit_behind_an_echoing_adapter_is_no_success():
    async def script(rig):
        for _ in range(2):  # Before and after the line is known to echo.
            with pytest.raises(NoReply, match="unit 9"):
                await rig.dead.write(True)
            await rig.live.write(True)

    with serving("echoing_pty", [unit(1)]) as keys:
        text = table("dead", "modbus", **keys, coil=0, unit_id=9, timeout="50ms")
        with_outputs(text + table("live", "modbus", **keys, coil=0, timeout="10s"), script, simulated=False)


@pytest.mark.parametrize("framing", ["tcp", "rtu"])
def test_a_write_that_timed_out_is_not_left_for_the_kernel_to_deliver(framing):
    def drain(peer):
        heard = b""
        with peer, suppress(ConnectionResetError):
            while data := peer.recv(65536):
                heard += data
        return heard

    async def script(rig):
        transport = rig.pump.port.bus._framing.transport
        async with transport.turn():  # A peer whose window is full takes no more, like one whose cable is out.
            transport._line.port.wire._socket.send(bytes(20000))
        with pytest.raises(NoReply):
            await rig.pump.write(0x5A5A)
        assert transport._line.is_lost
        return await asyncio.to_thread(drain, server.accept()[0])

    with socket.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        server.bind(("127.0.0.1", 0))
        server.listen()
        keys = {"host": "127.0.0.1", "port": server.getsockname()[1], "framing": framing, "timeout": "20ms"}
        assert b"\x5a\x5a" not in with_outputs(table("pump", "modbus", **keys, register=0), script, simulated=False)
