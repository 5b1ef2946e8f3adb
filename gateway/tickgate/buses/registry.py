"""The buses of one gateway. Sources that name one port or bus share it; a library is imported only if needed."""

from typing import TYPE_CHECKING

from tickgate.buses.addresses import Address, FileAddress, I2CAddress, SerialAddress, UsbAddress
from tickgate.buses.links import PolledLink, StreamLink
from tickgate.buses.machine import Machine
from tickgate.kit import (
    Driver,
    FileDriver,
    I2CDriver,
    SerialDriver,
    SerialSettings,
    SerialStreamDriver,
    UsbDriver,
    UsbStreamDriver,
)

if TYPE_CHECKING:
    from tickgate.buses.i2c import I2CBus
    from tickgate.buses.serial_port import SerialPort


def address_type(driver: type[Driver]) -> type[Address]:
    if issubclass(driver, I2CDriver):
        return I2CAddress
    if issubclass(driver, FileDriver):
        return FileAddress
    return UsbAddress if issubclass(driver, UsbDriver | UsbStreamDriver) else SerialAddress


class Buses:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._i2c: dict[str, I2CBus] = {}
        self._serial: dict[object, SerialPort] = {}

    def polled_link(self, driver: Driver, address: Address) -> PolledLink:
        if isinstance(driver, I2CDriver) and isinstance(address, I2CAddress):
            from tickgate.buses.i2c import I2CBus, I2CLink

            if address.path not in self._i2c:
                self._i2c[address.path] = I2CBus(address.path, self._machine)
            return I2CLink(self._i2c[address.path], driver)
        if isinstance(driver, UsbDriver) and isinstance(address, UsbAddress):
            from tickgate.buses.usb import UsbLink, UsbPort

            return UsbLink(UsbPort(address, driver, self._machine), driver)
        if isinstance(driver, SerialDriver) and isinstance(address, SerialAddress):
            from tickgate.buses.serial_links import SerialLink

            return SerialLink(self._serial_port(address, driver.serial), driver)
        if isinstance(driver, FileDriver):
            from tickgate.buses.files import FileLink

            return FileLink(driver, self._machine)
        raise TypeError(f"{type(driver).__name__} is not a driver that can be polled")

    def stream_link(self, driver: Driver, address: Address) -> StreamLink:
        if isinstance(driver, SerialStreamDriver) and isinstance(address, SerialAddress):
            from tickgate.buses.serial_links import SerialStreamLink

            return SerialStreamLink(self._serial_port(address, driver.serial), driver)
        if isinstance(driver, UsbStreamDriver) and isinstance(address, UsbAddress):
            from tickgate.buses.usb import UsbPort, UsbStreamLink

            return UsbStreamLink(UsbPort(address, driver, self._machine), driver)
        raise TypeError(f"{type(driver).__name__} is not a driver of a device that talks unasked")

    def close(self) -> None:
        for bus in self._i2c.values():
            bus.close()
        for port in self._serial.values():
            port.close()

    def _serial_port(self, address: SerialAddress, defaults: SerialSettings) -> "SerialPort":
        from tickgate.buses.serial_port import SerialPort

        key = address.key
        if key not in self._serial:
            self._serial[key] = SerialPort(address, address.settings(defaults), self._machine)
        return self._serial[key]
