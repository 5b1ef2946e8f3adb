"""The same inverter through its own USB socket, which carries the serial bytes in reports of eight."""

from dataclasses import dataclass
from functools import partial

from tickgate.kit import BadFrame, Usb, UsbDriver, Values
from tickgate_drivers.voltronic_pi30 import frames

_REPORT_BYTES, _MAX_REPORTS = 8, 40
_SILENCE_S = 1.5


@dataclass
class VoltronicPi30Usb(UsbDriver):
    usb_ids = ((0x0665, 0x5161),)
    fields = frames.FIELDS
    default_timeout_s = 8.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.voltronic_pi30.sim:VoltronicPi30UsbModel"

    async def read(self, usb: Usb) -> Values:
        return await frames.read(partial(_ask, usb))


async def _ask(usb: Usb, query: bytes) -> bytes | None:
    for _ in range(_MAX_REPORTS):  # The rest of a reply that came too late.
        if await usb.read(0.02) is None:
            break
    await usb.write(query.ljust(_REPORT_BYTES, b"\0"))
    framer = frames.ReplyFramer()
    for count in range(_MAX_REPORTS):
        if (piece := await usb.read(_SILENCE_S)) is None:
            if not count:
                return None
            break
        for reply in framer.feed(piece):  # Stale bytes may follow the first.
            if isinstance(reply, BadFrame):
                raise reply
            return reply
    raise BadFrame("bytes came, but no whole reply. Replug it. If it is a UPS, try the driver megatec_ups")
