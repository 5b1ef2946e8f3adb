"""Modbus is recorded as the bytes of its serial line or connection. A replay also needs the timing of its requests."""

from dataclasses import replace
from typing import Any

from tickgate.devices.buses.modbus.address import ModbusAddress, ModbusUser
from tickgate.devices.buses.recording import Header, Recordable
from tickgate.devices.buses.serial.recording import RECORDED_HOST


class RecordableModbus(Recordable):
    def header_keys(self, user: ModbusUser) -> dict[str, Any]:
        return {"reply_timeout_s": user.timeout_s, "pause_s": user.address.pause}

    def as_recorded(self, address: ModbusAddress, header: Header) -> ModbusAddress:
        if header.tcp:
            address = ModbusAddress(**RECORDED_HOST, framing="tcp" if header.tcp == "modbus" else "rtu")
        return replace(address, pause=header.pause_s or 0.0)
