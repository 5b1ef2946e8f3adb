"""Telling what is on each serial port, by listening. Nothing is ever sent."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from tickgate.devices.buses.serial.address import SerialAddress, SerialUser
from tickgate.devices.buses.serial.identity import Adapter, SerialHardware
from tickgate.devices.buses.serial.port import SerialPort
from tickgate.devices.buses.setup import Found, Search
from tickgate.devices.buses.usb_identity import spell
from tickgate.devices.host import Host
from tickgate.devices.machine import Machine
from tickgate.kit import BadFrame, SerialSettings, SerialStreamDriver, Unreachable
from tickgate.kit.drivers import read_mode_of

BAUDS = (115200, 9600, 19200, 4800, 38400, 57600)

_ENOUGH_BYTES = 16_384
_LOOK_EVERY_S = 0.25
_UNCHECKED = "lines"  # It has no checksum, so it takes more to believe it, and any other driver comes first.
_UNCHECKED_FRAMES = 2
_RUN_FRAMES = 5


async def scan_ports(users: Sequence[SerialUser], search: Search) -> list[Found]:
    host, hardware = search.host, search.machine.hardware(SerialHardware)
    if host:
        host.look_for_holders()
    adapters = hardware.adapters()
    search.listed_sockets.update(adapter.socket for adapter in adapters)
    ports = {a.path: Found("serial", a.path, _keys(a, adapters), a.product or spell(a.usb_id)) for a in adapters}
    for path in hardware.other_ports():
        ports[path] = Found("serial", path, {"port": path})
    for user in (user for user in users if not user.address.is_on_network):
        address = user.address
        paths = [address.port] if address.port else [a.path for a in adapters if a.answers_to(address)]
        for path, device in ports.items():
            if os.path.realpath(path) in map(os.path.realpath, paths):
                device.source, device.driver = device.source or user.name, device.driver or user.driver_name
    drivers = {name: each for name, each in search.drivers("serial").items() if _listens(each)}
    free = [device for device in ports.values() if device.source is None and not _is_taken(device, host)]
    await asyncio.gather(*(_identify(device, drivers, search) for device in free))
    return list(ports.values())


def _listens(driver_type: Any) -> bool:
    return read_mode_of(driver_type) == "streaming" or bool(getattr(driver_type, "_if_heard", None))


def _keys(adapter: Adapter, adapters: Sequence[Adapter]) -> dict[str, Any]:
    """The least that finds it again after a reboot, and not one like it."""
    keys: dict[str, Any] = {"usb_id": spell(adapter.usb_id)}
    alike = [a for a in adapters if (a.usb_id, a.serial_number) == (adapter.usb_id, adapter.serial_number)]
    if len((adapter.serial_number or "").strip("0")) > 1 and all(a.socket == adapter.socket for a in alike):
        keys["serial_number"] = adapter.serial_number
    else:
        keys["socket"] = adapter.socket
    if sum(a.socket == adapter.socket for a in alike) > 1:
        keys["interface"] = adapter.interface
    return keys


def _is_taken(device: Found, host: Host | None) -> bool:
    """Opening it would change the baud rate under whoever has it."""
    if host and host.is_console(device.place):
        device.note = "the login console is on it. Turn that off in raspi-config: Interface Options, Serial Port"
    elif host and (holders := host.holders.get(host.device_name(device.place))):
        device.note = f"in use by {holders[0].name} (process {holders[0].pid})"
    return bool(device.note)


async def _identify(device: Found, drivers: Mapping[str, Any], search: Search) -> None:
    machine, listen_s = search.machine, search.listen_s
    for baud in BAUDS:
        search.progress(f"listening to {device.place} at {baud} baud")
        try:
            heard = await _listen(device.place, baud, machine, listen_s, drivers)
        except Unreachable as error:
            device.note = str(error).removeprefix(f"{device.place}: ")
            return
        if not heard:  # At a wrong rate there would still be bytes.
            device.note = (
                f"silent for {listen_s:g} s. If it answers only when asked, try `tickgate modbus scan --port "
                f"{device.place}`; if it speaks seldom, raise --listen"
            )
            return
        if name := _speaker_of(heard, drivers) or _speaker_of(heard, drivers, unchecked=True):
            device.driver, options = name, drivers[name]._if_heard
            device.keys |= options
            device.keys |= {} if baud == drivers[name](**options).serial.baud else {"baud": baud}
            return
    device.note = f"it sends, but nothing that a driver knows at {', '.join(map(str, sorted(BAUDS)))} baud, 8N1"


async def _listen(path: str, baud: int, machine: Machine, listen_s: float, drivers: Mapping[str, Any]) -> bytes:
    heard, loop = bytearray(), asyncio.get_running_loop()
    with closing(SerialPort(SerialAddress(path), SerialSettings(baud), machine)) as port:
        async with port.subscribe(heard.extend, lambda: len(heard) >= _ENOUGH_BYTES) as subscriber:
            ends_at = loop.time() + listen_s
            while loop.time() < ends_at and len(heard) < _ENOUGH_BYTES and not _speaker_of(bytes(heard), drivers):
                await asyncio.sleep(_LOOK_EVERY_S)
                if subscriber.lost.done():
                    raise Unreachable(subscriber.lost.result())
    return bytes(heard)


def _speaker_of(heard: bytes, drivers: Mapping[str, Any], *, unchecked: bool = False) -> str | None:
    for name, driver_type in drivers.items():
        if (name == _UNCHECKED) == unchecked:
            with suppress(Exception):  # It may need options, or be another package's.
                if _is_speaker(driver_type(**driver_type._if_heard), heard, _UNCHECKED_FRAMES if unchecked else 1):
                    return name
    return None


def _is_speaker(driver: SerialStreamDriver, heard: bytes, frames_needed: int) -> bool:
    if not driver._has_weak_check:
        return _good_frames(driver, heard) >= frames_needed
    frames = [frame for frame in driver.framer().feed(heard) if not isinstance(frame, BadFrame)]
    measured = [frame for frame in frames if any((driver.decode(frame) or {}).values())]
    return len(measured) >= _RUN_FRAMES and 2 * sum(map(len, measured)) > len(heard)


def _good_frames(driver: SerialStreamDriver, heard: bytes) -> int:
    """Those that hold a reading, or are at least sure to be this device's, as a receiver's with no fix are."""
    good = 0
    for frame in driver.framer().feed(heard):
        with suppress(BadFrame):
            if not isinstance(frame, BadFrame):
                good += bool(driver.decode(frame) or not driver.open_ended)
    return good
