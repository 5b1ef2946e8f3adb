"""pymodbus's servers, on loopback TCP and on a pty, in a thread of their own."""

import asyncio
import os
import termios
import threading
import tty
from contextlib import ExitStack, contextmanager

from pymodbus import FramerType
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice


def unit(unit_id, coils=(False,), inputs=(False,), holding=None, input_registers=None):
    """Registers are {address: [words]}. Any other address is refused."""

    def words(blocks):
        return [SimData(at, values=list(block), datatype=DataType.REGISTERS) for at, block in blocks.items()]

    bits = [[SimData(0, values=list(table), datatype=DataType.BITS)] for table in (coils, inputs)]
    return SimDevice(unit_id, (*bits, words(holding or {9999: [0]}), words(input_registers or {9999: [0]})))


@contextmanager
def serving(transport, units, baud=9600):
    """Gives the keys of a source that reaches them. `transport` is pty, echoing_pty, tcp or rtu_over_tcp."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    ids = {each.id for each in units}

    def only_ours(sending, packet):  # pymodbus answers for absent units, which a real line does not.
        return b"" if sending and packet[6 if transport == "tcp" else 0] not in ids else packet

    async def start():
        if "pty" in transport:
            theirs, ours = _null_modem(loop, cleanup, baud, echo=transport == "echoing_pty")
            server = ModbusSerialServer(units, port=theirs, baudrate=baud, trace_packet=only_ours)
            await server.serve_forever(background=True)
            return server, {"port": ours}
        framer = FramerType.SOCKET if transport == "tcp" else FramerType.RTU
        server = ModbusTcpServer(units, framer=framer, address=("127.0.0.1", 0), trace_packet=only_ours)
        await server.serve_forever(background=True)
        keys = {"host": "127.0.0.1", "port": server.transport.sockets[0].getsockname()[1]}
        return server, keys | ({} if transport == "tcp" else {"framing": "rtu"})

    with ExitStack() as cleanup:
        thread.start()
        try:
            server, keys = asyncio.run_coroutine_threadsafe(start(), loop).result(10)
            try:
                yield keys
            finally:
                asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result(10)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


def _null_modem(loop, cleanup, baud, echo):
    """Two ptys, joined while the client's is set to the server's speed."""
    (server, server_end), (client, client_end) = os.openpty(), os.openpty()
    for descriptor in (server, server_end, client, client_end):
        tty.setraw(descriptor)
        cleanup.callback(os.close, descriptor)

    def from_client():
        data = os.read(client, 4096)
        if echo:
            os.write(client, data)
        if termios.tcgetattr(client_end)[4] == getattr(termios, f"B{baud}"):
            os.write(server, data)

    loop.add_reader(client, from_client)
    loop.add_reader(server, lambda: os.write(client, os.read(server, 4096)))
    return os.ttyname(server_end), os.ttyname(client_end)
