"""A Modbus unit whose registers the graph file lists."""

from dataclasses import dataclass

from tickgate.kit.modbus import ModbusMap


@dataclass
class GenericModbus(ModbusMap):
    """Any Modbus RTU or TCP unit, from a list of its registers."""

    checked_against = "real bytes"
