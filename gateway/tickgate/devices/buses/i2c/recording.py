"""Recording and replaying I2C, a transfer at a time."""

from functools import partial
from typing import Any

from tickgate.devices.buses.i2c.address import Mux
from tickgate.devices.buses.i2c.link import I2CBus
from tickgate.devices.buses.recording import Channel, Recordable, is_a
from tickgate.devices.buses.registry import Substitutes


class RecordableI2C(Recordable):
    requests = {"i2c": is_a(bytes)}

    def ports(self, channel: Channel) -> Substitutes:
        return {I2CBus: partial(_I2CBus, channel)}


class _I2CBus(I2CBus):
    def __init__(self, channel: Channel, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._channel = channel

    async def transfer(self, address: int, write: bytes, read_count: int, mux: Mux | None = None) -> bytes:
        """A switch's own bytes are left out, so that a chip's recording replays wherever the chip was."""
        ask = f"{address:#04x}" + f" write {write.hex(' ')}" * bool(write) + f" read {read_count}" * bool(read_count)
        return await self._channel.request("i2c", ask, partial(super().transfer, address, write, read_count, mux))
