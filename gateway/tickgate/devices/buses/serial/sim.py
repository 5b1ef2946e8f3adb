"""Simulated devices on a fresh pty for each time that the port is opened, or behind a bridge that is a socket pair."""

import asyncio
import errno
import os
import socket
import termios
import tty
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from tickgate.devices.buses.serial.address import SerialAddress, SerialUser, line_settings
from tickgate.devices.buses.serial.identity import Adapter, SerialHardware
from tickgate.devices.buses.sim import Device, Simulator
from tickgate.devices.machine import Machine
from tickgate.kit.blocking import Worker

Answerer = Callable[[list[Device], bytes, Callable[[bytes], None]], None]
"""Has devices that speak one protocol answer, as a group, the bytes from the host. The last argument sends."""

_BOOT_S = 0.1
_MISHEARD = bytes(byte * 73 % 256 | 0x80 for byte in range(256))


class SimulatedSerial(Simulator, SerialHardware):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._ports: dict[str, SimulatedPort] = defaultdict(SimulatedPort)
        self._bridges: dict[object, SimulatedBridge] = {}
        self._adapters: dict[object, Adapter] = {}

    def attach(
        self,
        device: Device,
        user: SerialUser,
        answerer: Answerer | None = None,
        server: "type[SimulatedBridge] | None" = None,
    ) -> None:
        address, server = user.address, server or SimulatedBridge
        if not address.is_on_network:
            port = self._ports[os.path.realpath(address.port or self._adapter(address).path)]
        else:
            port = self._bridges.setdefault(address.key, server())
            if type(port) is not server:  # A reload has changed `framing`.
                port.close()
                port = self._bridges[address.key] = server()
        port.attach(device, line_settings(user).baud, answerer)

    def adapters(self) -> list[Adapter]:
        return [adapter for adapter in self._adapters.values() if self._ports[adapter.path].is_plugged_in]

    def other_ports(self) -> list[str]:
        adapters = {adapter.path for adapter in self._adapters.values()}
        return [path for path, port in self._ports.items() if path not in adapters and port.is_plugged_in]

    def path(self, port: str) -> str:
        port = os.path.realpath(port)  # As the buses do: two names of one port are one port.
        if port not in self._ports:
            raise FileNotFoundError(2, "No such file or directory")
        return self._ports[port].open()

    async def connect(self, host: str, port: int, resolver: Worker) -> socket.socket:
        if (host, port) not in self._bridges:
            raise OSError(errno.EHOSTUNREACH, os.strerror(errno.EHOSTUNREACH))
        return self._bridges[host, port].connect()

    def send(self, port: str, data: bytes) -> None:
        """Put bytes on a serial line, beside its devices' own. What the kernel has no room for is lost."""
        self._ports[os.path.realpath(port)].send(data)

    def close(self) -> None:
        for port in (*self._ports.values(), *self._bridges.values()):
            port.close()

    def _adapter(self, address: SerialAddress) -> Adapter:
        """One that answers to the address, and to no other source's if it can be helped."""
        number = len(self._adapters) + 1
        usb_id, place = address.adapter.ids(((0xFFFF, number),))[0], address.socket or f"8-{number}"
        adapter = Adapter(f"/dev/ttySIM{number}", usb_id, address.serial_number, place, address.interface or 0)
        return self._adapters.setdefault(address.key, adapter)


def over_line(devices: list[Device], data: bytes) -> bytes:
    """What arrives of it. A fault of one device on a line is a fault of the line."""
    for device in devices:
        data = b"" if device.is_hung else device.through_noise(data, keeps_length=False)
    return data


class SimulatedPort:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._devices: list[Device] = []
        self._bauds: dict[Device, int] = {}
        self._groups: dict[Answerer, list[Device]] = defaultdict(list)
        self._loners: list[Device] = []
        self._ends: tuple[int, ...] = ()  # Ours first. Empty while it is closed.
        self._is_misheard = False
        self._timers: dict[Device, asyncio.TimerHandle] = {}

    def attach(self, device: Device, baud: int, answerer: Answerer | None) -> None:
        self._devices.append(device)
        self._bauds[device] = baud
        (self._groups[answerer] if answerer else self._loners).append(device)
        device.on_unplug = self._after_unplug
        if self._ends:
            self._boot(device)

    @property
    def is_plugged_in(self) -> bool:
        return any(device.model for device in self._devices)

    def open(self) -> str:
        """The path for pyserial. Runs on the port's thread."""
        if not self.is_plugged_in:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        master, slave = os.openpty()
        tty.setraw(slave)
        os.set_blocking(master, False)
        self._loop.call_soon_threadsafe(self._serve, master, slave)
        return os.ttyname(slave)

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        if self._ends:
            self._loop.remove_reader(self._ends[0])
            for descriptor in self._ends:
                os.close(descriptor)
            self._ends = ()

    def send(self, data: bytes) -> None:
        if self._ends and (data := over_line(self._devices, data)):
            self._write(data.translate(_MISHEARD) if self._is_misheard else data)

    def _write(self, data: bytes) -> None:
        if self._ends:
            with suppress(BlockingIOError, ConnectionError):  # A UART does not wait for its reader either.
                os.write(self._ends[0], data)

    def _after_unplug(self) -> None:
        if not self.is_plugged_in:
            self.close()

    def _serve(self, *ends: int) -> None:
        self.close()
        self._ends = ends
        self._loop.add_reader(ends[0], self._hear, ends[0])
        for device in self._devices:
            self._timers[device] = self._loop.call_later(_BOOT_S, self._boot, device)

    def _hear(self, ours: int) -> None:
        with suppress(BlockingIOError):
            self._deliver(os.read(ours, 4096))

    def _deliver(self, data: bytes) -> None:
        for answerer, devices in self._groups.items():
            answerer(devices, data, self.send)
        for device in self._loners:
            if device.model:
                self.send(device.model.receive(data))

    def _boot(self, device: Device) -> None:
        if device.model:
            self._is_misheard = self._has_another_baud(device)
            self.send(device.model.boot())
            if device.model.period_s:
                self._speak(device, self._loop.time(), device.model.period_s)
        elif not device.is_removed:  # Another device keeps the port there until this one is back.
            self._timers[device] = self._loop.call_later(_BOOT_S, self._boot, device)

    def _has_another_baud(self, device: Device) -> bool:
        """As when `scan` tries them in turn."""
        if len(self._ends) < 2:  # Closed, or no pty.
            return False
        speed = termios.tcgetattr(self._ends[1])[5]
        return bool(speed != getattr(termios, f"B{self._bauds[device]}", speed))

    def _speak(self, device: Device, due: float, period_s: float) -> None:
        if device.model:
            self.send(device.model.speak())
        due = max(due + period_s, self._loop.time())
        self._timers[device] = self._loop.call_at(due, self._speak, device, due, period_s)


class SimulatedBridge(SimulatedPort):
    """It serves one client at a time, as many real ones do, and loses power with the last of its devices."""

    connections = 0

    def connect(self) -> socket.socket:
        if not self.is_plugged_in:
            raise ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        ours, client = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        client.setblocking(False)
        self.connections += 1
        self._serve(ours.detach())
        return client

    def _hear(self, ours: int) -> None:
        data = b""
        with suppress(ConnectionError):
            data = os.read(ours, 4096)
        if data:
            self._deliver(data)
        else:
            self.close()
