"""Finding the chips on an I2C bus. An address that answers names no chip, so only an id counts."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Any

from tickgate.devices.buses.i2c.address import SWITCH_ADDRESSES, I2CAddress, I2CUser, KernelOwned, Mux
from tickgate.devices.buses.i2c.link import I2CBus, I2CChip
from tickgate.devices.buses.i2c.switches import ALL_CLOSED
from tickgate.devices.buses.setup import Found, Search
from tickgate.kit import DeviceError, I2CDriver, NoReply, Unreachable

_ADDRESSES = range(0x08, 0x78)
_EEPROMS = (*range(0x30, 0x38), *range(0x50, 0x60))  # Even an empty write can change one, so these are read.
EXPANDERS = (*range(0x20, 0x28), *range(0x38, 0x40))  # A PCF8574 puts any byte on its pins, a register's number too.


async def scan_bus(bus: int | str, users: Sequence[I2CUser], search: Search) -> list[Found]:
    path = I2CAddress(bus).path
    with closing(I2CBus(path, search.machine)) as wire:
        scan = _Scan(bus, wire, [user for user in users if user.address.path == path], search)
        try:
            await scan.run()
        except Unreachable as error:
            return [*scan.found, Found("i2c", path, note=str(error).removeprefix(f"{path}: "))]
    return scan.found or [Found("i2c", path, note="no chip answers. Check the wiring: SDA, SCL, power and ground")]


class _Scan:
    def __init__(self, bus: int | str, wire: I2CBus, users: Sequence[I2CUser], search: Search) -> None:
        self.found: list[Found] = []
        self._bus, self._wire, self._search, self._drivers = bus, wire, search, search.drivers("i2c")
        self._known = {(user.address.mux, user.driver.address): user for user in users}

    async def run(self) -> None:
        """Switches come first. One takes a register's number for a mask, and shows its open channels' chips."""
        ours = {mux.address for mux, _ in self._known if mux}
        self._wire.expect_switches(*ours)
        masks = {}
        for address in SWITCH_ADDRESSES:
            if (None, address) not in self._known:
                with suppress(NoReply):
                    mask = await self._wire.transfer(address, b"", 1)
                    if address in ours or await self._is_switch(address):
                        masks[address] = ALL_CLOSED if address in ours else mask
        try:
            taken = await self._probe_each([each for each in _ADDRESSES if each not in {*ours, *masks}], None)
            for address in sorted({*ours, *masks}):
                note = "an I2C switch" if address in masks else "the graph has a switch here, and it does not answer"
                self.found.append(self._device(address, None, note))
                free = [each for each in _ADDRESSES if each not in {*ours, *masks, *taken}]
                for channel in range(8) if address in masks else ():
                    await self._probe_each(free, Mux(address=address, channel=channel))
        finally:
            for address, mask in masks.items():  # Another program may count on it.
                with suppress(DeviceError):
                    await self._wire.transfer(address, mask, 0)

    async def _is_switch(self, address: int, mux: Mux | None = None) -> bool:
        """It reads back what is written, and is left closed. To other chips there, one byte only names a register."""
        with suppress(NoReply):
            for mask in (ALL_CLOSED, b"\x01", b"\x02", ALL_CLOSED):
                await self._wire.transfer(address, mask, 0, mux)
                if await self._wire.transfer(address, b"", 1, mux) != mask:
                    return False
            return True
        return False

    async def _probe_each(self, addresses: Sequence[int], mux: Mux | None) -> list[int]:
        """Those that are taken."""
        taken = []
        for address in addresses:
            device = self._device(address, mux)
            self._search.progress(device.place)
            try:
                if user := self._known.get((mux, address)):  # A probe could upset a reading that is under way.
                    device.source, device.driver = user.name, user.driver_name
                elif mux and address in SWITCH_ADDRESSES and await self._is_switch(address, mux):
                    device.note = "a switch behind another cannot be used. Wire it to the bus itself"
                else:
                    await self._wire.transfer(address, b"", int(address in _EEPROMS or address in EXPANDERS), mux)
                    await _identify(device, I2CChip(self._wire, address, mux), self._drivers)
            except KernelOwned:
                device.note = "a kernel driver owns it"
            except NoReply:
                continue
            self.found.append(device)
            taken.append(address)
        return taken

    def _device(self, address: int, mux: Mux | None, note: str = "") -> Found:
        place, keys = f"{self._wire.path} {address:#04x}", {"bus": self._bus, "address": address}
        if mux is None:
            return Found("i2c", place, keys, note=note)
        return Found("i2c", f"{place} on {mux}", {**keys, "mux": asdict(mux)})


async def _identify(device: Found, chip: I2CChip, drivers: Mapping[str, Any]) -> None:
    address = device.keys["address"]
    for name, driver_type in drivers.items():
        if address in driver_type.addresses and (driver_type.identify is I2CDriver.identify or address in EXPANDERS):
            device.candidates.append(name)
        elif address in driver_type.addresses:
            with suppress(Exception):  # Another chip; or a driver that needs options, or is another package's.
                verdict = await driver_type(address=address).identify(chip)
                if verdict:
                    device.driver, device.candidates = name, []
                    return
                device.candidates += [name] if verdict is None else []
            await chip.sleep(0.02)  # A chip may be busy with what it was just asked.
    device.note = "it has no id to tell it by" if device.candidates else "no driver knows a chip at this address"
