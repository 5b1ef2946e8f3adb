"""A hub on the virtual clock, whose broker and gateways are the test."""

import asyncio
import itertools
import json

from support.gateway import VirtualRun
from tickgate.devices.buses.network.hardware import Feeds
from tickgate.kit import DeviceError
from tickgate.net.mqtt.subscription import Delivery
from tickgate.readings.record import format_time
from tickgate.service.control.fault_log import FaultLog
from tickgate.service.control.status import status_of

HUB = '[source.fleet]\ndriver = "mqtt"\nurl = "mqtt://127.0.0.1:1"\n'
REPORT = {"healthy": True, "problems": 0, "sources_down": 0, "backlog": 7, "version": "0.1.0"}


class Hub(VirtualRun):
    def __init__(self, rest="", folder=None):
        super().__init__(HUB + rest, folder, prepare=self._stand_in)
        self._on_message, self._is_cut, self._numbers = None, False, itertools.count(1)

    def _stand_in(self, machine):
        machine.hardware(Feeds).feed = lambda *_: self

    async def open(self, on_message, on_lost, former_filters):
        if self._is_cut:
            raise DeviceError("the test has cut the link")
        self._on_message, self._on_lost = on_message, on_lost

    def acknowledge(self, packet_ids):
        pass

    def listen(self, wanted):
        pass

    async def close(self):
        self._on_message = None

    def cut(self):
        self._is_cut = True
        self._on_lost("the test has cut the link")

    async def mend(self):
        self._is_cut = False
        while self._on_message is None:
            await asyncio.sleep(0.1)

    def payload(self, gateway, ago_s=0, **keys):
        time = format_time(self.machine.clock.time_ns() - ago_s * 10**9)
        record = {"gateway": gateway, "source": "air", "id": f"run-{next(self._numbers)}", "time": time}
        return json.dumps(record | {"values": {"n": 1}} | keys).encode()

    async def send(self, *gateways, **keys):
        await self._deliver(Delivery("tickgate/any/air", self.payload(name, **keys), False, 1) for name in gateways)

    async def say(self, level, payload, retained=False, notes=()):
        await self._deliver([Delivery(f"tickgate/{level}", payload, retained, 0, notes=notes)])

    async def _deliver(self, deliveries):
        await self.mend()
        for delivery in deliveries:
            self._on_message(delivery)
        await asyncio.sleep(0.001)

    async def keep_sending(self, seconds, **paces_s):
        """From each gateway at its pace, at the start and at the end too."""
        for second in range(0, seconds + 1, 10):
            await asyncio.sleep(10 if second else 0)
            await self.send(*(name for name, pace_s in paces_s.items() if second % pace_s == 0))

    def status(self, **keys):
        return status_of(self.gateway, FaultLog(), 1.0, **keys)

    def rows(self):
        return {each["name"]: each for each in self.status(whole_fleet=True)["fleet"]["gateways"]}

    def states(self):
        return {name: each["state"] for name, each in self.rows().items()}

    def problems(self):
        return [str(each) for each in self.gateway.problems()]
