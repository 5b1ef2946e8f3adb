from dataclasses import dataclass
from functools import partial

from tickgate.kit import Framer, Serial, SerialDriver, SerialSettings, Values
from tickgate_drivers._replies import replies_to
from tickgate_drivers.voltronic_pi30 import frames
from tickgate_drivers.voltronic_pi30.usb import VoltronicPi30Usb

_SILENCE_S = 1.5


@dataclass
class VoltronicPi30(SerialDriver):
    """Voltronic inverters with the PI30 protocol (Axpert, MPP Solar, EASun): grid, load, battery and panels.

    For its RS-232 socket, give `port`, `host` or the adapter's `usb_id`. With none of those, it is read through its own
    USB socket, and `socket` picks one of several. `pv_current` is on the battery's side in some models, so use
    `pv_power` for power. Only the first panel input is read.
    """

    fields = frames.FIELDS
    serial = SerialSettings(2400)
    default_timeout_s = 8.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.voltronic_pi30.sim:VoltronicPi30Model"
    _decodes_replies = True
    _twin = VoltronicPi30Usb

    async def read(self, port: Serial) -> Values:
        return await frames.read(partial(_ask, port))

    def framer(self) -> Framer:
        return frames.ReplyFramer()

    def decode(self, frame: bytes) -> Values | None:
        if frames.is_status(frame):
            return frames.status(frame)
        if frames.is_mode(frame):
            return frames.mode(frame)
        self.report_skipped("answer", frame, "Only the answers to QPIGS and QMOD are read. NAK is a refusal.")
        return None


async def _ask(port: Serial, query: bytes) -> bytes | None:
    replies = await replies_to(port, query, frames.ReplyFramer(), lambda _: True, _SILENCE_S)
    return replies[0] if replies else None
