"""Drivers on a Modbus line."""

from collections.abc import Callable
from dataclasses import dataclass

from tickgate.devices.buses.modbus.address import ModbusAddress
from tickgate.devices.buses.modbus.bus import ModbusBus
from tickgate.devices.buses.modbus.request import Request
from tickgate.devices.buses.modbus.rtu import RtuFraming
from tickgate.devices.buses.modbus.tcp import TcpFraming
from tickgate.devices.buses.modbus.transports import SerialTransport, TcpTransport, WholeLine
from tickgate.devices.buses.registry import Buses, Linker
from tickgate.devices.buses.serial.line import SerialLine
from tickgate.devices.buses.serial.port import shared_port
from tickgate.kit import ModbusDriver, ModbusOutput, SerialSettings, Values


@dataclass
class _Unit:
    bus: ModbusBus
    unit_id: int
    timeout_s: float

    async def read(self, function: int, address: int, count: int) -> bytes:
        return await self.bus.read_fairly(self.unit_id, function, address, count, self.timeout_s)


@dataclass
class _WritableUnit(_Unit):
    last: Request | None = None

    async def read(self, function: int, address: int, count: int) -> bytes:
        return await self._ask(Request.read(function, address, count))

    async def write(self, function: int, address: int, count: int, data: bytes) -> None:
        await self._ask(Request.write(function, address, count, data))

    async def _ask(self, request: Request) -> bytes:
        is_repeat, self.last = request == self.last, request
        return await self.bus.ask_for_output(self.unit_id, request, self.timeout_s, is_repeat)


class ModbusLink:
    """The bus opens and keeps the line, so a unit that fails has nothing to close."""

    def __init__(self, bus: ModbusBus, driver: ModbusDriver) -> None:
        self._driver = driver
        self._unit = _Unit(bus, driver.unit_id, driver.default_timeout_s)

    def time_each_request(self, timeout_s: float) -> None:
        self._unit.timeout_s = timeout_s

    async def open(self) -> None:
        pass

    async def read(self) -> Values:
        return await self._driver.read(self._unit)

    async def close(self) -> None:
        pass


class ModbusOutputLink:
    def __init__(self, bus: ModbusBus, driver: ModbusOutput) -> None:
        self._unit = _WritableUnit(bus, driver.unit_id, driver.default_timeout_s)
        self._on_loss: Callable[[], None] | None = None

    def time_each_request(self, timeout_s: float) -> None:
        self._unit.timeout_s = timeout_s

    async def open(self) -> _WritableUnit:
        return self._unit

    def watch_for_loss(self, on_loss: Callable[[], None]) -> None:
        self._on_loss = on_loss
        self._unit.bus.on_loss.append(on_loss)

    async def close(self) -> None:
        if self._on_loss:
            self._unit.bus.on_loss.remove(self._on_loss)
        self._on_loss = None


class ModbusLinker(Linker):
    def output(self, driver: ModbusOutput, address: ModbusAddress) -> ModbusOutputLink:
        return ModbusOutputLink(shared_bus(self.buses, address, driver.serial), driver)

    def polled(self, driver: ModbusDriver, address: ModbusAddress) -> ModbusLink:
        return ModbusLink(shared_bus(self.buses, address, driver.serial), driver)


def shared_bus(buses: Buses, address: ModbusAddress, defaults: SerialSettings) -> ModbusBus:
    return buses.share(address, lambda: _new_bus(buses, address, defaults))


def _new_bus(buses: Buses, address: ModbusAddress, defaults: SerialSettings) -> ModbusBus:
    port = shared_port(buses, address.carrier, defaults)
    if not address.is_on_network:
        advice = "Check `unit_id`, `baud` and `parity`, swap the A and B wires, or raise `timeout`."
        return ModbusBus(RtuFraming(SerialTransport(SerialLine(port), address.pause)), advice, port)
    advice = "Check `unit_id` and `framing`, or raise `timeout`."
    if address.speaks_rtu:
        return ModbusBus(RtuFraming(TcpTransport(SerialLine(port), address.pause)), advice, port)
    return ModbusBus(TcpFraming(WholeLine(port), address.pause), advice, port)
