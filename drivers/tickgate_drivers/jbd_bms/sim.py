"""A simulated JBD BMS on a lithium iron phosphate pack. It obeys the command that switches the pack off."""

import struct
from dataclasses import dataclass

from tickgate.kit.models import SerialModel
from tickgate.kit.options import Duration, option
from tickgate_drivers._sim_parts import counts, reached, signed_counts

_START, _END = 0xDD, 0x77
_READ, _WRITE = 0xA5, 0x5A
_BASIC, _CELLS, _NAME, _SWITCHES = 0x03, 0x04, 0x05, 0xE1
_GOOD, _REFUSED = 0x00, 0x80
_BARE_FRAME_BYTES = 7
_CELL_LOW, _LOCKED_BY_SOFTWARE = 1 << 1, 1 << 12


def _check(covered: bytes) -> bytes:
    return (-sum(covered) % 0x10000).to_bytes(2)


def _reply(command: int, status: int, data: bytes = b"") -> bytes:
    covered = bytes((status, len(data))) + data
    return bytes((_START, command)) + covered + _check(covered) + bytes((_END,))


@dataclass
class JbdBmsModel(SerialModel):
    cells: int = option(4, help="How many cells are in series.", min=1, max=32)
    probes: int = option(2, help="How many temperature probes it has.", min=0, max=8)
    newer: bool = option(False, help="Its firmware sends more bytes after the temperatures.")
    sleeps_after: Duration | None = option(None, help="After this silence, a request only wakes it.", min=0)
    echo: bool = option(False, help="Its RS-485 adapter gives back what the host sends.")

    made_on = 0x3021  # 1 January 2024
    version = 0x20

    def __post_init__(self) -> None:
        self.writes = 0
        self._switched_off = 0
        self._heard = b""
        self._asked_at_s: float | None = None

    def receive(self, data: bytes) -> bytes:
        heard, answer = self._heard + data, data if self.echo else b""
        while len(heard) >= _BARE_FRAME_BYTES:
            if heard[0] != _START or heard[1] not in (_READ, _WRITE):
                heard = heard[1:]
                continue
            size = _BARE_FRAME_BYTES + heard[3]
            if len(heard) < size:
                break
            frame = heard[:size]
            if frame[-3:] != _check(frame[2:-3]) + bytes((_END,)):
                heard = heard[1:]
                continue
            heard = heard[size:]
            if self._was_awake():
                answer += self._read(frame[2]) if frame[1] == _READ else self._write(frame[2], frame[4:-3])
        self._heard = heard
        return answer

    def _was_awake(self) -> bool:
        last_s, self._asked_at_s = self._asked_at_s, self.world.now()
        if self.sleeps_after is None:
            return True
        return last_s is not None and not reached(self.world, last_s + self.sleeps_after)

    def _write(self, register: int, data: bytes) -> bytes:
        self.writes += 1
        if register != _SWITCHES or len(data) != 2:
            return _reply(register, _REFUSED)
        self._switched_off = data[1] & 0b11
        return _reply(register, _GOOD)

    def _read(self, command: int) -> bytes:
        if command == _BASIC:
            return _reply(command, _GOOD, self._basic())
        if command == _CELLS:
            return _reply(command, _GOOD, b"".join(counts(1000 * volts, 16).to_bytes(2) for volts in self._cells()))
        if command == _NAME:
            return _reply(command, _GOOD, b"Simulated-BMS")
        return _reply(command, _REFUSED)

    def _cells(self) -> list[float]:
        level = self.world.level
        return [level(f"cell_voltages_{n}", 3.3 + 0.002 * (n % 3), 0.04, 0.0005) for n in range(1, self.cells + 1)]

    def _is_on(self, name: str, bit: int) -> bool:
        return self.world.scripted(name) in (None, True) and not self._switched_off & bit

    def _basic(self) -> bytes:
        level = self.world.level
        may_charge, may_discharge = self._is_on("charge_enabled", 0b01), self._is_on("discharge_enabled", 0b10)
        amps = level("current", 0.0, 12.0, 0.05)
        nominal, percent = level("nominal_capacity", 100.0), level("state_of_charge", 70.0, 20.0)
        remaining = counts(100 * level("remaining_capacity", nominal * percent / 100), 16)
        data = struct.pack(
            ">HhHHHHIHBBBBB",
            counts(100 * level("voltage", sum(self._cells())), 16),
            signed_counts(100 * amps, 16) if (may_charge if amps > 0 else may_discharge) else 0,
            remaining,
            counts(100 * nominal, 16),
            counts(level("cycles", 42), 16),
            self.made_on,
            bool(self.world.scripted("balancing")) << 16,  # The first cell.
            _LOCKED_BY_SOFTWARE if self._switched_off else _CELL_LOW * bool(self.world.scripted("alarm")),
            self.version,
            counts(percent, 8),
            may_charge | may_discharge << 1,
            self.cells,
            self.probes,
        )
        for n in range(1, self.probes + 1):
            data += counts(10 * level(f"temperatures_{n}", 18.0 + n, 3.0, 0.03) + 2731, 16).to_bytes(2)
        if self.newer:  # Humidity, alarms, full and remaining capacity, balancing current.
            data += struct.pack(">BHHHH", 0, 0, counts(100 * nominal, 16), remaining, 0)
        return data
