"""All that the author of a driver, a simulated device or an uplink imports."""

from tickgate.kit.checksums import checked_words, crc8, crc16
from tickgate.kit.drivers import (
    Driver,
    Evidence,
    FileDriver,
    I2CDriver,
    SerialDriver,
    SerialSettings,
    SerialStreamDriver,
    UsbDriver,
    UsbStreamDriver,
    Values,
)
from tickgate.kit.errors import BadFrame, DeviceError, NoReply, Unreachable
from tickgate.kit.framers import Framer, HeaderFramer, LineFramer
from tickgate.kit.modbus import Modbus, ModbusDriver, ModbusException, ModbusMap, Register
from tickgate.kit.options import Duration, OptionError, Size, option
from tickgate.kit.ports import I2C, Files, Serial, Usb
from tickgate.readings.fields import MAX_FIELDS, Field, Value, angle, counter, event, gauge, state

__all__ = [
    "I2C",
    "MAX_FIELDS",
    "BadFrame",
    "DeviceError",
    "Driver",
    "Duration",
    "Evidence",
    "Field",
    "FileDriver",
    "Files",
    "Framer",
    "HeaderFramer",
    "I2CDriver",
    "LineFramer",
    "Modbus",
    "ModbusDriver",
    "ModbusException",
    "ModbusMap",
    "NoReply",
    "OptionError",
    "Register",
    "Serial",
    "SerialDriver",
    "SerialSettings",
    "SerialStreamDriver",
    "Size",
    "Unreachable",
    "Usb",
    "UsbDriver",
    "UsbStreamDriver",
    "Value",
    "Values",
    "angle",
    "checked_words",
    "counter",
    "crc8",
    "crc16",
    "event",
    "gauge",
    "option",
    "state",
]
