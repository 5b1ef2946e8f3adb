"""Recording and replaying SPI, a transfer at a time."""

from functools import partial
from typing import Any

from tickgate.devices.buses.recording import Channel, Recordable, is_a
from tickgate.devices.buses.registry import Substitutes
from tickgate.devices.buses.spi.link import SPIChip


class RecordableSPI(Recordable):
    requests = {"spi": is_a(bytes)}

    def ports(self, channel: Channel) -> Substitutes:
        return {SPIChip: partial(_SPIChip, channel)}


class _SPIChip(SPIChip):
    def __init__(self, channel: Channel, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._channel = channel

    async def transfer(self, data: bytes) -> bytes:
        return await self._channel.request("spi", data.hex(" "), partial(super().transfer, data))
