"""A SunSpec unit lists its models end to end, in a chain. Each model 1 in it begins another device."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tickgate.kit import DeviceError, Modbus, ModbusException, Value
from tickgate_drivers.sunspec.models import COMMON, TRACKERS, TRACKERS_AT, Points

BASES = (40000, 0, 50000, 4096)  # The standard's three, and that of Accuenergy's AcuRev meters.
MAX_MODELS = 100

_MARK, _ENDS = b"SunS", (0xFFFF, 0)
_HEADER = 2  # Registers: the model's id and length.
_MAX_COUNT = 124  # Even, so that no tracker's energy is cut in two.
_NOT_THERE = (1, 2, 3, 4)  # Makers differ in the exception that they give for an address which they lack.
_ADDRESSES, _MAX_EXPONENT = 65536, 10


class Moved(DeviceError):
    """The chain is no longer as it was when it was walked."""


class Model(NamedTuple):
    id: int
    length: int
    address: int
    """Of its id."""

    async def read(self, unit: Modbus, points: Points) -> dict[str, Value]:
        """In one request, since scale factors change with the load. A short model lacks its last points."""
        ends = {name: max(point.end, (point.scale_address or 0) + 1) for name, point in points.items()}
        ends = {name: end for name, end in ends.items() if end <= self.length}
        body = await self._body(unit, max(ends.values(), default=0))
        return {name: value for name in ends if (value := points[name].pick(body, 0)) is not None}

    async def read_trackers(self, unit: Modbus) -> dict[str, Value]:
        """Trackers after the sixth take more requests. They count only if the scale factors held still meanwhile."""
        wanted = max((point.end for _, point, _ in TRACKERS if point.end <= self.length), default=0)
        body = first = await self._body(unit, min(wanted, _MAX_COUNT - _HEADER))
        while (got := len(body) // 2) < wanted:
            body += await unit.read(3, self.address + _HEADER + got, min(wanted - got, _MAX_COUNT))
        if body != first and (await self._body(unit, TRACKERS_AT))[:8] != first[:8]:
            body = first
        return dict(_tracker_values(body))

    async def _body(self, unit: Modbus, count: int) -> bytes:
        reply = await unit.read(3, self.address, _HEADER + count)
        if struct.unpack_from(">HH", reply) != (self.id, self.length):
            raise Moved(f"SunSpec model {self.id} is no longer at address {self.address}. It will be sought again.")
        return reply[2 * _HEADER :]


def _tracker_values(body: bytes) -> Iterator[tuple[str, float]]:
    for name, point, scale_factor in TRACKERS:
        if 2 * point.end <= len(body) and isinstance(raw := point.pick(body, 0), float):
            (exponent,) = struct.unpack_from(">h", body, 2 * scale_factor)
            if abs(exponent) <= _MAX_EXPONENT:
                yield name, round(raw * 10.0**exponent, _MAX_EXPONENT)


class Device(NamedTuple):
    about: dict[str, Value]
    models: list[Model]


async def has_mark(unit: Modbus, base: int) -> bool:
    return await _if_there(unit, base) == _MARK


async def walk(unit: Modbus, base: int) -> list[Device]:
    devices: list[Device] = []
    address = base + len(_MARK) // 2
    for _ in range(MAX_MODELS + 1):
        header = await _if_there(unit, address) if address + _HEADER <= _ADDRESSES else None
        id, length = struct.unpack(">HH", header or bytes(4))
        if id in _ENDS or address + _HEADER + length > _ADDRESSES:
            return devices
        model, address = Model(id, length, address), address + _HEADER + length
        if id == 1 or not devices:
            devices.append(Device(await model.read(unit, COMMON) if id == 1 else {}, []))
        devices[-1].models.append(model)
    raise DeviceError(f'its SunSpec chain has over {MAX_MODELS} models. Read it with the "modbus" driver.')


async def _if_there(unit: Modbus, address: int) -> bytes | None:
    try:
        return await unit.read(3, address, 2)
    except ModbusException as refusal:
        if refusal.code not in _NOT_THERE:
            raise
        return None
