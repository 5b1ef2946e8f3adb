"""Reading a Modbus driver once: from registers in memory, or through the real bus."""

import asyncio
import json
from contextlib import closing

from tickgate.config.graph import parse_graph
from tickgate.devices.buses.registry import Buses
from tickgate.devices.machine import Machine
from tickgate.kit import ModbusException


class Memory:
    """A unit with these bytes from `base`, which refuses any other address."""

    def __init__(self, data, base=0):
        self.data, self.base, self.requests = data, base, []

    async def read(self, function, address, count):
        self.requests.append((function, address, count))
        assert 0 < count <= 125
        assert address + count <= 65536
        if address < self.base or len(reply := self.data[2 * (address - self.base) :][: 2 * count]) < 2 * count:
            raise ModbusException(2)
        return bytes(reply)


class Modelled:
    """A unit that a simulator answers for."""

    def __init__(self, model):
        self.model = model

    async def read(self, function, address, count):
        reply = self.model._answer(function, address, count)
        if reply[0] != function:
            raise ModbusException(reply[1])
        return reply[2:]


def poll(driver, unit):
    """Such a unit never waits, so this needs no event loop."""
    try:
        driver.read(unit).send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("it waited")


def source_table(name, keys):
    return "\n".join([f"[source.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items()), ""])


def read(text):
    (source,) = parse_graph(text).sources

    async def once():
        with closing(Buses(Machine())) as buses:
            link = buses.polled_link(source.driver, source.address)
            link.time_each_request(10)
            return await link.read()

    return asyncio.run(once())
