import struct
from dataclasses import dataclass

from tickgate.kit import BadFrame, Framer, HeaderFramer, NoReply, Serial, SerialDriver, Values, gauge, state
from tickgate_drivers._bms import alarms, flow, numbered, pack_fields
from tickgate_drivers._replies import replies_to

_READ, _BASIC, _CELLS, _NAME = 0xA5, 0x03, 0x04, 0x05
_MAX_CELLS, _MAX_PROBES = 32, 8
_SILENCE_S = 0.7
_BASIC_DATA = struct.Struct(">HhHHH2xIHxBBBB")
_CHARGE_ON, _DISCHARGE_ON, _IN_TENTHS = 0x01, 0x02, 0x80
_PROTECTIONS = (
    *("cell_voltage_high", "cell_voltage_low", "pack_voltage_high", "pack_voltage_low"),
    *("charge_too_hot", "charge_too_cold", "discharge_too_hot", "discharge_too_cold"),
    *("charge_current_high", "discharge_current_high", "short_circuit", "measuring_chip", "switched_off"),
)


@dataclass
class JbdBms(SerialDriver):
    """JBD (Jiabaida, Xiaoxiang, Overkill) battery management boards: charge, current and each cell.

    `current` and `power` are negative on discharge. The board's ground is the battery's negative pole, so use an
    isolated adapter.
    """

    fields = pack_fields(_MAX_CELLS, _MAX_PROBES) | {"nominal_capacity": gauge("Ah", 0, 6500), "balancing": state()}
    default_timeout_s = 5.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.jbd_bms.sim:JbdBmsModel"
    _decodes_replies = True

    async def read(self, port: Serial) -> Values:
        basic = await self._ask(port, _BASIC) or await self._ask(port, _BASIC)  # The first may only wake it.
        if not basic:
            raise NoReply("the BMS does not answer. Check the wiring. JBD's UP series speaks another protocol")
        return {**basic, **(await self._ask(port, _CELLS) or {})}

    async def _ask(self, port: Serial, command: int) -> Values | None:
        request = bytes([0xDD, _READ, command, 0, *_check(bytes([command])), 0x77])
        frames = await replies_to(port, request, self.framer(), lambda frame: _answers(frame) == command, _SILENCE_S)
        return self.decode(frames[0]) if frames else None

    def framer(self) -> Framer:
        return HeaderFramer(b"\xdd", lambda start: start[3] + 7, _is_sound, prefix_bytes=4)

    def decode(self, frame: bytes) -> Values | None:
        command, status, data = _answers(frame), frame[2], frame[4:-3]
        if command not in (_BASIC, _CELLS):
            return None
        if status:
            raise BadFrame(f"the BMS refused a request, with status {status:02X}. It may be locked by a password")
        return _basic(data) if command == _BASIC else _cells(data)


def _check(data: bytes) -> bytes:
    return (-sum(data) & 0xFFFF).to_bytes(2)


def _is_sound(frame: bytes) -> bool:
    return frame[-3:] == _check(frame[2:-3]) + b"\x77"


def _answers(frame: bytes) -> int | None:
    """The command. Early firmware sends A5 in its place, so only the data can tell."""
    if frame[1] != _READ:
        return frame[1]
    if frame[2] or not (data := frame[4:-3]):
        return None  # A request.
    return _NAME if min(data) >= 0x20 else _BASIC if len(data) % 2 else _CELLS


def _basic(data: bytes) -> Values:
    if len(data) < _BASIC_DATA.size or len(data) < _BASIC_DATA.size + 2 * data[22]:
        raise BadFrame("the reply is too short for a BMS's status. Check that the driver suits the device")
    volts, amps, left, nominal, cycles, balancing, faults, charge, flags, cells, probes = _BASIC_DATA.unpack_from(data)
    tenths_k = struct.unpack_from(f">{min(probes, _MAX_PROBES)}H", data, _BASIC_DATA.size)
    steps = 10 if flags & _IN_TENTHS else 100  # Hundredths end at 327 A, which is too few for a large board.
    return {
        **flow(volts / 100, amps / steps),
        "state_of_charge": charge,
        "remaining_capacity": left / steps,
        "nominal_capacity": nominal / steps,
        "cycles": cycles,
        "cells": cells,
        "charge_enabled": bool(flags & _CHARGE_ON),
        "discharge_enabled": bool(flags & _DISCHARGE_ON),
        "balancing": bool(balancing),
        **alarms(faults, _PROTECTIONS),
        **numbered("temperatures", ((raw - 2731) / 10 for raw in tenths_k)),
    }


def _cells(data: bytes) -> Values:
    if len(data) % 2 or not 0 < len(data) <= 2 * _MAX_CELLS:
        raise BadFrame(f"the reply is no list of 1 to {_MAX_CELLS} cells. Check that the driver suits the device")
    volts = [millivolts / 1000 for (millivolts,) in struct.iter_unpack(">H", data)]
    return {"max_cell_voltage": max(volts), "min_cell_voltage": min(volts), **numbered("cell_voltages", volts)}
