"""A simulated Davis Vantage console behind its data logger. It sleeps, and counts the commands that change it."""

import math
import re
import struct
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal

from tickgate.kit.models import SerialModel
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import clamp, counts

_ACK, _NAK, _PROMPT, _OK = b"\x06", b"\x21", b"\n\r", b"\n\rOK\n\r"
_AWAKE_S = 120.0
_MAX_COMMAND_BYTES, _MAX_PACKETS = 64, 1000
_SETUP_BITS = 0x2B
_CLICKS = {"0.01in": (0, 0.254), "0.2mm": (1, 0.2), "0.1mm": (2, 0.1)}  # Bits 5-4 of the setup byte, and mm.
_CHANGES = (
    b"CLR",
    b"SET",
    b"EEWR",
    b"EEBWR",
    b"PUT",
    b"BAR=",
    b"NEWSETUP",
    b"BAUD",
    b"STOP",
    b"START",
    b"LAMPS",
    b"GAIN",
)
_PA_PER_INHG, _M_S_PER_MPH = 3386.39, 0.44704
# What a real console sends in the bytes that are not modelled. The rest is overwritten.
_LOOP = b"LOO\x14\x00" + bytes(13) + b"\xff" * 23 + bytes(7) + b"\xff\xff" + bytes(12) + b"\xff" * 7 + bytes(26)
_LOOP2 = b"LOO\x00\x01\xff\x7f" + bytes(19) + b"\xff\x7f" * 2 + bytes(18) + b"\xff\xff" + bytes(33) + b"\xff\x7f" * 6


def _with_crc(data: bytes) -> bytes:
    """Appends the remainder of a long division by x¹⁶ + x¹² + x⁵ + 1."""
    remainder = int.from_bytes(data) << 16
    while remainder > 0xFFFF:
        remainder ^= 0x11021 << (remainder.bit_length() - 17)
    return data + remainder.to_bytes(2)


@dataclass
class VantageModel(SerialModel):
    rain_click: Literal["0.01in", "0.2mm", "0.1mm"] = option("0.2mm", help="The rain collector that it is set for.")
    outdoor_unit: bool = option(True, help="false when the outdoor unit is out of range.")
    sun_sensors: bool = option(True, help="It has the UV and solar sensors.")
    loop2: bool = option(True, help="false for firmware before 1.90, which refuses LPS.")
    missed_wakeups: int = option(1, help="How many line feeds it misses while asleep.", min=0, max=10)
    looping: bool = option(False, help="Another program left it in the middle of a LOOP run.")

    period_s = 2.5

    def __post_init__(self) -> None:
        self.changes = 0
        self._heard = b""
        self._to_send = [0] * _MAX_PACKETS if self.looping else []  # Packet types.
        self._awake_until_s = -math.inf
        self._missed = 0

    def speak(self) -> bytes:
        return self._next_packet()

    def _next_packet(self) -> bytes:
        if not self._to_send:
            return b""
        self._awake_until_s = self.world.now() + _AWAKE_S
        return self._packet(self._to_send.pop(0))

    def receive(self, data: bytes) -> bytes:
        return b"".join(self._hear(bytes([byte])) for byte in data)

    def _hear(self, byte: bytes) -> bytes:
        if self._to_send:  # The byte that ends a run gets no answer.
            self._to_send = []
            return b""
        if self.world.now() > self._awake_until_s:
            self._heard = b""
            self._missed += byte == b"\n"
            if self._missed <= self.missed_wakeups:
                return b""
        self._awake_until_s, self._missed = self.world.now() + _AWAKE_S, 0
        if byte not in b"\r\n":
            self._heard = (self._heard + byte)[-_MAX_COMMAND_BYTES:]
            return b""
        command, self._heard = self._heard, b""
        return self._obey(command) if command else _PROMPT

    def _obey(self, command: bytes) -> bytes:
        if match := re.fullmatch(rb"LOOP (\d+)", command):
            return self._start([0], int(match[1]))
        if self.loop2 and (match := re.fullmatch(rb"LPS ([123]) (\d+)", command)):
            return self._start([kind for kind in (0, 1) if int(match[1]) >> kind & 1], int(match[2]))
        if match := re.fullmatch(rb"EE(B?)RD ([0-9A-F]{1,3}) ([0-9A-F]{1,2})", command):
            first, setup = int(match[2], 16), _CLICKS[self.rain_click][0] << 4 | 0x4A
            data = bytes(setup if at == _SETUP_BITS else 0 for at in range(first, first + int(match[3], 16)))
            return _ACK + _with_crc(data) if match[1] else _OK + b"".join(b"%02X\n\r" % byte for byte in data)
        if command.startswith(_CHANGES):
            self.changes += 1
            return _ACK
        answers = {b"TEST": b"\n\rTEST\n\r", b"WRD\x12\x4d": _ACK + b"\x10", b"VER": _OK + b"May  1 2012\n\r"}
        return answers.get(command, _OK + b"3.00\n\r" if command == b"NVER" and self.loop2 else _NAK)

    def _start(self, kinds: list[int], count: int) -> bytes:
        self._to_send = list(islice(cycle(kinds), min(count, _MAX_PACKETS)))
        return _ACK + self._next_packet()

    def _packet(self, kind: int) -> bytes:
        packet = bytearray(_LOOP2 if kind else _LOOP)
        for at, form, value in (*self._indoors(kind), *self._outdoors(kind)):
            struct.pack_into("<" + form, packet, at, value)
        return _with_crc(bytes(packet) + _PROMPT)

    def _indoors(self, kind: int) -> list[tuple[int, str, int]]:
        level = self.world.level
        cells = [
            (7, "H", self._pressure("pressure", 101_400)),
            (9, "h", round(10 * self._fahrenheit("inside_temperature", 21.0, 1.5))),
            (11, "B", round(clamp(level("inside_humidity", 45, -4), 0, 100))),
            (50, "H", self._rain("rain_day", 6)),
        ]
        if kind:
            return [*cells, (65, "H", self._pressure("station_pressure", 100_200))]
        return [
            *cells,
            (52, "H", self._rain("rain_month", 140)),
            (54, "H", self._rain("rain_year", 1900)),
            (86, "B", int(bool(self.world.scripted("transmitter_battery_low")))),
            (87, "H", counts(level("console_battery", 4.7) * 512 / 3, 16)),
        ]

    def _outdoors(self, kind: int) -> list[tuple[int, str, int]]:
        """Each cell is made with its value and its marker for "no value"."""
        level = self.world.level
        mean_mph = self._mph("wind_speed_10min", 3.0, 0.0)
        uv, sun = max(0.0, level("uv_index", 1.0, 4.0)), max(0.0, level("solar_radiation", 150, 600))
        cells = [
            (12, "h", round(10 * self._fahrenheit("temperature", 14.0, 5.0)), 0x7FFF),
            (14, "B", round(self._mph("wind_speed", 3.0, 0.6)), 0xFF),
            (16, "H", round(level("wind_direction", 225, 30, 8)) % 360 or 360, 0x7FFF),
            (33, "B", round(clamp(level("humidity", 72, -15, 0.3), 0, 100)), 0xFF),
            (41, "H", self._rain("rain_rate", 0), 0xFFFF),
            (43, "B", min(round(uv * 10), 254) if self.sun_sensors else 0xFF, 0xFF),
            (44, "H", counts(sun, 14) if self.sun_sensors else 0x7FFF, 0x7FFF),
        ]
        if kind:
            cells += [
                (18, "H", round(10 * mean_mph), 0x7FFF),
                (20, "H", round(10 * self._mph("wind_speed_2min", 3.0, 0.1)), 0x7FFF),
                (22, "H", round(self._mph("wind_gust_10min", 6.0, 0.0)), 0xFF),  # Whole mph, whatever the manual says.
                (30, "h", round(self._fahrenheit("dew_point", 8.0, 1.0)), 0xFF),
            ]
        else:
            cells.append((15, "B", round(mean_mph), 0xFF))
        return [(at, form, value if self.outdoor_unit else marker) for at, form, value, marker in cells]

    def _pressure(self, name: str, typical: float) -> int:
        return counts(self.world.level(name, typical, 150) / _PA_PER_INHG * 1000, 16)

    def _fahrenheit(self, name: str, typical: float, swing: float) -> float:
        return clamp(self.world.level(name, typical, swing, 0.02) * 1.8 + 32, -3000, 3000)

    def _mph(self, name: str, typical: float, noise: float) -> float:
        return clamp(self.world.level(name, typical, 1.5, noise) / _M_S_PER_MPH, 0, 254)

    def _rain(self, name: str, typical_clicks: int) -> int:
        """A script may give it in mm, or as NAME_clicks."""
        mm = self.world.scripted(name)
        if isinstance(mm, int | float):
            return round(clamp(mm / _CLICKS[self.rain_click][1], 0, 0xFFFE))
        return round(clamp(self.world.level(f"{name}_clicks", typical_clicks), 0, 0xFFFE))
