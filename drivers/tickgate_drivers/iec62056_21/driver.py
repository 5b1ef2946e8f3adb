import re
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tickgate.kit import (
    BadFrame,
    DeviceError,
    Framer,
    NoReply,
    OptionError,
    SerialSettings,
    SerialStreamDriver,
    Values,
    option,
)
from tickgate.kit.dialogue import Dialogue, DialogueDriver
from tickgate_drivers.iec62056_21.framer import ALIGN, NAME, SEVEN_BITS, STX, ReadoutFramer
from tickgate_drivers.iec62056_21.readout import BAUDS, FIELDS, read_out

_MAX_ASKED_BYTES, _MAX_PUSHED_BYTES, _MAX_BYTES_BEFORE_NAME = 131_072, 8192, 4096
_WAKE_UP = bytes(40)
_REACTION_S = 0.25  # A meter listens for the acknowledgement from 0.2 s to 1.5 s after its name.
_ADAPTER_S = 0.02  # What a USB adapter may still hold when the last bit should have left.
_BATTERY_REST_S = 3600.0


@dataclass
class Iec62056(DialogueDriver):
    """Electricity and heat meters, by an optical head (IEC 62056-21, or "D0"): energy and power."""

    mode: Literal["A", "B", "C", "D"] = option(
        "C", help="C asks at 300 baud, and suits A and B too; D only listens, at 9600, to a meter that sends unasked"
    )
    change_speed: bool = option(True, help="false keeps mode C at `baud`, for a head that fails at the meter's speed")
    wake_up: bool = option(False, help="true for a meter with a battery, which sleeps. Read it seldom")
    address: str = option("", help="the meter's own, where several share a line")

    fields = FIELDS
    serial = SerialSettings(300, 7, "even")
    default_every_s: ClassVar[float | None] = 60.0
    default_timeout_s = 5.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.iec62056_21.sim:Iec62056Model"
    _decodes_replies = True
    _if_heard = {"mode": "D"}

    def __new__(cls, **options: Any) -> "Iec62056":
        return object.__new__(_Pushing if options.get("mode") == "D" else cls)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9A-Za-z ]{0,32}", self.address):
            raise OptionError("address", "has up to 32 letters, digits and spaces")
        if self.mode == "D" and (self.wake_up or self.address):
            raise OptionError("wake_up" if self.wake_up else "address", "has no use in mode D, which sends nothing")
        self.rest_s = _BATTERY_REST_S if self.wake_up else 0.0
        self._has_check_byte = False

    def framer(self) -> Framer:
        return ReadoutFramer(_MAX_PUSHED_BYTES if self.mode == "D" else _MAX_ASKED_BYTES)

    def decode(self, frame: bytes) -> Values | None:
        return read_out(frame, self.report_skipped) or None

    async def read(self, line: Dialogue) -> Values:
        await line.send(_WAKE_UP * self.wake_up + f"/?{self.address}!\r\n".encode())
        heard, speed = await self._hear_name(line)
        if speed in b"ABCDEF" and self.mode != "A" and BAUDS[speed] != line.baud:
            if not line.can_change_baud:
                cause = f"the meter changes to {BAUDS[speed]} baud, which a port on the network cannot do"
                raise DeviceError(f"{cause}. Plug its optical head into this machine")
            line.change_baud(BAUDS[speed])
        elif speed in b"0123456" and self.mode == "C":
            heard += await self._acknowledge(line, heard, speed)
        frame = await self._hear_readout(line, heard)
        if self._has_check_byte and STX not in frame:
            self._has_check_byte = False  # Or a meter that was replaced would never be read.
            raise BadFrame(f"a readout has lost its start. {ALIGN}")
        self._has_check_byte = STX in frame
        if not (values := self.decode(frame)):
            raise BadFrame("the readout has no code that this driver knows. `tickgate read --raw` shows it")
        return values

    async def _hear_name(self, line: Dialogue) -> tuple[bytes, int]:
        """All from the name on, and the character in it that tells the speed."""
        heard = b""
        while not ((name := NAME.search(heard.translate(SEVEN_BITS))) and b"\n" in heard[name.start() :]):
            if len(heard) > _MAX_BYTES_BEFORE_NAME or not (data := await line.receive()):
                raise self._no_name(heard.translate(SEVEN_BITS))
            heard += data
        return heard[name.start() :], name[2][0]

    def _no_name(self, heard: bytes) -> DeviceError:
        if re.sub(rb"/\?[^!]*!|[\0\r\n\x7f]", b"", heard):
            fix = 'If it sends unasked, set mode = "D" or try the sml driver. If not, check `baud`'
            return BadFrame(f"bytes came, but not the meter's name. {fix}")
        fix = "" if self.wake_up else " A meter with a battery needs wake_up = true."
        return NoReply(f"no answer from the meter{', only an echo' * bool(heard)}. {ALIGN}.{fix}")

    async def _acknowledge(self, line: Dialogue, heard: bytes, speed: int) -> bytes:
        """What has come meanwhile. A meter that goes on by itself needs no acknowledgement."""
        more = b""
        while not (is_talking := b"(" in (heard + more).translate(SEVEN_BITS)) and len(more) < _MAX_BYTES_BEFORE_NAME:
            if not (data := await line.receive(_REACTION_S)):
                break
            more += data
        if not is_talking:
            if not (self.change_speed and line.can_change_baud):
                speed = next((digit for digit, baud in BAUDS.items() if baud == line.baud), ord("0"))
            await line.send(b"\x060%c0\r\n" % speed)  # Any other last digit would open the meter for programming.
            if self.change_speed and line.can_change_baud:
                await line.sleep(_ADAPTER_S)
                line.change_baud(BAUDS[speed])
        return more

    async def _hear_readout(self, line: Dialogue, heard: bytes) -> bytes:
        framer, count = self.framer(), 0
        frames = framer.feed(heard)
        while not frames:
            if count > _MAX_ASKED_BYTES or not (data := await line.receive()):
                fix = "Try change_speed = false" if self.change_speed and self.mode == "C" else ALIGN
                raise NoReply(f"the meter gave its name, and then no whole readout at {line.baud} baud. {fix}.")
            frames, count = framer.feed(data), count + len(data)
        if isinstance(frames[0], BadFrame):
            raise frames[0]
        return frames[0]


class _Pushing(Iec62056, SerialStreamDriver):
    """Mode D."""

    _read_mode = "streaming"
    default_every_s, default_timeout_s = None, 30.0
    serial = SerialSettings(9600)  # The meter sends 7E1. As 8N1, its parity bits reach the framer, which checks them.
