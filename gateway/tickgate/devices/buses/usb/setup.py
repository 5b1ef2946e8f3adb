"""Setting a machine up for USB devices, and finding them."""

import ctypes.util
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from tickgate.devices.buses.advice import user_name
from tickgate.devices.buses.setup import REINSTALL, Drivers, Examination, Finding, Found, Installation, Search, Setup
from tickgate.devices.buses.usb.address import UsbUser
from tickgate.devices.buses.usb.port import list_devices
from tickgate.devices.buses.usb_identity import UsbId, matching, spell
from tickgate.kit import Unreachable
from tickgate.kit.drivers import UsbDevice, descriptor_start_of


class UsbSetup(Setup):
    group = "plugdev"
    device_classes = ("usb_device",)
    udev_subsystems = ("usb",)
    scan_rank = 20  # After the buses that have USB adapters.
    rules_rank = 10

    def check(self, users: Sequence[UsbUser], examination: Examination) -> Iterator[Finding]:
        if ctypes.util.find_library("usb-1.0"):
            yield Finding("ok", "libusb", "it is installed")
        else:
            yield Finding("problem", "libusb", "it is not installed", "sudo apt-get install libusb-1.0-0")
        for user in users:
            wanted = map(spell, user.address.ids(user.driver.usb_ids))
            if missing := [ids for ids in wanted if matching(ids) not in examination.rules]:
                yield Finding("warning", "udev", f"no rule of ours opens USB device {missing[0]} to a group", REINSTALL)
        groups = examination.host.groups()
        if os.geteuid() and "plugdev" in groups and user_name() not in groups["plugdev"]:
            cause = f'user "{user_name()}" is not in group "plugdev", which the USB devices are given to'
            yield Finding("problem", "groups", cause, f"sudo usermod -aG plugdev {user_name()}")

    async def scan(self, users: Sequence[UsbUser], search: Search) -> list[Found]:
        try:
            plugged = list_devices(search.machine)
        except Unreachable as error:
            return [Found("usb", "", note=str(error))]
        drivers, found = _drivers_by_id(search.drivers), []
        for socket, ids in sorted(plugged.items()):
            if socket in search.listed_sockets:
                continue
            maker, product = (_name(search, socket, part) for part in ("manufacturer", "product"))
            driver, *others = drivers.get(ids, [None])
            has_twin = sum(drivers.get(each) == drivers.get(ids) for each in plugged.values()) > 1
            keys = {"socket": socket} if has_twin else {}
            device = Found("usb", socket, keys, f"{spell(ids)} {product}".strip(), driver)
            if others:
                device.driver, device.candidates = None, [str(each) for each in (driver, *others)]
                device.note = "they have the same USB id, so see its label"
            elif not driver and not _identify_by_class(device, ids, search):
                device.note = _output_note(search, socket, ids, maker, product)
            if reader := next((user for user in users if _reads(user, socket, ids)), None):
                device.source, device.driver, device.note = reader.name, reader.driver_name, ""
                device.candidates = []
            found.append(device)
        return found

    def udev_rules(self, users: Sequence[UsbUser], installation: Installation) -> list[str]:
        devices: dict[str, str] = {}
        for outputs in (False, True):
            for name, driver in installation.drivers("usb", outputs=outputs).items():
                for match in (_matching(ids, driver) for ids in driver.usb_ids):
                    devices[match] = f"{devices[match]}, {name}" if match in devices else name
        for user in users:
            its = [_matching(ids, user.driver) for ids in user.address.ids(user.driver.usb_ids)]
            devices = dict.fromkeys([each for each in its if each not in devices], "named in the graph file") | devices
        group = self.group if self.group in installation.groups else installation.service_group
        lines = []
        for names, matches in groupby(devices, devices.__getitem__):
            lines += [f"# {names}", *(f'SUBSYSTEM=="usb", {match}, GROUP="{group}", MODE="0660"' for match in matches)]
        return lines


def _matching(ids: UsbId, driver: UsbDevice | type[UsbDevice]) -> str:
    """With the names, where other gadgets share the id, so that the rule opens none of those."""
    if driver.usb_names is None:
        return matching(spell(ids))
    maker, product = (re.sub(r"[^\w .,()-]", "?", name, flags=re.ASCII) for name in driver.usb_names)
    return f'{matching(spell(ids))}, ATTR{{manufacturer}}=="{maker}", ATTR{{product}}=="{product}*"'


def _name(search: Search, socket: str, part: str) -> str:
    return search.host.text(f"/sys/bus/usb/devices/{socket}/{part}").strip() if search.host else ""


def _output_note(search: Search, socket: str, ids: UsbId, maker: str, product: str) -> str:
    """It is never added by itself, since only its owner knows what it switches."""
    for name, driver in search.drivers("usb", outputs=True).items():
        its_maker, its_product = driver.usb_names or (maker, "")
        if ids in driver.usb_ids and (not search.host or (maker == its_maker and product.startswith(its_product))):
            return f'for an output with driver = "{name}", and socket = "{socket}" if there are several'
    return "no driver knows this USB id"


def _identify_by_class(device: Found, ids: UsbId, search: Search) -> bool:
    """By the report descriptors that the kernel has read, so the device is not touched."""
    if search.host is None:
        return False
    starts = {name: start for name, each in search.drivers("usb").items() if (start := descriptor_start_of(each))}
    folder = search.host.path(f"/sys/bus/usb/devices/{device.place}")
    for file in sorted(folder.glob(f"{device.place}:*/*/report_descriptor")):
        with suppress(OSError, ValueError):
            descriptor, interface = file.read_bytes(), int(file.parents[1].name.rpartition(".")[2])
            if name := next((name for name, start in starts.items() if descriptor.startswith(start)), None):
                device.driver = name
                device.keys |= {"usb_id": spell(ids)} | ({"interface": interface} if interface else {})
                return True
    return False


def _drivers_by_id(drivers: Drivers) -> dict[UsbId, list[str | None]]:
    found: dict[UsbId, list[str | None]] = {}
    for name, driver in drivers("usb").items():
        for ids in driver.usb_ids:
            found.setdefault(ids, []).append(name)
    return found


def _reads(user: UsbUser, socket: str, ids: UsbId) -> bool:
    return ids in user.address.ids(user.driver.usb_ids) and user.address.socket in (None, socket)
