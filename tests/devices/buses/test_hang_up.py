"""Only a hang-up loses a serial port."""

import asyncio
import select

from support.process import Pty
from tickgate.devices.buses.serial.address import SerialAddress
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.devices.machine import Machine
from tickgate.kit import SerialSettings


def test_a_port_that_a_write_has_just_drained_is_not_lost_but_an_unplugged_one_is(tmp_path):
    async def use(pty):
        port, heard = SerialPort(SerialAddress(port=str(pty.link)), SerialSettings(9600), Machine()), []
        async with port.subscribe(heard.append, lambda: False) as subscriber:
            pty.write(b"late")
            select.select([port.wire], [], [])
            asyncio.get_running_loop().call_soon(port.write, b"ask")  # In the turn that finds the port readable.
            await asyncio.sleep(0.01)
            assert (heard, subscriber.lost.done()) == ([b"late"], False)
            pty.unplug()
            assert "the port was lost" in await subscriber.lost
        port.close()

    with Pty(tmp_path / "rig") as pty:
        asyncio.run(use(pty))
