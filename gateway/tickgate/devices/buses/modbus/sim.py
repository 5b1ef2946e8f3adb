"""Simulated Modbus units: several on one line, and behind a Modbus TCP host."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from tickgate.devices.buses.modbus.address import ModbusUser
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.devices.buses.serial.sim import SimulatedBridge, SimulatedSerial, over_line
from tickgate.devices.buses.sim import Device, Simulator
from tickgate.kit.modbus_frames import READ, TCP_HEADER, rtu_frame, tcp_frame
from tickgate.kit.modbus_model import ModbusModel


class SimulatedModbus(Simulator):
    bus_name = "modbus"

    def attach(self, device: Device, user: ModbusUser) -> None:
        ports = cast(SimulatedSerial, self.machine.hardware(SerialHardware))
        answerer = answer_as_units if isinstance(device.model, ModbusModel) else None  # Any other frames its own bytes.
        server = SimulatedBridge if user.address.speaks_rtu else SimulatedHost
        ports.attach(device, replace(cast(Any, user), address=user.address.carrier), answerer, server)


def answer_as_units(devices: list[Device], data: bytes, send: Callable[[bytes], None], may_echo: bool = True) -> None:
    """Sources and outputs that name one unit id are one unit, which has the registers of them all."""
    units: dict[int, list[ModbusModel]] = {}
    for device in devices:
        if isinstance(device.model, ModbusModel):
            units.setdefault(device.model.unit_id, []).append(device.model)
    if may_echo and any(model.echo for models in units.values() for model in models):
        send(data)
    for model, *twins in units.values():
        model.twins = twins
        if reply := model.receive(data):
            delay_s = max(each.reply_delay for each in (model, *twins))
            asyncio.get_running_loop().call_later(delay_s, send, reply)


class SimulatedHost(SimulatedBridge):
    """A Modbus TCP gateway, with the units on its own line."""

    _heard = b""

    def close(self) -> None:
        super().close()
        self._heard = b""

    def _deliver(self, data: bytes) -> None:
        self._heard += data
        while len(self._heard) >= TCP_HEADER.size:
            transaction, protocol, length, unit_id = TCP_HEADER.unpack_from(self._heard)
            if len(self._heard) < (end := TCP_HEADER.size - 1 + length):
                break
            pdu, self._heard = self._heard[TCP_HEADER.size : end], self._heard[end:]
            if protocol == 0 and len(pdu) >= READ.size:
                reply = partial(self._reply, self.connections, transaction)
                answer_as_units(self._devices, rtu_frame(unit_id, pdu), reply, may_echo=False)

    def _reply(self, connection: int, transaction: int, rtu_reply: bytes) -> None:
        """It passes on no reply that fails its checksum, and none to a later client."""
        if over_line(self._devices, rtu_reply) == rtu_reply and connection == self.connections:
            self._write(tcp_frame(transaction, rtu_reply[0], rtu_reply[1:-2]))
