"""A simulated Senseair S8, register by register."""

from dataclasses import dataclass

from tickgate.kit.modbus_model import ModbusModel

_NO_FUNCTION, _NO_ADDRESS, _BAD_VALUE = 1, 2, 3
_OUT_OF_RANGE, _MOST_PPM, _MOST_REGISTERS = 0x20, 10_000, 8
_CALIBRATIONS = {bytes.fromhex("0600017c06"): 400, bytes.fromhex("0600017c07"): 0}


@dataclass
class SenseairS8Model(ModbusModel):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.writes = 0
        self._error_ppm = 0.0

    def _take(self, pdu: bytes) -> bytes | None:
        if pdu[0] != 6:
            return None
        self.writes += 1
        if pdu in _CALIBRATIONS:  # It takes the air around it for that gas.
            self._error_ppm = _CALIBRATIONS[pdu] - self._true_ppm()
        return pdu

    def _true_ppm(self) -> float:
        return self.world.level("co2", 700, 150, 3)

    def _answer(self, function: int, address: int, count: int) -> bytes:
        ppm = round(self._true_ppm() + self._error_ppm)
        status = round(self.world.level("status", _OUT_OF_RANGE if ppm > _MOST_PPM else 0))
        ppm = _MOST_PPM if status & _OUT_OF_RANGE else ppm
        words = {3: {0: 0, 0x1F: 180}, 4: {0: status, 1: 0, 2: 1, 3: ppm}}.get(function)
        wanted = range(address, address + count)
        if words is None or not 0 < count <= _MOST_REGISTERS:
            return bytes([function | 0x80, _BAD_VALUE if words else _NO_FUNCTION])
        if not all(at in words for at in wanted):
            return bytes([function | 0x80, _NO_ADDRESS])
        return bytes([function, 2 * count]) + b"".join((words[at] & 0xFFFF).to_bytes(2) for at in wanted)
