"""A simulated Voltronic inverter, on its serial port or its USB socket. It counts the commands that would change it."""

from dataclasses import dataclass
from typing import Literal

from tickgate.kit.models import Model, Refused, SerialModel, UsbModel
from tickgate.kit.options import option

_SET_OUTPUT_REPORT = (0x21, 0x09, 0x0200, 0)
_PIECE_BYTES, _MAX_COMMAND_BYTES = 8, 64
_RESERVED = b"(\r\n"
_MODES = {"grid": "L", "battery": "B", "standby": "S", "fault": "F"}


def _crc(data: bytes, reserved: bytes = _RESERVED) -> bytes:
    """The remainder of a long division by x¹⁶ + x¹² + x⁵ + 1. A byte that means something else is raised by one."""
    remainder = int.from_bytes(data) << 16
    while remainder > 0xFFFF:
        remainder ^= 0x11021 << (remainder.bit_length() - 17)
    return bytes(byte + (byte in reserved) for byte in remainder.to_bytes(2))


@dataclass
class _Inverter(Model):
    columns: Literal[17, 21, 24] = option(21, help="How many values its status has. Old units have 17.")
    pv_tenths: bool = option(False, help="It gives the panels' current in tenths, as 02.7, and not as 0003.")
    raises_nul: bool = option(False, help="It also raises a CRC byte of 00 by one.")
    protocol: str = option("PI30", help="What it speaks. A look-alike, such as PI18, refuses every other query.")
    has_mode: bool = option(True, help="It knows the query for its mode.")

    def __post_init__(self) -> None:
        self.writes = 0
        self._heard = b""

    def _hear(self, data: bytes) -> bytes:
        *commands, rest = (self._heard + data).split(b"\r")
        self._heard = rest[-_MAX_COMMAND_BYTES:]
        replies = (f"({self._obey(command)}".encode() for command in commands)
        return b"".join(reply + _crc(reply, _RESERVED + b"\0" * self.raises_nul) + b"\r" for reply in replies)

    def _obey(self, framed: bytes) -> str:
        command = framed[:-2]
        if not command or framed[-2:] != _crc(command):
            return "NAK"
        if not command.startswith(b"Q"):
            self.writes += 1
            return "ACK"
        if command == b"QPI":
            return self.protocol
        if self.protocol != "PI30":
            return "NAK"
        if command == b"QMOD" and self.has_mode:
            mode = str(self.world.scripted("mode") or ("grid" if self._grid_volts() > 90 else "battery"))
            return _MODES.get(mode, mode)
        if command == b"QPIWS":
            return f"00000{self._grid_volts() <= 90:d}".ljust(32, "0")  # The sixth warning is "no mains".
        return " ".join(self._status()[: self.columns]) if command == b"QPIGS" else "NAK"

    def _grid_volts(self) -> float:
        return self.world.level("grid_voltage", 232.0, 3.0, 0.4)

    def _status(self) -> list[str]:
        def level(name: str, typical: float, swing: float = 0.0, noise: float = 0.0) -> float:
            return max(0.0, self.world.level(name, typical, swing, noise))

        grid, watts = max(0.0, self._grid_volts()), level("output_power", 420.0, 150.0, 5.0)
        battery, sun = level("battery_voltage", 52.4, 1.5, 0.01), level("pv_power", 300.0, 1200.0)
        panels = level("pv_voltage", 240.0 if sun else 0.0)
        charge = level("battery_charge_current", (sun - watts) / max(battery, 1.0))
        pv_amps = level("pv_current", sun / max(panels if self.pv_tenths else battery, 1.0))
        load_on = self.world.scripted("load_on") in (None, True)
        return [
            f"{grid:05.1f}",
            f"{level('grid_frequency', 50.0 if grid else 0.0):04.1f}",
            f"{level('output_voltage', 230.0, 0.0, 0.2):05.1f}",
            f"{level('output_frequency', 50.0, 0.0, 0.03):04.1f}",
            f"{level('output_apparent_power', 1.1 * watts):04.0f}",
            f"{watts:04.0f}",
            f"{level('load', watts / 50):03.0f}",
            f"{level('bus_voltage', 410.0):03.0f}",
            f"{battery:05.2f}",
            f"{charge:03.0f}",
            f"{level('state_of_charge', 75.0, 20.0):03.0f}",
            f"{self.world.level('temperature', 38.0, 6.0):04.0f}",
            f"{pv_amps:04.1f}" if self.pv_tenths else f"{pv_amps:04.0f}",
            f"{panels:05.1f}",
            f"{level('charger_voltage', battery if sun else 0.0):05.2f}",
            f"{level('battery_discharge_current', (watts - sun) / max(battery, 1.0)):05.0f}",
            str(self.world.scripted("status_digits") or f"000{load_on:d}0{'110' if round(charge) else '000'}"),
            "00",
            "00",
            f"{sun:05.0f}",
            str(self.world.scripted("more_status_digits") or "010"),
            "0",
            "00",
            "0000",
        ]


@dataclass
class VoltronicPi30Model(_Inverter, SerialModel):
    def receive(self, data: bytes) -> bytes:
        return self._hear(data)


@dataclass
class VoltronicPi30UsbModel(_Inverter, UsbModel):
    usb_id = (0x0665, 0x5161)
    _last_piece = bytes(_PIECE_BYTES)

    def control(self, request_type: int, request: int, value: int, index: int, data: bytes) -> list[bytes]:
        if (request_type, request, value, index) != _SET_OUTPUT_REPORT or len(data) != _PIECE_BYTES:
            raise Refused("the only request is an 8-byte output report")
        command, end, _padding = data.partition(b"\r")
        answer, pieces = self._hear(command + end), []
        for at in range(0, len(answer), _PIECE_BYTES):
            fresh = answer[at : at + _PIECE_BYTES]
            self._last_piece = fresh + self._last_piece[len(fresh) :]  # After the CR come stale bytes.
            pieces.append(self._last_piece)
        return pieces
