"""All that the author of a driver, a simulated device or an uplink imports."""

from importlib import import_module
from typing import TYPE_CHECKING

from tickgate.kit.checksums import checked_words, crc8, crc16
from tickgate.kit.drivers import (
    WARMING_UP,
    Driver,
    Evidence,
    FileDriver,
    I2CDriver,
    SerialDriver,
    SerialSettings,
    SerialStreamDriver,
    SPIDriver,
    UsbDriver,
    UsbStreamDriver,
    Values,
)
from tickgate.kit.errors import BadFrame, DeviceError, NoReply, Unreachable
from tickgate.kit.framers import Framer, HeaderFramer, LineFramer
from tickgate.kit.gateway_view import AlarmState, GatewayView
from tickgate.kit.options import Duration, OptionError, Size, option
from tickgate.kit.ports import I2C, SPI, Files, Gpio, Serial, Usb
from tickgate.kit.secrets import CredentialError, check_secret_options, read_secret
from tickgate.kit.uplinks import Accepted, Outcome, Rejected, SourceView, TryAgain, Uplink, UplinkContext
from tickgate.readings import Record, Stats
from tickgate.readings.fields import (
    MAX_FIELDS,
    Field,
    Value,
    angle,
    counter,
    event,
    gauge,
    optional,
    possible,
    rare,
    state,
)

if TYPE_CHECKING:
    from tickgate.kit.modbus import Modbus, ModbusDriver, ModbusException, ModbusMap, Register, WritableModbus
    from tickgate.kit.outputs import GpioOutput, I2COutput, ModbusOutput, OutputDriver, SerialOutput, Setting, UsbOutput
else:

    def __getattr__(name: str) -> object:
        """Modbus and outputs are imported when they are first asked for, so that other graphs do not pay for them."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        is_for_outputs = "Output" in name or name == "Setting"
        return getattr(import_module(f"{__name__}.{'outputs' if is_for_outputs else 'modbus'}"), name)


__all__ = [
    "I2C",
    "MAX_FIELDS",
    "SPI",
    "WARMING_UP",
    "Accepted",
    "AlarmState",
    "BadFrame",
    "CredentialError",
    "DeviceError",
    "Driver",
    "Duration",
    "Evidence",
    "Field",
    "FileDriver",
    "Files",
    "Framer",
    "GatewayView",
    "Gpio",
    "GpioOutput",
    "HeaderFramer",
    "I2CDriver",
    "I2COutput",
    "LineFramer",
    "Modbus",
    "ModbusDriver",
    "ModbusException",
    "ModbusMap",
    "ModbusOutput",
    "NoReply",
    "OptionError",
    "Outcome",
    "OutputDriver",
    "Record",
    "Register",
    "Rejected",
    "SPIDriver",
    "Serial",
    "SerialDriver",
    "SerialOutput",
    "SerialSettings",
    "SerialStreamDriver",
    "Setting",
    "Size",
    "SourceView",
    "Stats",
    "TryAgain",
    "Unreachable",
    "Uplink",
    "UplinkContext",
    "Usb",
    "UsbDriver",
    "UsbOutput",
    "UsbStreamDriver",
    "Value",
    "Values",
    "WritableModbus",
    "angle",
    "check_secret_options",
    "checked_words",
    "counter",
    "crc8",
    "crc16",
    "event",
    "gauge",
    "option",
    "optional",
    "possible",
    "rare",
    "read_secret",
    "state",
]
