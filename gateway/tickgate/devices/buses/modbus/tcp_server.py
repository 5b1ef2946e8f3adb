"""The address of a connection that speaks Modbus TCP."""

from tickgate.devices.buses.serial.address import SerialAddress


class ModbusTcpServer(SerialAddress):
    """No bridge, so nothing waits for its greeting."""

    is_modbus_tcp = True
