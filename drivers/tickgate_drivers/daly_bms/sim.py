"""A simulated Daly BMS on a lithium iron phosphate pack. It obeys the commands that switch the pack off."""

import struct
from dataclasses import dataclass

from tickgate.kit.models import SerialModel
from tickgate.kit.options import option
from tickgate_drivers._sim_parts import counts

_START, _BMS, _HOSTS = 0xA5, 0x01, (0x40, 0x80)
_FRAME_BYTES, _DATA_BYTES = 13, 8
_PACK, _CELL_EXTREMES, _PROBE_EXTREMES, _SWITCHES, _COUNTS, _CELLS, _PROBES, _BALANCING, _FAULTS = range(0x90, 0x99)
_SET_DISCHARGE, _SET_CHARGE = 0xD9, 0xDA
_NO_CURRENT = 30_000
_CELL_LOW_TRIP = 1 << 3
_PADDED_CELL_FRAMES, _PADDED_PROBE_FRAMES = 16, 2


@dataclass
class DalyBmsModel(SerialModel):
    cells: int = option(4, help="How many cells are in series.", min=1, max=48)
    probes: int = option(1, help="How many temperature probes it has.", min=0, max=16)
    padded: bool = option(True, help="It sends all 16 frames of cells, and not only those that it needs.")
    inverted: bool = option(False, help="Its firmware counts a discharge as a positive current.")
    waking: int = option(0, help="How many of its first readings have a raw current of 0, which is -3000 A.", min=0)
    sleeps: bool = option(False, help="It is silent while no current flows.")
    echo: bool = option(False, help="Its RS-485 adapter gives back what the host sends.")

    def __post_init__(self) -> None:
        self.writes = 0
        self._switches = {_SET_CHARGE: True, _SET_DISCHARGE: True}
        self._data = bytes(_DATA_BYTES)  # One buffer serves every reply, so spare bytes hold leftovers.
        self._heard = b""
        self._pack_readings = self._heartbeat = 0

    def receive(self, data: bytes) -> bytes:
        heard, answer = self._heard + data, data if self.echo else b""
        while len(heard) >= _FRAME_BYTES:
            start, sender, command, length, first = heard[:5]
            if (start, length) != (_START, _DATA_BYTES) or sender not in _HOSTS or sum(heard[:12]) % 256 != heard[12]:
                heard = heard[1:]
                continue
            heard = heard[_FRAME_BYTES:]
            if not self.sleeps or round(self._amps(), 1):
                answer += b"".join(self._frame(command, fresh) for fresh in self._obey(command, first))
        self._heard = heard
        return answer

    def _frame(self, command: int, fresh: bytes) -> bytes:
        self._data = fresh + self._data[len(fresh) :]
        body = bytes((_START, _BMS, command, _DATA_BYTES)) + self._data
        return body + bytes((sum(body) % 256,))

    def _obey(self, command: int, setting: int) -> list[bytes]:
        if command == _PACK:
            return [self._pack()]
        if command == _CELL_EXTREMES:
            return [struct.pack(">HBHB", *self._extremes(self._cells(), "cell_voltage", "cell", 1000, 0, 16))]
        if command == _PROBE_EXTREMES:
            return [bytes(self._extremes(self._probes() or [-40.0], "temperature", "probe", 1, 40, 8))]
        if command == _SWITCHES:
            return [self._state()]
        if command == _COUNTS:
            return [struct.pack(">BB3xH", self.cells, self.probes, counts(self.world.level("cycles", 42), 16))]
        if command == _CELLS:
            millivolts = b"".join(counts(1000 * volts, 16).to_bytes(2) for volts in self._cells())
            return self._numbered(millivolts, 6, _PADDED_CELL_FRAMES)
        if command == _PROBES:
            return self._numbered(bytes(counts(each + 40, 8) for each in self._probes()), 7, _PADDED_PROBE_FRAMES)
        if command in (_BALANCING, _FAULTS):
            has_tripped = command == _FAULTS and bool(self.world.scripted("alarm"))
            return [bytes((_CELL_LOW_TRIP * has_tripped,)).ljust(_DATA_BYTES, b"\0")]
        self.writes += not 0x50 <= command <= 0x6F  # Those read its settings.
        if command in self._switches:
            self._switches[command] = bool(setting)
            return [bytes((setting,))]
        return []

    def _numbered(self, data: bytes, size: int, padded_frames: int) -> list[bytes]:
        frames = max(-(-len(data) // size), padded_frames if self.padded else 0)
        return [bytes((n + 1,)) + data[n * size : (n + 1) * size].ljust(size, b"\0") for n in range(frames)]

    def _cells(self) -> list[float]:
        level = self.world.level
        return [level(f"cell_voltages_{n}", 3.3 + 0.002 * (n % 3), 0.04) for n in range(1, self.cells + 1)]

    def _probes(self) -> list[float]:
        return [self.world.level(f"temperatures_{n}", 18.0 + n, 3.0) for n in range(1, self.probes + 1)]

    def _extremes(self, values: list[float], name: str, place: str, scale: int, offset: int, bits: int) -> list[int]:
        level, raw = self.world.level, []
        for end, value in (("max", max(values)), ("min", min(values))):
            raw.append(counts(scale * level(f"{end}_{name}", value) + offset, bits))
            raw.append(counts(level(f"{end}_{place}", values.index(value) + 1), 8))
        return raw

    def _is_on(self, name: str, switch: int) -> bool:
        return self.world.scripted(name) in (None, True) and self._switches[switch]

    def _amps(self) -> float:
        """Positive while it charges."""
        amps = self.world.level("current", 1.0, 12.0)
        return amps if self._switches[_SET_CHARGE if amps > 0 else _SET_DISCHARGE] else 0.0

    def _percent(self) -> float:
        return self.world.level("state_of_charge", 70.0, 20.0)

    def _pack(self) -> bytes:
        self._pack_readings += 1
        current = counts(_NO_CURRENT + 10 * (-self._amps() if self.inverted else self._amps()), 16)
        volts = counts(10 * self.world.level("voltage", sum(self._cells())), 16)
        is_awake = self._pack_readings > self.waking
        return struct.pack(">H2xHH", volts, current if is_awake else 0, counts(10 * self._percent(), 16))

    def _state(self) -> bytes:
        self._heartbeat = (self._heartbeat + 1) % 256
        amps = round(self._amps(), 1)
        return struct.pack(
            ">B??BI",
            0 if not amps else 1 if amps > 0 else 2,
            self._is_on("charge_enabled", _SET_CHARGE),
            self._is_on("discharge_enabled", _SET_DISCHARGE),
            self._heartbeat,
            counts(1000 * self.world.level("remaining_capacity", self._percent()), 32),
        )
