"""A Renogy Rover, register by register, written without its profile."""

import struct
from dataclasses import dataclass

from tickgate.kit.modbus_model import ModbusModel
from tickgate_drivers._sim_house import SOLAR

_NO_FUNCTION, _NO_ADDRESS = 1, 2
_SHARE = 0.08  # Of the sunshine on a house's roof: a panel of about 250 W.
_OFF, _TRACKING, _LOAD_ON = 0, 2, 0x8000


@dataclass
class RenogyModel(ModbusModel):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.writes = 0  # One to 010A switches the load.

    def _take(self, pdu: bytes) -> bytes | None:
        self.writes += pdu[0] in (5, 6, 15, 16)
        return None

    def _answer(self, function: int, address: int, count: int) -> bytes:
        words, wanted = self._identity() | self._live(), range(address, address + count)
        if function != 3 or not wanted or not all(at in words for at in wanted):
            return bytes([function | 0x80, _NO_ADDRESS if function == 3 else _NO_FUNCTION])
        return bytes([function, 2 * count]) + b"".join((words[at] & 0xFFFF).to_bytes(2) for at in wanted)

    def _identity(self) -> dict[int, int]:
        name = str(self.world.scripted("model") or "RNG-CTRL-RVR40").encode()[:16].rjust(16)
        words = dict.fromkeys(range(0x0A, 0x1A), 0) | dict(enumerate(struct.unpack(">8H", name), 0x0C))
        return words | {0x1A: 1 if self.unit_id == 0xFF else self.unit_id}

    def _live(self) -> dict[int, int]:
        level, utc = self.world.level, self.world.utc()
        midnight = utc.replace(hour=0, minute=0, second=0, microsecond=0)
        power, volts = level("pv_power", SOLAR.rate(utc) * _SHARE), level("battery_voltage", 13.0, 0.5)
        panel_volts, load_amps = level("pv_voltage", 36.0 if power else 0.0), level("load_current", 0.0)
        made = SOLAR.total(utc) * _SHARE
        controller, battery = level("controller_temperature", 24.0, 5.0), level("battery_temperature", 18.0, 3.0)
        numbers = {
            0x100: level("state_of_charge", 70, 15),
            0x101: volts * 10,
            0x102: level("battery_current", power * 0.97 / (volts or 1)) * 100,
            0x103: _sign_and_magnitude(controller) << 8 | _sign_and_magnitude(battery),
            0x104: level("load_voltage", volts if load_amps else 0.0) * 10,
            0x105: load_amps * 100,
            0x106: level("load_power", load_amps * volts),
            0x107: panel_volts * 10,
            0x108: level("pv_current", power / (panel_volts or 1)) * 100,
            0x109: power,
            0x113: level("energy_generated_today", made - SOLAR.total(midnight) * _SHARE),
            0x114: level("energy_consumed_today", 0),
            0x120: level("charging_state", _TRACKING if power else _OFF) + (_LOAD_ON if load_amps else 0),
        }
        numbers[0x11C], numbers[0x11D] = divmod(round(level("energy_generated", made)), 0x10000)
        return dict.fromkeys(range(0x100, 0x123), 0) | {at: round(number) for at, number in numbers.items()}


def _sign_and_magnitude(degrees: float) -> int:
    return min(abs(round(degrees)), 0x7F) | (0x80 if round(degrees) < 0 else 0)
