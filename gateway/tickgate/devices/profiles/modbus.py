"""A Modbus unit whose map is in a profile."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tickgate.devices.profiles.parts import Layout, Sample, hex_bytes
from tickgate.kit import Driver, Duration, OptionError, Values, crc16, option
from tickgate.kit.layout import Order
from tickgate.kit.modbus import MAX_COUNT, UNIT_ID_HELP, ModbusMap, Register, fixed
from tickgate.kit.modbus_frames import READ, RTU_REQUEST_BYTES, data_bytes, rtu_frame


@dataclass
class Unit:
    unit_id: int = option(1, help="The default of a source's `unit_id`.", min=0, max=255)
    function: int = option(3, help="Of the fields that give only an `address`.", min=1, max=4)
    order: Order = option("abcd", help="Of the bytes, for fields that give none.")
    max_gap: int = option(8, help="How many unwanted registers one request may span.", min=0, max=MAX_COUNT)
    max_count: int = option(64, help="The most registers in one request.", min=4, max=MAX_COUNT)
    pause: Duration = option(0.0, help="The default of a source's `pause`.", min=0, max=10)
    settle: Duration = option(0.0, help="The default of a source's `settle`.", min=0, max=600)


class MapLayout(Layout):
    table_type, field_type = Unit, Register
    quantities: Mapping[str, Register]

    def __init__(self, table: Unit, quantities: Mapping[str, Register]) -> None:
        self._unit, self._faults = table, dict[str, OptionError]()
        placed = dict(quantities)
        for name, register in quantities.items():
            try:
                placed[name] = register.with_defaults(table.function, table.order)
            except OptionError as fault:
                self._faults[name] = fault
            if (count := register._reach[1] - register._reach[0]) > table.max_count:
                key = "length" if register.length else register._scale_key
                self._faults[name] = OptionError(key, f"it takes a request of {count} registers. Raise `max_count`")
        self.quantities = placed

    def driver_base(self) -> type[Driver]:
        return ModbusMap

    def driver_options(self) -> list[tuple[str, Any, Any]]:
        unit_id = option(self._unit.unit_id, help=UNIT_ID_HELP, min=0, max=255)
        settled = {**vars(self._unit), "registers": self.quantities}
        settled |= {f"default_{key}_s": settled.pop(key) for key in ("pause", "settle")}
        return [(key, Any, fixed(value)) for key, value in settled.items() if key != "unit_id"] + [
            ("unit_id", int, unit_id)
        ]

    def misplaced(self) -> dict[str, OptionError]:
        return self._faults

    def decode_sample(self, sample: Sample) -> Values:
        """Gives the fields that lie within the reply."""
        request, reply = hex_bytes("request", sample.request), hex_bytes("bytes", sample.bytes)
        for key, frame in ("request", request), ("bytes", reply):
            if (crc := crc16(frame[:-2]).to_bytes(2, "little")) != frame[-2:]:
                raise OptionError(key, f"it ends {frame[-2:].hex(' ')}, but its CRC is {crc.hex(' ')}")
        if len(request) != RTU_REQUEST_BYTES:
            raise OptionError("request", f"a request to read has {RTU_REQUEST_BYTES} bytes")
        function, start, count = READ.unpack(request[1:-2])
        data = reply[3:-2]
        size = data_bytes(function, count)
        if len(data) != size or reply != rtu_frame(request[0], bytes([function, size % 256]) + data):
            raise OptionError("bytes", f"a reply has the request's unit and function, a count, and {size} data bytes")
        values = {
            name: register.pick(data, start)
            for name, register in self.quantities.items()
            if register.table == function and start <= register._reach[0] and register._reach[1] <= start + count
        }
        if missed := [name for name in (*sample.values, *sample.absent) if name not in values]:
            asked = f"function {function}, addresses {start} to {start + count - 1}"
            raise OptionError("request", f"it reads {asked}, and {missed[0]} is not there")
        return values
