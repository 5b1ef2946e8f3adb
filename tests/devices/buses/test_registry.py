"""Which open handles a reload keeps."""

from dataclasses import dataclass

import pytest

from tickgate.devices.buses.i2c.address import I2CAddress
from tickgate.devices.buses.modbus.address import ModbusAddress
from tickgate.devices.buses.registry import Buses
from tickgate.devices.buses.serial.address import SerialAddress
from tickgate.devices.machine import Machine

PORT, LINE, HOST = SerialAddress("/dev/rig"), ModbusAddress("/dev/rig"), ModbusAddress(host="meter")
TCP = ["modbus/tcp", "serial/tcp"]


@dataclass(eq=False)
class Handle:
    name: str
    closed: list

    def close(self):
        self.closed.append(self.name)


def share(buses, address, closed):
    def make():
        if address.carrier:
            share(buses, address.carrier, closed)
        return Handle(address.bus_name + "/tcp" * address.is_on_network, closed)

    return buses.share(address, make)


@pytest.mark.parametrize(
    ("kept", "idle"),
    [
        ([], ["i2c", *TCP, "modbus", "serial"]),
        ([LINE], ["i2c", *TCP]),
        ([PORT], ["i2c", *TCP]),
        ([HOST, I2CAddress("/dev/i2c-1")], ["modbus", "serial"]),
        ([I2CAddress("/dev/rig")], ["i2c", *TCP, "modbus", "serial"]),
    ],
)
def test_a_line_and_its_port_stay_together_and_the_line_closes_first(kept, idle):
    buses, closed = Buses(Machine()), []
    for address in (LINE, PORT, HOST, I2CAddress(1)):
        share(buses, address, closed)
    buses.split_off(kept).close()
    assert closed == idle
    buses.close()
    assert sorted(closed) == sorted(["i2c", "modbus", "serial", *TCP])


def test_a_line_is_kept_through_reloads_after_its_symbolic_link_has_moved(tmp_path):
    link = tmp_path / "by-id"
    buses, address, closed = Buses(Machine()), ModbusAddress(str(link)), []
    link.symlink_to("ttyUSB0")
    line = share(buses, address, closed)
    for name in ("ttyUSB1", "ttyUSB2"):
        link.unlink()
        link.symlink_to(name)
        buses.split_off([address]).close()
    assert (share(buses, address, closed), closed) == (line, [])
