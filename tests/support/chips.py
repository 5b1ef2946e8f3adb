"""An I2C driver joined straight to a simulated chip, with no gateway. Sleeping moves the chip's FakeWorld on."""

import asyncio

from tickgate.kit import NoReply
from tickgate.kit.models import Refused


class Wired:
    def __init__(self, driver, chip):
        self.driver, self.chip, self.writes = driver, chip, []
        self.replies = {}  # By the hex of the last write: bytes that come in the place of the chip's.

    def setup(self):
        asyncio.run(self.driver.setup(self))
        return self

    def reading(self, after_s=0):
        self.chip.world.time_s += after_s
        return asyncio.run(self.driver.read(self))

    async def write(self, data):
        self.writes.append(data.hex())
        self._transfer(self.chip.write, data)

    async def read(self, count):
        usual = self._transfer(self.chip.read, count)
        return self.replies.get(self.writes[-1], usual)

    async def read_register(self, register, count):
        await self.write(bytes([register]))
        return await self.read(count)

    async def sleep(self, seconds):
        self.chip.world.time_s += seconds

    @staticmethod
    def _transfer(method, argument):
        try:
            return method(argument)
        except Refused as refusal:
            raise NoReply(str(refusal)) from None
