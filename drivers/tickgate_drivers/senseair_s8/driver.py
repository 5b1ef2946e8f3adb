"""Senseair S8, over Modbus RTU. Nothing is written, so its calibration stays as it is."""

from dataclasses import dataclass, replace

from tickgate.kit import Modbus, ModbusMap, Register, Values, option
from tickgate.kit.layout import Order
from tickgate.kit.modbus import fixed

_FAULTS = ("fatal", "offset", "algorithm", "output", "self_test", "out_of_range", "memory")
_REGISTERS = {
    "status": Register(address=0, kind="state"),
    "faults": Register(address=0, bits=[0, 6], flags={str(bit): name for bit, name in enumerate(_FAULTS)}),
    "co2": Register("int16", address=3, unit="ppm", min=0, max=32_000),
}
_ADVICE = "Its field `faults` names the cause. Check its 5 V supply, which must give peaks of 300 mA."


@dataclass(kw_only=True)
class SenseairS8(ModbusMap):
    """Senseair S8: carbon dioxide."""

    unit_id: int = option(0xFE, help="254 reaches any one sensor. Its own address is 104.", min=0, max=255)
    registers: dict[str, Register] = fixed(_REGISTERS)
    function: int = fixed(4)
    order: Order = fixed("abcd")
    max_gap: int = fixed(2)
    max_count: int = fixed(4)

    checked_against = "real bytes"
    simulator = "tickgate_drivers.senseair_s8.sim:SenseairS8Model"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.fields = {**self.fields, "co2": replace(self.fields["co2"], advice=_ADVICE)}

    async def read(self, unit: Modbus) -> Values:
        values = await super().read(unit)
        return values if values["faults"] in ("none", None) else {**values, "co2": None}
