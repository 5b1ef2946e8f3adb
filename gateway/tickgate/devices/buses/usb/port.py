"""USB HID devices through pyusb. Each has its own thread, since a read blocks."""

import asyncio
import errno
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

import usb.core
import usb.util

from tickgate.devices.buses.advice import user_name
from tickgate.devices.buses.usb.address import UsbAddress
from tickgate.devices.buses.usb_identity import UsbId, spell
from tickgate.devices.machine import Hardware, Machine
from tickgate.kit import DeviceError, NoReply, Unreachable
from tickgate.kit.blocking import Hung
from tickgate.kit.drivers import UsbDevice, read_mode_of

T = TypeVar("T")

_TIMEOUT_MS = 1000
_SPARE_S = 2.0  # Past libusb's own timeout, a call has hung.
_LIBUSB_SEARCH_EVERY_S = 15.0  # Each search runs a dozen programs, ldconfig and the C compiler among them.
_NO_LIBUSB = "libusb is missing. Install it: sudo apt-get install libusb-1.0-0"
_RELEASE_EVERY_S = 1.0
_HUB = 9
_CLASS_FROM_INTERFACE, _GET_REPORT = 0xA1, 0x01
_CLASS_TO_INTERFACE, _SET_REPORT, _OUTPUT_REPORT = 0x21, 0x09, 0x0200
_STANDARD_FROM_INTERFACE, _GET_DESCRIPTOR, _HID_DESCRIPTOR, _REPORT_DESCRIPTOR = 0x81, 0x06, 0x21, 0x22
_MAX_CONTROL_BYTES = 4096  # libusb refuses a longer control transfer.
_DESCRIPTOR_TIMEOUT_S = 5.0  # A slow device sends it eight bytes at a time.
_MAX_IDS_NAMED = 4


class InUse(Unreachable):
    """Another handle has claimed the device."""


class UsbHardware(Hardware):
    bus_name = "usb"

    def backend(self) -> Any:
        """None lets pyusb find libusb."""
        return None


class UsbPort:
    """The port that a driver sees."""

    def __init__(self, address: UsbAddress, driver: UsbDevice, machine: Machine) -> None:
        self._address, self._machine = address, machine
        self._hardware = machine.hardware(UsbHardware)
        self._ids = address.ids(driver.usb_ids)
        self._interface, self._names = driver.interface, driver.usb_names
        self._needs_reports = read_mode_of(type(driver)) != "output"
        self._label = _label(self._ids)
        self._seen_id = self._ids[0] if self._ids else (0, 0)
        self._worker = machine.worker(self._label)
        self._device: Any = None
        self._in: Any = None
        self._out: Any = None
        self._detached = False
        self._no_libusb_until = 0.0
        self._releasing: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        self.is_sound = False  # For those who share it: it is set up, and no call has failed since.

    async def open(self) -> None:
        await self.open_at(None)

    async def open_at(self, socket: str | None) -> None:
        if self._releasing is not None:
            self._releasing.cancel()
            self._releasing = None
        await self._call(lambda: self._claim(socket))

    async def sockets(self) -> list[str]:
        """Those of all the devices that it could be."""
        return await self._call(lambda: [_socket(device) for device in self._find(None)])

    async def close(self) -> None:
        self.is_sound = False
        with suppress(DeviceError):
            await self._call(self._release)
        self._worker.close()
        if self._device is not None and (self._releasing is None or self._releasing.done()):
            self._releasing = asyncio.create_task(self._release_later())

    async def _release_later(self) -> None:
        """A call hangs. A reload's new port could never claim the device while this one has it."""
        while self._device is not None:
            await asyncio.sleep(_RELEASE_EVERY_S)
            await self.close()

    def turn(self) -> AbstractAsyncContextManager[None]:
        return self._turn

    async def product(self) -> str:
        return await self._call(lambda: _string(self._claimed(), self._claimed().iProduct) or "")

    async def usb_id(self) -> str:
        return spell(self._seen_id)

    async def report_descriptor(self) -> bytes:
        def fetch() -> bytes:
            device = self._claimed()
            count = _descriptor_bytes(bytes(self._find_interface(device).extra_descriptors or b""))
            request = _STANDARD_FROM_INTERFACE, _GET_DESCRIPTOR, _REPORT_DESCRIPTOR << 8, self._interface
            return bytes(device.ctrl_transfer(*request, count, round(1000 * _DESCRIPTOR_TIMEOUT_S)))

        return await self._call(fetch, _DESCRIPTOR_TIMEOUT_S)

    async def get_report(self, value: int, count: int) -> bytes:
        arguments = _CLASS_FROM_INTERFACE, _GET_REPORT, value, self._interface, count, _TIMEOUT_MS
        return await self._call(lambda: bytes(self._claimed().ctrl_transfer(*arguments)))

    async def set_report(self, value: int, data: bytes) -> None:
        arguments = _CLASS_TO_INTERFACE, _SET_REPORT, value, self._interface, data, _TIMEOUT_MS
        await self._call(lambda: self._claimed().ctrl_transfer(*arguments))

    async def write(self, data: bytes) -> None:
        if self._out is None:
            await self.set_report(_OUTPUT_REPORT, data)
        else:
            await self._call(lambda: self._claimed().write(self._out, data, _TIMEOUT_MS))

    async def read(self, timeout_s: float = 1.0) -> bytes | None:
        def read_report() -> bytes | None:
            try:
                return bytes(self._claimed().read(self._in, self._in.wMaxPacketSize, max(1, round(timeout_s * 1000))))
            except usb.core.USBTimeoutError:
                return None

        return await self._call(read_report, timeout_s)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def _call(self, function: Callable[[], T], timeout_s: float = _TIMEOUT_MS / 1000) -> T:
        if self._machine.clock.monotonic() < self._no_libusb_until:
            raise Unreachable(_NO_LIBUSB)
        try:
            return await self._worker.call(function, timeout_s + _SPARE_S)
        except usb.core.NoBackendError:
            self._no_libusb_until = self._machine.clock.monotonic() + _LIBUSB_SEARCH_EVERY_S
            raise Unreachable(_NO_LIBUSB) from None
        except (Hung, usb.core.USBTimeoutError):
            self.is_sound = False
            raise NoReply(f"{self._label} does not answer. Replug it.") from None
        except (OSError, NotImplementedError) as error:
            self.is_sound = False
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> DeviceError:
        match getattr(error, "errno", None):
            case errno.EACCES | errno.EPERM:
                rule = f'SUBSYSTEM=="usb", ATTR{{idVendor}}=="{self._seen_id[0]:04x}", GROUP="plugdev", MODE="0660"'
                fix = f'Add the udev rule {rule}, and user "{user_name()}" to group "plugdev".'
                return Unreachable(f"{self._label}: permission denied. {fix}")
            case errno.EBUSY:
                return InUse(f"{self._label} is in use. Stop the other program that holds it.")
            case errno.EPIPE:
                return NoReply(f"{self._label} refused a request. Check that the driver is the right one.")
        return Unreachable(f"{self._label} was lost. Check the cable.")

    def _claimed(self) -> Any:
        if self._device is None:  # Another output of the board has found it gone.
            raise OSError(errno.ENODEV, "No such device")
        return self._device

    def _claim(self, socket: str | None) -> None:
        self._release()
        found = self._find(socket)
        if len(found) > 1:
            sockets = " or ".join(f'socket = "{_socket(device)}"' for device in found)
            raise Unreachable(f"{self._label}: {len(found)} are plugged in. Pick one with {sockets}.")
        device = self._device = found[0]
        self._note(found)
        with suppress(NotImplementedError):  # Only Linux has kernel drivers to detach.
            if device.is_kernel_driver_active(self._interface):
                device.detach_kernel_driver(self._interface)
                self._detached = True
        usb.util.claim_interface(device, self._interface)
        interface = self._find_interface(device)
        endpoints = {usb.util.endpoint_direction(end.bEndpointAddress): end for end in interface or ()}
        self._in, self._out = endpoints.get(usb.util.ENDPOINT_IN), endpoints.get(usb.util.ENDPOINT_OUT)
        if self._in is None and self._needs_reports:
            raise Unreachable(f"{self._label} sends no reports. Check that the driver is the right one.")

    def _find_interface(self, device: Any) -> Any:
        return usb.util.find_descriptor(device.get_active_configuration(), bInterfaceNumber=self._interface)

    def _find(self, socket: str | None) -> list[Any]:
        wanted, socket = self._address, socket or self._address.socket
        devices = usb.core.find(find_all=True, backend=self._hardware.backend())
        found = [d for d in devices if (d.idVendor, d.idProduct) in self._ids and socket in (None, _socket(d))]
        self._note(found)  # Before anything that may be denied, so that the advice names the right vendor.
        if wanted.serial_number is not None:
            found = [device for device in found if _strings(device, device.iSerialNumber) == [wanted.serial_number]]
        if not found:
            raise Unreachable(f"{self._label} is not plugged in. Check the cable; `lsusb` lists the devices.")
        return found if self._names is None else self._named(found, *self._names)

    def _note(self, found: list[Any]) -> None:
        if found:
            self._seen_id = found[0].idVendor, found[0].idProduct
            self._label = _label((self._seen_id,) if len(self._ids) > _MAX_IDS_NAMED else self._ids)

    def _named(self, devices: list[Any], maker: str, product: str) -> list[Any]:
        """Other gadgets share the id. They are not claimed, and we may well be denied their names."""
        named, failure = [], None
        for device in devices:
            try:
                its_maker, its_product = _strings(device, device.iManufacturer, device.iProduct)
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EPERM, errno.EPIPE):
                    raise  # It could be a twin, and the other one the wrong board.
                failure = error
            else:
                named += [device] if its_maker == maker and (its_product or "").startswith(product) else []
        if not named:
            cause = f'{self._label} is another gadget with the same id, not a "{product}" from "{maker}"'
            raise failure or Unreachable(f"{cause}. Check the cable; `lsusb -v` lists the names.")
        return named

    def _release(self) -> None:
        device, self._device = self._device, None
        if device is None:
            return
        with suppress(OSError):
            usb.util.release_interface(device, self._interface)
        if self._detached:
            self._detached = False
            with suppress(OSError):
                device.attach_kernel_driver(self._interface)
        usb.util.dispose_resources(device)


def list_devices(machine: Machine) -> dict[str, tuple[int, int]]:
    """The vendor and product in each socket, hubs aside. It opens none."""
    backend = machine.hardware(UsbHardware).backend()
    try:
        devices = [d for d in usb.core.find(find_all=True, backend=backend) if d.bDeviceClass != _HUB]
    except usb.core.NoBackendError:
        raise Unreachable(_NO_LIBUSB) from None
    except OSError as error:
        raise Unreachable(f"the USB devices cannot be listed: {error.strerror}") from None
    return {_socket(device): (device.idVendor, device.idProduct) for device in devices}


def _label(ids: tuple[UsbId, ...]) -> str:
    if len(ids) > _MAX_IDS_NAMED:
        return f"USB device {spell(ids[0])}, or any of the driver's {len(ids) - 1} other ids,"
    return "USB device " + " or ".join(map(spell, ids))


def _descriptor_bytes(extra: bytes) -> int:
    """How long the interface's HID descriptor says that its report descriptor is. Some fail if asked for more."""
    is_stated = len(extra) >= 9 and (extra[1], extra[6]) == (_HID_DESCRIPTOR, _REPORT_DESCRIPTOR)
    return min(int.from_bytes(extra[7:9], "little") * is_stated or _MAX_CONTROL_BYTES, _MAX_CONTROL_BYTES)


def _socket(device: Any) -> str:
    return f"{device.bus}-{'.'.join(map(str, device.port_numbers or ()))}"


def _string(device: Any, index: int) -> str | None:
    """Not `device.serial_number` and its kin, which make a denied device look like one that has none."""
    return str(usb.util.get_string(device, index, usb.util.get_langids(device)[0])) if index else None


def _strings(device: Any, *indexes: int) -> list[str | None]:
    """Of a device that is not ours to keep open."""
    try:
        return [_string(device, index) for index in indexes]
    finally:
        usb.util.dispose_resources(device)
