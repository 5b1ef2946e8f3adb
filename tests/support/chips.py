"""An I2C driver joined straight to a simulated chip, with no gateway. Sleeping moves the chip's FakeWorld on."""

import asyncio

from support.world import FakeWorld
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


class Bench(Wired):
    """One that makes its own chip, and sets it up at the first reading. `writes` and `took_s` are the last call's."""

    def __init__(self, driver, model, script=None, **sim):
        self.world = FakeWorld(script, options=vars(driver))
        super().__init__(driver, model(self.world, **sim))
        self.on_sleep, self._is_set_up = lambda: None, False

    def call(self, method):
        self.writes, start_s = [], self.world.time_s
        result = asyncio.run(method(self))
        self.took_s = self.world.time_s - start_s
        return result

    def measure(self, **script):
        """The first reading comes straight after the setup, and each other one 10 s after the last."""
        self.world.script |= script
        if self._is_set_up:
            self.world.time_s += 10
        else:
            self.call(self.driver.setup)
            self._is_set_up = True
        return self.call(self.driver.read)

    async def sleep(self, seconds):
        await super().sleep(seconds)
        self.on_sleep()
