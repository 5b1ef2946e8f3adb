"""One source in a whole gateway on the virtual clock, with a wire that can alter what its simulated device sends."""

import asyncio
from contextlib import suppress
from importlib import import_module

from support.gateway import VirtualRun
from support.readings import Readings

PATIENCE_S = 240  # Longer than any warm-up or backoff.


def untouched(request, reply):
    return reply


class Rig:
    """`wire(request, reply)` gives the bytes that arrive in the place of `reply`. `request` is the host's last
    message, or a file's path, and None for what a device says unasked."""

    def __init__(self, run):
        self.machine, self.device, self.node = run.machine, run.machine.devices["device"], run.node("device")
        self.counts, self.script = self.node.counts, self.device.world.script
        self.wire, self.uplinks = untouched, run.uplinks
        self.requests, self.readings, self.failures = [], [], []
        self._news = asyncio.Event()
        self._listen()
        self._intercept(self.device.model)

    def hold_still(self):
        """Take the daily swing and the noise out of the device's surroundings."""
        self.device.world.level = lambda name, typical, swing=0.0, noise=0.0: self.script.get(name, typical)

    def plug_in(self):
        self.device.plug_in()
        self._intercept(self.device.model)

    async def outcome(self):
        """The next reading's values, or None if the source reports a failure first."""
        readings = len(self.readings)
        self._news.clear()
        async with asyncio.timeout(PATIENCE_S):
            await self._news.wait()
        return self.readings[-1] if len(self.readings) > readings else None

    async def reading(self, field=None, patience_s=PATIENCE_S):
        """The next reading, or the next that has the field. None if none comes."""
        seen = len(self.readings)
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                while not (found := [values for values in self.readings[seen:] if not field or field in values]):
                    await self.outcome()
                return found[-1]
        return None

    def _listen(self):
        report = self.node.health.down

        def on_reading(record):
            self.readings.append(dict(record.values))
            self._news.set()

        def on_failure(reason):
            report(reason)
            self.failures.append(reason)
            self._news.set()

        Readings(on_reading).observe_node(self.node)
        self.node.health.down = on_failure

    def _intercept(self, model):
        """By `wires/BUS.py`, for the bus that the device's bytes travel on."""
        *_, address = self.device.source.address.layers()
        import_module(f"conformance.wires.{address.bus_name}").intercept(self, model)


def play(facts, script):
    """Runs `async script(rig)`. Whatever it does to the device, the driver may raise only a DeviceError."""
    rigs = []

    async def start(run):
        rigs.append(Rig(run))
        await script(rigs[0])

    VirtualRun(facts.graph).play(start)
    assert not [reason for reason in rigs[0].failures if "its driver raised" in reason]
    return rigs[0]
