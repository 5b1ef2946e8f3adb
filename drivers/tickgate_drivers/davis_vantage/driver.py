from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tickgate.kit import BadFrame, Framer, HeaderFramer, NoReply, Serial, SerialDriver, SerialSettings, Values, option
from tickgate_drivers.davis_vantage import packets

_ACK, _PROMPT = b"\x06", b"\n\r"
_WAKE_S, _ANSWER_S, _RUN_ENDS_S = 1.2, 3.0, 0.5
_TRIES = 3
_CLICKS_MM = {"0.01in": 0.254, "0.2mm": 0.2, "0.1mm": 0.1}  # In the order of bits 5-4 of the console's setup byte.
_NO_CLICK = 'The console does not say what a click is, so rain is given only in clicks. Set `rain_click`, as "0.2mm".'


@dataclass
class DavisVantage(SerialDriver):
    """Davis Vantage Pro2 and Vue weather stations, by the data logger: temperature, wind, rain, pressure and sun.

    `pressure` is at sea level. A click is one tip of the rain gauge, and the console's own clock starts each day, month
    and year. Firmware before 1.90 gives no gust, two-minute wind, dew point or station pressure.
    """

    rain_click: Literal["0.01in", "0.2mm", "0.1mm"] | None = option(
        None, help="The rain in one click. By default, what the console is set to."
    )

    fields = packets.FIELDS
    serial = SerialSettings(19200)
    default_timeout_s = 12.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.davis_vantage.sim:VantageModel"
    _decodes_replies = True

    def __post_init__(self) -> None:
        self._click_mm = _CLICKS_MM.get(self.rain_click or "")
        self._has_loop2, self._loop2_tries, self._is_click_garbled = False, 0, False

    async def setup(self, port: Serial) -> None:
        await port.write(b"\n\n\n")  # Ends a run of packets that another program asked for.
        await port.sleep(_RUN_ENDS_S)
        self._loop2_tries = 0
        if self.rain_click is None:
            await _wake(port)
            try:
                self._click_mm, self._is_click_garbled = await _click_mm(port) or self._click_mm, False
            except BadFrame:
                if not self._is_click_garbled:  # Twice running is no damage, but a logger that lacks the command.
                    self._is_click_garbled = True
                    raise
                await port.sleep(_RUN_ENDS_S)
            if self._click_mm is None:
                self.report_skipped("console setting", "the size of a rain click", _NO_CLICK)

    async def read(self, port: Serial) -> Values:
        await _wake(port)
        values = {**self.decode(await port.ask(b"LOOP 1\n", self.framer(), _ANSWER_S))}
        if self._has_loop2 or self._loop2_tries < _TRIES:
            self._loop2_tries += not self._has_loop2
            with suppress(*[] if self._has_loop2 else [NoReply]):  # Older firmware lacks the command.
                values |= self.decode(await port.ask(b"LPS 2 1\n", self.framer(), _ANSWER_S))
                self._has_loop2 = True
        return values

    def framer(self) -> Framer:
        return packets.framer()

    def decode(self, frame: bytes) -> Values:
        return packets.values_of(frame, self._click_mm)


async def _wake(port: Serial) -> None:
    for _ in range(_TRIES):
        with suppress(NoReply):
            await port.ask(b"\n", HeaderFramer(_PROMPT, len(_PROMPT), bool), _WAKE_S)
            return
    raise NoReply("the console does not wake. Check the logger and its cable, and leave the console's setup screens.")


async def _click_mm(port: Serial) -> float | None:
    with suppress(NoReply):
        reply = await port.ask(b"EEBRD 2B 01\n", HeaderFramer(_ACK, 4, lambda it: packets.is_sound(it[1:])), _ANSWER_S)
        return dict(enumerate(_CLICKS_MM.values())).get(reply[1] >> 4 & 3)
    return None
