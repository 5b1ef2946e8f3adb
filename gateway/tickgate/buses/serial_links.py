"""Drivers on a serial port."""

from typing import NoReturn

from tickgate.buses.links import Listener
from tickgate.buses.serial_port import SerialPort
from tickgate.kit import SerialStreamDriver, Unreachable


class SerialStreamLink:
    def __init__(self, port: SerialPort, driver: SerialStreamDriver) -> None:
        self._port, self._driver = port, driver

    async def listen(self, listener: Listener) -> NoReturn:
        framer = self._driver.framer()
        async with self._port.tap(lambda data: listener.on_frames(framer.feed(data)), listener.is_busy) as tap:
            if tap.joined_midstream:
                framer.join_midstream()
            raise Unreachable(await tap.lost)
