"""What Texas Instruments' current monitors share."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from tickgate.kit import I2C, DeviceError, Field, I2CDriver, Values, gauge

_CONFIG, _MAKER_ID, _DIE_ID = 0x00, 0xFE, 0xFF


def shunt_fields(shunt_ohms: float, shunt: Field, bus: Field) -> dict[str, Field]:
    max_a = -shunt.min / shunt_ohms
    max_w = max_a * bus.max
    clipped = {"shunt_voltage": shunt, "current": gauge("A", -max_a, max_a), "power": gauge("W", -max_w, max_w)}
    advice = "If the current is past its range, fit a smaller shunt."
    return {"bus_voltage": bus} | {name: replace(field, advice=advice) for name, field in clipped.items()}


def shunt_values(shunt_ohms: float, shunt_v: float | None, bus_v: float | None) -> Values:
    """None stands for a voltage that is past the converter's range."""
    amps = None if shunt_v is None else shunt_v / shunt_ohms
    return {
        "bus_voltage": None if bus_v is None else round(bus_v, 5),
        "shunt_voltage": None if shunt_v is None else round(shunt_v, 7),
        "current": None if amps is None else round(amps, 8),
        "power": None if amps is None or bus_v is None else round(bus_v * amps, 8),
    }


async def signed_register(bus: I2C, register: int) -> int:
    return int.from_bytes(await bus.read_register(register, 2), signed=True)


class Monitor(I2CDriver):
    """One that has an id, and converts all the time. It is never reset, so the limits of its alert pins stay."""

    _part: ClassVar[str]
    _die_id: ClassVar[int]  # Without its last four bits, which are a revision.
    _config: ClassVar[bytes]  # Not the one that it has at power-up, so that a dip in power shows.
    _settles_s: ClassVar[float]

    async def identify(self, bus: I2C) -> bool | None:
        # From 0x48 it may be a PCF8591, which would take the register's number as a command to drive its output.
        return await self._has_id(bus) if self.address < 0x48 else None

    async def setup(self, bus: I2C) -> None:
        if not await self._has_id(bus):
            raise DeviceError(f"the chip does not have an {self._part}'s id. Check the part's marking and `address`")
        await bus.write(bytes([_CONFIG]) + self._config)
        await bus.sleep(self._settles_s)

    async def read(self, bus: I2C) -> Values:
        for _ in range(2):
            values = await self._measure(bus)
            if await bus.read_register(_CONFIG, 2) == self._config:
                return values
            await self.setup(bus)  # It was reset or shut down, so those were zeros or old.
        raise DeviceError("the chip does not keep its settings. Check its power, and that nothing else uses it")

    async def _has_id(self, bus: I2C) -> bool:
        die_id = await signed_register(bus, _DIE_ID) >> 4  # This one first, since FE resets an HTU21D.
        return die_id == self._die_id and await bus.read_register(_MAKER_ID, 2) == b"TI"

    @abstractmethod
    async def _measure(self, bus: I2C) -> Values: ...
