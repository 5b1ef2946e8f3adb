"""An I2C driver wired straight to a simulated chip, with no gateway between them."""

from support.world import FakeWorld
from tickgate.kit import NoReply
from tickgate.kit.models import Refused


class _Bus:
    def __init__(self, bench):
        self.bench = bench

    async def write(self, data):
        self.bench.writes.append(data.hex())
        self.bench.model.write(data)

    async def read(self, count):
        return self.bench.model.read(count)

    async def read_register(self, register, count):
        self.bench.model.write(bytes([register]))
        return self.bench.model.read(count)

    async def sleep(self, seconds):
        self.bench.world.time_s += seconds
        self.bench.on_sleep()


class Bench:
    """`writes` and `took_s` are those of the last call."""

    def __init__(self, driver, model, script=None, **sim):
        self.driver, self.world = driver, FakeWorld(script, options=vars(driver))
        self.model, self.on_sleep = model(self.world, **sim), lambda: None
        self._is_set_up = False

    def call(self, method):
        self.writes, start_s = [], self.world.time_s
        try:
            method(_Bus(self)).send(None)  # Nothing here waits, so it needs no event loop.
        except StopIteration as end:
            self.took_s = self.world.time_s - start_s
            return end.value
        except Refused as error:
            raise NoReply(str(error)) from None

    def read(self, **script):
        """The first reading comes straight after the setup, and each other one 10 s after the last."""
        self.world.script |= script
        if self._is_set_up:
            self.world.time_s += 10
        else:
            self.call(self.driver.setup)
            self._is_set_up = True
        return self.call(self.driver.read)
