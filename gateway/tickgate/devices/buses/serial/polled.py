"""A driver that asks its device on a serial port for each reading."""

from tickgate.devices.buses.serial.line import SerialLine
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.kit import SerialDriver, Values


class SerialLink:
    def __init__(self, port: SerialPort, driver: SerialDriver) -> None:
        self._line, self._driver = SerialLine(port), driver

    async def open(self) -> None:
        await self._line.open()
        await self._driver.setup(self._line)

    async def read(self) -> Values:
        if await self._line.renew():
            await self._driver.setup(self._line)
        return await self._driver.read(self._line)

    async def close(self) -> None:
        await self._line.close()
