"""A simulated wired M-Bus meter. Each make sends the records of its real capture."""

import re
from dataclasses import dataclass
from typing import Literal

from tickgate.kit.models import SerialModel
from tickgate.kit.options import option
from tickgate_drivers._sim_house import HEAT, IMPORT, WATER_M3_PER_WH
from tickgate_drivers._sim_parts import clamp, signed_counts
from tickgate_drivers.mbus.sim_makes import EXTRAS, MAKES, ODDITIES, PAST, Live, kind_of

_ACK, _STOP = b"\xe5", 0x16
_RESET, _READ, _SEND, _FRAME_COUNT_BIT = 0x40, 0x5B, 0x53, 0x20
_SELECTED, _ANY, _BROADCAST = 0xFD, 0xFE, 0xFF
_SELECT = 0x52
_INTEGER_BYTES, _BCD_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 6: 6, 7: 8}, {9: 1, 10: 2, 11: 3, 12: 4, 14: 6}
_LEVELS = {  # The typical value, its daily swing and its noise.
    "flow_temperature": (55.0, -5.0, 0.02),
    "return_temperature": (34.0, -5.0, 0.02),
    "temperature_difference": (21.0, 0.0, 0.02),
    "power_subunit_1": (-30.0, 0.0, 1.0),
    "temperature": (21.0, 3.0, 0.02),
    "humidity": (48.0, -8.0, 0.1),
    "voltage": (231.0, 2.0, 0.3),
}


def long_frame(body: bytes) -> bytes:
    return bytes([0x68, len(body), len(body), 0x68, *body, sum(body) % 256, _STOP])


def _data(coding: int, raw: float) -> bytes:
    if size := _INTEGER_BYTES.get(coding):
        return signed_counts(raw, 8 * size).to_bytes(size, "little", signed=True)
    digits = 2 * _BCD_BYTES[coding]
    number = round(clamp(raw, 1 - 10 ** (digits - 1), 10**digits - 1))
    return bytes.fromhex(f"{number:0{digits}}".replace("-", "f"))[::-1]


@dataclass
class MbusModel(SerialModel):
    make: Literal["kamstrup", "itron", "elster", "elvaco", "finder", "water"] = option(
        "kamstrup", help="Three heat meters (the `elster` has a fault), a room sensor, an electricity or a water meter."
    )
    address: int | None = option(None, help="Its primary address. By default the source's, or 0.", min=0, max=250)
    id: str | None = option(None, help="Its eight-digit number. By default the source's, or 12345678.")
    echo: bool = option(False, help="The level converter echoes each request.")
    split: bool = option(False, help="It sends its records in two telegrams.")
    oddities: bool = option(False, help="It sends fillers, and records that a reader must skip, before the others.")
    reads_per_day: int | None = option(None, help="It falls silent after so many, to save its battery.", min=0)

    def __post_init__(self) -> None:
        options, self._make = self.world.options, MAKES[self.make]
        address = options.get("address") if self.address is None else self.address
        self._address = address if isinstance(address, int) and address <= 250 else 0
        given = re.sub(r"[^0-9A-Fa-f]", "", str(self.id or options.get("id") or 12345678)).zfill(8).lower()
        usual = "12345678" + self._make.identity.replace(" ", "")
        whole = bytes.fromhex(
            "".join(own if f == "f" else f for f, own in zip(given.ljust(16, "f"), usual, strict=False))
        )
        self._identity = whole[3::-1] + whole[4:]
        self.reads = 0
        self.changes_refused = 0
        self._is_selected = False
        self._heard = self._last_reply = b""
        self._last_control: int | None = None
        self._next = 1  # Until it is reset, the sequence starts wherever another master left it.
        self._day, self._reads_today = self.world.utc().date(), 0

    def receive(self, data: bytes) -> bytes:
        heard, answer = self._heard + data, data * self.echo
        while len(heard) >= 5:
            is_long = heard[0] == heard[3] == 0x68 and heard[1] == heard[2] >= 3
            start, end = (4, 4 + heard[1]) if is_long else (1, 3)
            if len(heard) < end + 2:
                break
            if (is_long or heard[0] == 0x10) and heard[end : end + 2] == bytes([sum(heard[start:end]) % 256, _STOP]):
                answer += self._obey(heard[start], heard[start + 1], heard[start + 2 : end])
                heard = heard[end + 2 :]
            else:
                heard = heard[1:]
        self._heard = heard
        return answer

    def _obey(self, control: int, address: int, data: bytes) -> bytes:
        command = control & ~_FRAME_COUNT_BIT
        if (command, address, len(data)) == (_SEND, _SELECTED, 9) and data[0] == _SELECT:
            wanted = zip(data[1:].hex(), self._identity.hex(), strict=True)
            self._is_selected = all(digit in ("f", own) for digit, own in wanted)
            if self._is_selected:
                self._next, self._last_control = 0, None
            return _ACK * self._is_selected
        if address not in (self._address, _ANY, _BROADCAST) and not (address == _SELECTED and self._is_selected):
            return b""
        if data:
            self.changes_refused += 1  # A new address, a new speed, a reset of the application, and so on.
        elif control == _RESET:
            self._next, self._last_control = 0, None
            self._is_selected &= address != _SELECTED
            return _ACK * (address != _BROADCAST)
        elif command == _READ and address != _BROADCAST:
            return self._read(control)
        return b""

    def _read(self, control: int) -> bytes:
        if (today := self.world.utc().date()) != self._day:
            self._day, self._reads_today = today, 0
        if self.reads_per_day is not None and self._reads_today >= self.reads_per_day:
            return b""
        self.reads += 1
        self._reads_today += 1
        telegrams = self._telegrams()
        if control != self._last_control or len(telegrams) == 1:  # The same bit again asks for a repeat.
            status = self.world.scripted("status")
            state = bytes([self.reads % 256, (status if isinstance(status, int) else self._make.status) % 256, 0, 0])
            records = telegrams[self._next % len(telegrams)]
            self._last_reply = long_frame(bytes([0x08, self._address, 0x72]) + self._identity + state + records)
            self._next, self._last_control = self._next + 1, control
        return self._last_reply

    def _telegrams(self) -> list[bytes]:
        """A scripted field that this make lacks is sent too, as another model's would be."""
        own = {record.field for record in self._make.records if isinstance(record, Live)}
        scripted = {kind_of(each) for each in EXTRAS if self.world.scripted(each.field) is not None}
        extra = [each for each in EXTRAS if each.field not in own and kind_of(each) in scripted]
        records = [self._record(record) for record in (ODDITIES * self.oddities, *extra, *self._make.records)]
        half = len(records) // 2 + 1
        parts = [[*records[:half], b"\x1f"], records[half:]] if self.split else [records]
        return [b"".join(part) for part in parts] + [bytes.fromhex(PAST)] * (self.make == "elvaco")

    def _record(self, record: Live | str) -> bytes:
        if isinstance(record, str):
            return bytes.fromhex(record)
        name, header = record.field, bytes.fromhex(record.header)
        return header + _data(header[0] & 0x0F, self.world.level(name, *self._usual(name)) / record.step)

    def _usual(self, name: str) -> tuple[float, ...]:
        flow, utc = IMPORT if self.make == "finder" else HEAT, self.world.utc()
        watts, energy = flow.rate(utc), flow.total(utc)
        house = {"energy": energy, "energy_t1": energy, "power": watts, "current": watts / 230}
        house |= {"volume": energy * WATER_M3_PER_WH, "volume_flow": watts * WATER_M3_PER_WH}
        return _LEVELS.get(name, (house.get(name, 0.0),))
