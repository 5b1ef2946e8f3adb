"""Simulated HID devices under pyusb, as one of its backends. A kernel driver holds each until it is detached."""

import errno
import math
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, TypeVar

import usb.backend
import usb.core

from tickgate.devices.buses.sim import Device, Simulator
from tickgate.devices.buses.usb.address import UsbAddress, UsbUser
from tickgate.devices.buses.usb.port import UsbHardware
from tickgate.devices.machine import Machine
from tickgate.kit.models import Refused, UsbModel

T = TypeVar("T")

_GET_DESCRIPTOR, _GET_REPORT = 0x06, 0x01
_HID, _INTERRUPT = 3, 3
_QUEUED_REPORTS = 64
_HID_DESCRIPTOR_START, _REPORT_DESCRIPTOR = bytes.fromhex("09 21 1101 00 01 22"), 0x2200
_MAX_CONTROL_BYTES = 4096


class _Descriptor(SimpleNamespace):
    def __getattr__(self, unset: str) -> int:
        return 0


class _Plug:
    """One stay of a device on the bus."""

    def __init__(self, device: Device, address: UsbAddress, number: int) -> None:
        self.device, self.address, self.number = device, address, number
        self.model: UsbModel = device.model
        self.reports: deque[bytes] = deque(maxlen=_QUEUED_REPORTS)
        self.speaks_at = device.world.now() if self.model.period_s else math.inf
        self.kernel_holds: dict[int, bool] = defaultdict(lambda: True)
        self.claims: dict[int, object] = {}  # The handle that has each interface.

    def require_present(self) -> None:
        if self.device.model is not self.model:
            raise usb.core.USBError("No such device", errno=errno.ENODEV)

    def require_answering(self) -> None:
        self.require_present()
        if self.device.block_while_hung():
            raise usb.core.USBTimeoutError("Operation timed out", errno=errno.ETIMEDOUT)

    def exchange(self, request: Callable[[], list[bytes]]) -> None:
        self.reports += self.answer(request)

    def answer(self, request: Callable[[], T]) -> T:
        self.require_answering()
        try:
            return request()
        except Refused:
            raise usb.core.USBError("Pipe error", errno=errno.EPIPE) from None


class _Handle:
    def __init__(self, plug: _Plug) -> None:
        self.plug = plug


class SimulatedUsb(Simulator, UsbHardware):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._backend = _Backend()

    def attach(self, device: Device, user: UsbUser) -> None:
        self._backend.attach(user.address, device)

    def backend(self) -> Any:
        return self._backend

    def end_process(self) -> None:
        for plug in self._backend.enumerate_devices():
            plug.claims.clear()


class _Backend(usb.backend.IBackend):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._plugs: list[_Plug] = []

    def attach(self, address: UsbAddress, device: Device) -> None:
        self._plugs.append(_Plug(device, address, len(self._plugs) + 1))

    def enumerate_devices(self) -> Iterator[_Plug]:
        for at, plug in enumerate(self._plugs):
            if plug.device.model is not None:
                if plug.model is not plug.device.model:
                    self._plugs[at] = _Plug(plug.device, plug.address, plug.number)
                yield self._plugs[at]

    def get_device_descriptor(self, plug: _Plug) -> _Descriptor:
        vendor, product = plug.address.ids((plug.model.usb_id,))[0]
        bus, _, ports = (plug.address.socket or f"9-{plug.number}").partition("-")
        return _Descriptor(
            idVendor=vendor,
            idProduct=product,
            bcdDevice=plug.model.release,
            bNumConfigurations=1,
            iSerialNumber=int(plug.address.serial_number is not None),
            iManufacturer=2 * bool(plug.model.maker),
            iProduct=3 * bool(plug.model.product),
            bus=int(bus),
            address=plug.number,
            port_numbers=tuple(map(int, ports.split("."))),
        )

    def get_configuration_descriptor(self, plug: _Plug, config: int) -> _Descriptor:
        return _Descriptor(bNumInterfaces=plug.model.interface + 1, bConfigurationValue=1)

    def get_interface_descriptor(self, plug: _Plug, interface: int, alternate: int, config: int) -> _Descriptor:
        if alternate or interface > plug.model.interface:
            raise IndexError(interface)
        endpoints = 1 + (plug.model.out_endpoint is not None) if interface == plug.model.interface else 0
        hid = _HID_DESCRIPTOR_START + len(plug.model.report_descriptor).to_bytes(2, "little")
        return _Descriptor(
            bInterfaceNumber=interface, bNumEndpoints=endpoints, bInterfaceClass=_HID, extra_descriptors=list(hid)
        )

    def get_endpoint_descriptor(self, plug: _Plug, endpoint: int, *_: int) -> _Descriptor:
        address = plug.model.out_endpoint if endpoint else plug.model.in_endpoint
        return _Descriptor(bEndpointAddress=address, bmAttributes=_INTERRUPT, wMaxPacketSize=plug.model.report_bytes)

    def open_device(self, plug: _Plug) -> _Handle:
        plug.require_present()
        return _Handle(plug)

    def close_device(self, handle: _Handle) -> None:
        pass

    def get_configuration(self, handle: _Handle) -> int:
        return 1

    def is_kernel_driver_active(self, handle: _Handle, interface: int) -> bool:
        return handle.plug.kernel_holds[interface]

    def detach_kernel_driver(self, handle: _Handle, interface: int) -> None:
        handle.plug.kernel_holds[interface] = False

    def attach_kernel_driver(self, handle: _Handle, interface: int) -> None:
        handle.plug.require_present()
        handle.plug.kernel_holds[interface] = True

    def claim_interface(self, handle: _Handle, interface: int) -> None:
        plug = handle.plug
        if plug.kernel_holds[interface] or plug.claims.setdefault(interface, handle) is not handle:
            raise usb.core.USBError("Resource busy", errno=errno.EBUSY)

    def release_interface(self, handle: _Handle, interface: int) -> None:
        if handle.plug.claims.get(interface) is handle:
            del handle.plug.claims[interface]
        handle.plug.require_present()

    def ctrl_transfer(
        self, handle: _Handle, kind: int, request: int, value: int, index: int, data: Any, _ms: int
    ) -> int:
        plug = handle.plug
        if request == _GET_DESCRIPTOR and kind == 0x80:
            plug.require_present()
            strings = ["\u0409", plug.address.serial_number or "", plug.model.maker, plug.model.product]
            text = strings[value & 0xFF].encode("utf-16-le")  # The first is the list of languages.
            data[: len(text) + 2] = array("B", bytes([len(text) + 2, 3]) + text)
            return len(text) + 2
        if len(data) > _MAX_CONTROL_BYTES:
            raise usb.core.USBError("Invalid parameter", errno=errno.EINVAL)
        if (kind, request, value, index) == (0x81, _GET_DESCRIPTOR, _REPORT_DESCRIPTOR, plug.model.interface):
            descriptor = plug.answer(lambda: plug.model.report_descriptor)[: len(data)]
            data[: len(descriptor)] = array("B", descriptor)
            return len(descriptor)
        if request == _GET_REPORT and kind == 0xA1:
            report = plug.device.through_noise(plug.answer(lambda: plug.model.get_report(value)))[: len(data)]
            data[: len(report)] = array("B", report)
            return len(report)
        plug.exchange(lambda: plug.model.control(kind, request, value, index, bytes(data)))
        return len(data)

    def intr_write(self, handle: _Handle, endpoint: int, interface: int, data: Any, timeout_ms: int) -> int:
        handle.plug.exchange(lambda: handle.plug.model.receive(bytes(data)))
        return len(data)

    def intr_read(self, handle: _Handle, endpoint: int, interface: int, buffer: Any, timeout_ms: int) -> int:
        plug = handle.plug
        plug.require_answering()
        now = plug.device.world.now()
        ends_at = now + timeout_ms / 1000
        while not plug.reports and plug.speaks_at <= ends_at:
            plug.device.block(max(0.0, plug.speaks_at - now))
            now = max(now, plug.speaks_at)
            plug.speaks_at = now + (plug.model.period_s or math.inf)
            plug.exchange(plug.model.speak)
        if not plug.reports:
            plug.device.block(max(0.0, ends_at - now))
            raise usb.core.USBTimeoutError("Operation timed out", errno=errno.ETIMEDOUT)
        report = plug.device.through_noise(plug.reports.popleft())
        buffer[: len(report)] = array("B", report)
        return len(report)
