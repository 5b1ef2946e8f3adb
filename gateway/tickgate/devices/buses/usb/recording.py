"""Recording and replaying a USB device, a report at a time."""

from functools import partial
from typing import Any

from tickgate.devices.buses.recording import NOTHING, Channel, Recordable, is_a
from tickgate.devices.buses.registry import Substitutes
from tickgate.devices.buses.usb.port import UsbPort


class RecordableUsb(Recordable):
    requests = {
        "connect": is_a(bool, type(None)),
        "usb_control": NOTHING,
        "usb_report": is_a(bytes),
        "usb_product": is_a(str),
        "usb_id": is_a(str),
        "usb_descriptor": is_a(bytes),
        "usb_write": NOTHING,
        "usb_read": is_a(bytes, type(None)),
    }

    def ports(self, channel: Channel) -> Substitutes:
        return {UsbPort: partial(_UsbPort, channel)}


class _UsbPort(UsbPort):
    def __init__(self, channel: Channel, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._channel = channel
        self._is_writing = False

    async def open(self) -> None:
        await self._channel.request("connect", "", super().open)

    async def close(self) -> None:
        if self._channel.is_live:
            await super().close()

    async def product(self) -> str:
        return await self._channel.request("usb_product", "", super().product)

    async def usb_id(self) -> str:
        return await self._channel.request("usb_id", "", super().usb_id)

    async def report_descriptor(self) -> bytes:
        return await self._channel.request("usb_descriptor", "", super().report_descriptor)

    async def get_report(self, value: int, count: int) -> bytes:
        return await self._channel.request("usb_report", f"{value:#06x}", partial(super().get_report, value, count))

    async def set_report(self, value: int, data: bytes) -> None:
        live = partial(super().set_report, value, data)
        if self._is_writing:  # A device with no OUT endpoint: the driver made one request, not two.
            await live()
        else:
            await self._channel.request("usb_control", f"{value:#06x} {data.hex(' ')}", live)

    async def write(self, data: bytes) -> None:
        self._is_writing = True
        try:
            await self._channel.request("usb_write", data.hex(" "), partial(super().write, data))
        finally:
            self._is_writing = False

    async def read(self, timeout_s: float = 1.0) -> bytes | None:
        return await self._channel.request("usb_read", "", partial(super().read, timeout_s))
