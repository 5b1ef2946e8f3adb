import asyncio
from contextlib import suppress
from dataclasses import dataclass

from tickgate.kit import Framer, HeaderFramer, Serial, SerialDriver, Values, gauge, option

_READ, _SELF_CALIBRATION, _ON = 0x86, 0x79, 0xA0
_ACKNOWLEDGE_S = 0.2
_PREHEAT_S, _PREHEAT_PPM = 180.0, 410


@dataclass
class Mhz19(SerialDriver):
    """Winsen MH-Z19 and MH-Z19B: CO2.

    The sensor does not say when its 3 minutes of preheating are over. If it gives its placeholder, 410 ppm, within
    3 minutes of being connected, the rest of that time is left out.
    """

    self_calibration: bool | None = option(
        None, help="false where the air is never fresh, as in a greenhouse. Unset leaves the sensor as it is"
    )

    fields = {"co2": gauge("ppm", 1, 10_000)}
    checked_against = "real bytes"
    simulator = "tickgate_drivers.mhz19.sim:Mhz19Model"

    def __post_init__(self) -> None:
        self._warm_at, self._is_preheating = 0.0, False

    async def setup(self, port: Serial) -> None:
        self._warm_at, self._is_preheating = asyncio.get_running_loop().time() + _PREHEAT_S, False
        if self.self_calibration is not None:
            request = _request(_SELF_CALIBRATION, _ON if self.self_calibration else 0)
            with suppress(TimeoutError):  # The manual promises no reply.
                await asyncio.wait_for(port.ask(request, _reply_to(_SELF_CALIBRATION)), _ACKNOWLEDGE_S)

    async def read(self, port: Serial) -> Values:
        reply = await port.ask(_request(_READ), _reply_to(_READ))
        ppm = int.from_bytes(reply[2:4])
        may_be_cold = asyncio.get_running_loop().time() < self._warm_at
        self._is_preheating = may_be_cold and (self._is_preheating or ppm == _PREHEAT_PPM)
        return {} if self._is_preheating else {"co2": ppm}


def _request(command: int, argument: int = 0) -> bytes:
    body = bytes([0x01, command, argument, 0, 0, 0, 0])
    return bytes([0xFF, *body, -sum(body) & 0xFF])


def _reply_to(command: int) -> Framer:
    return HeaderFramer(bytes([0xFF, command]), 9, lambda frame: sum(frame[1:]) & 0xFF == 0)
