import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tickgate.kit import (
    BadFrame,
    DeviceError,
    Field,
    Framer,
    NoReply,
    OptionError,
    SerialSettings,
    Value,
    Values,
    option,
    optional,
    state,
)
from tickgate.kit.dialogue import Dialogue, DialogueDriver
from tickgate_drivers.mbus import frames
from tickgate_drivers.mbus.quantities import FIELDS, NAME, field_of, is_unknown, named_values
from tickgate_drivers.mbus.telegram import Telegram, parse

_HEADER = ("id", "manufacturer", "medium", "status", "more_records_follow")
_MAX_HEARD_BYTES = 2048  # For one request. A frame has at most 261.
_ACK_S, _QUIET_S = 0.6, 0.3
_GAP_BITS = 33  # The silence that a meter needs after it has sent.
_COLLISION = "Check the wiring and `baud`. If several meters share the line, give each source its `address` or `id`"


@dataclass
class Mbus(DialogueDriver):
    """Heat, water, gas and electricity meters on a wired M-Bus, by a level converter."""

    address: int | None = option(None, help="its primary address; a meter alone on its line needs none", min=0, max=254)
    id: int | str | None = option(None, help="or its secondary address: the 8 digits on its label, or all 16")
    telegrams: int = option(8, help="the most to ask for, where a meter has several", min=1, max=32)

    fields = FIELDS | dict.fromkeys(_HEADER, optional(state()))
    serial = SerialSettings(2400, 8, "even")
    default_every_s = 60.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.mbus.sim:MbusModel"
    _decodes_replies = True

    def __post_init__(self) -> None:
        if self.address is not None and self.id is not None:
            raise OptionError("id", "give either `address` or `id`, not both")
        if self.address in (251, 252, 253):
            raise OptionError("address", "is 0 to 250, or 254 for any meter. For a secondary address, give `id`")
        self._secondary = b"" if self.id is None else _secondary(self.id)
        self._to = frames.SELECTED if self._secondary else frames.ANY if self.address is None else self.address
        if self._to == frames.ANY:
            self._if_not_alone = "and both meters would answer this source at once. Give it an `address` or an `id`"

    def _further_field(self, name: str) -> Field | None:
        return field_of(name)

    def expect_fields(self, fields: Mapping[str, Field]) -> None:
        self.fields = dict(fields) | Mbus.fields

    def framer(self) -> Framer:
        return frames.long_frames()

    def decode(self, frame: bytes) -> Values | None:
        return self._values([parse(frame)]) if frames.is_reply(frame) else None

    async def read(self, line: Dialogue) -> Values:
        await self._start(line)
        telegrams: list[Telegram] = []
        for count in range(self.telegrams):
            control = frames.READ | (0 if count % 2 else frames.OTHER_TELEGRAM)
            telegram = parse(await self._ask(line, frames.short_frame(control, self._to)))
            if telegrams and telegram.secondary[:4] != telegrams[0].secondary[:4]:
                raise BadFrame(f"two meters answered in turn. {_COLLISION}")
            if telegrams and _layout(telegram) == _layout(telegrams[0]):  # It has come round to its first again.
                break
            telegrams.append(telegram)
            if not telegram.more_follow:
                break
        values = self._values(telegrams)
        if values.keys() <= {*_HEADER, "error_flags"}:
            others = [name for telegram in telegrams for name in named_values(telegram.records) if name not in values]
            fix = f" To read {others[0]}, set fields.{others[0]} = {{}}." if others else ""
            raise DeviceError(f"the meter answers, with no value that has a field.{fix}")
        return values

    async def _start(self, line: Dialogue) -> None:
        """A reset makes the meter start from its first telegram. Some do not acknowledge it, and can still be read."""
        await _command(line, frames.short_frame(frames.RESET, self._to), _ACK_S)
        if self._secondary and not await _command(line, frames.selection(self._secondary), None):
            raise NoReply(f"no meter has the id {self.id}. Check `id` against its label, `baud`, and the wiring.")

    async def _ask(self, line: Dialogue, request: bytes) -> bytes:
        await line.sleep(_GAP_BITS / line.baud)
        await line.send(request)
        framer, heard, is_damaged = self.framer(), b"", False
        while len(heard) < _MAX_HEARD_BYTES and (data := await line.receive(_QUIET_S if is_damaged else None)):
            heard += data
            for frame in framer.feed(data):
                if isinstance(frame, BadFrame):
                    is_damaged = True
                elif frames.is_reply(frame) and self._is_ours(frame):
                    return frame
        if heard.replace(request, b"").strip(frames.ACK):
            raise BadFrame(f"the reply is damaged, or is another meter's. {_COLLISION}")
        who = f"address {self._to}" if self._to < frames.SELECTED else "the meter"
        raise NoReply(f"no reply from {who}. Check `address`, `baud` (2400, 9600 or 300), and the converter's power.")

    def _is_ours(self, frame: bytes) -> bool:
        if not self._secondary:
            return self._to in (frames.ANY, frame[5])
        return frame[6] not in b"\x72\x73" or bool(
            re.match(self._secondary[:4].hex().replace("f", "."), frame[7:].hex())
        )

    def _values(self, telegrams: Sequence[Telegram]) -> Values:
        records = [record for telegram in telegrams for record in telegram.records]
        named = named_values(records)
        for record in filter(is_unknown, records):
            self.report_skipped(
                "record", f"VIF {record.codes.hex(' ').upper()}", "The mbus driver has no field for it."
            )
        values: dict[str, Value | None] = {name: value for name, value in named.items() if name in self.fields}
        live = {parts[1] for name in values if (parts := NAME.fullmatch(name))}
        for name in named:  # The meter's own records and past days are no news, unless it gives nothing else.
            parts = NAME.fullmatch(name)
            if name not in values and parts and not (parts[1] in live and (parts[2] or parts[6])):
                self.report_skipped("value", name, "To read it, declare it by that name, as in fields.NAME = {}.")
        secondary, maker = telegrams[0].secondary, int.from_bytes(telegrams[0].secondary[4:6], "little")
        values |= {"id": secondary[3::-1].hex().upper(), "medium": secondary[7], "status": telegrams[0].status}
        values |= {"manufacturer": "".join(chr(64 + (maker >> at & 31)) for at in (10, 5, 0))} if maker else {}
        return values | {"more_records_follow": telegrams[-1].more_follow}


async def _command(line: Dialogue, request: bytes, silence_s: float | None) -> bool:
    """Whether anything but its echo came back. Two meters that both acknowledge may garble that."""
    await line.sleep(_GAP_BITS / line.baud)
    await line.send(request)
    heard = b""
    while request.startswith(heard) and (data := await line.receive(silence_s)):
        heard += data
    return not request.startswith(heard)


def _layout(telegram: Telegram) -> list[object]:
    return [record._replace(number=None) for record in telegram.records]


def _secondary(given: int | str) -> bytes:
    """As other tools print it: the id, and then the maker, version and medium as on the wire. F matches anything."""
    text = re.sub(r"[\s.-]", "", str(given)).upper()
    if not re.fullmatch(r"[0-9A-F]{1,8}|[0-9A-F]{16}", text) or str(given).startswith("-"):
        raise OptionError("id", 'give the 8 digits on the meter\'s label, as in "12345678", or all 16 of the address')
    whole = bytes.fromhex(text.zfill(8).ljust(16, "F"))
    return whole[3::-1] + whole[4:]
