"""A simulated SunSpec device, with the chain of models and the habits of one of four makers."""

import math
import struct
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tickgate.kit import option
from tickgate.kit.modbus_model import ModbusModel
from tickgate_drivers._sim_house import EXPORT, IMPORT, SOLAR

_NO_FUNCTION, _NO_ADDRESS, _BAD_VALUE = 1, 2, 3
_ASLEEP, _PRODUCING, _HOLDING = 2, 4, 6
_EFFICIENCY = 0.97
_PHASES = ("_l1", "_l2", "_l3")
# Each type's layout, the largest number that it holds, and what it holds when it is "not implemented".
_TYPES = {"u16": (">H", 0xFFFE, 0xFFFF), "s16": (">h", 0x7FFF, -0x8000), "acc32": (">I", 0xFFFFFFFF, 0)}


class _Maker(NamedTuple):
    name: str
    product: str
    chain: tuple[int, ...]
    phases: int
    trackers: tuple[int, int]  # How many it lists, and how many exist.
    scales: dict[str, int]  # The usual scale factor of each unit.


_SCALES = {"A": -2, "V": -1, "W": 0, "Hz": -2, "Wh": 0, "C": -2}
_SMA_SCALES = _SCALES | {"A": -1, "W": 1, "Wh": 1, "C": 0}
_MAKERS = {
    "sma": _Maker("SMA", "SB3.6-1AV-41", (1, 11, 12, 101, 120, 123, 124, 160, 129), 1, (6, 2), _SMA_SCALES),
    "solaredge": _Maker("SolarEdge ", "SE33.3K", (1, 103), 3, (0, 0), _SCALES),
    "fronius": _Maker("Fronius", "Symo 3.0-3-S", (1, 113, 120, 123, 160), 3, (2, 1), _SCALES),
    "veris": _Maker("Veris Industries", "E51C2", (1, 203), 3, (0, 0), _SCALES | {"W": 1, "Wh": 1}),
}
_OTHER_LENGTHS = {11: 13, 12: 98, 120: 26, 123: 24, 129: 60}
_Values = dict[str, float | None]


@dataclass
class SunspecModel(ModbusModel):
    maker: Literal["solaredge", "sma", "fronius", "veris"] = option(
        "solaredge", help="Whose device it is. An SMA has no values at night, a Fronius has floats, a Veris is a meter."
    )
    base: int = option(40000, help="The address of its first register: 40000, 0 or 50000.", min=0, max=50000)
    meter: bool = option(False, help="A grid meter follows the inverter in the chain.")
    battery: bool = option(False, help="It has a battery.")
    both_formats: bool = option(False, help="It lists the inverter twice, in integers and in floats.")
    ends_with_zero: bool = option(False, help="Its chain of models ends with 0, and not with FFFF.")
    restless_scales: bool = option(False, help="Its scale factors change from one request to the next.")
    forgets_energy: bool = option(False, help="Its lifetime energy reads 0 at night.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.writes = 0  # Models 123 and 124 take writes that control the plant.
        self._maker = _MAKERS[self.maker]
        self._requests = 0

    def _take(self, pdu: bytes) -> bytes | None:
        self.writes += pdu[0] in (5, 6, 15, 16)
        return None

    def _answer(self, function: int, address: int, count: int) -> bytes:
        if function != 3 or not 0 < count <= 125:
            return bytes([function | 0x80, _BAD_VALUE if function == 3 else _NO_FUNCTION])
        self._requests += 1
        data = self.image()[2 * (address - self.base) :][: 2 * count]
        if address < self.base or len(data) < 2 * count:
            return bytes([function | 0x80, _NO_ADDRESS])
        return bytes([function, len(data)]) + data

    def image(self) -> bytes:
        """All its registers now, from `base`."""
        chain = list(self._maker.chain)
        chain += [103 if 113 in chain else 113] * self.both_formats + [124] * (self.battery and 124 not in chain)
        models = [(number, self._body(number)) for number in chain]
        if self.meter:
            models += [(1, self._common("WattNode", "WNC-3Y-400-MB")), (203, self._meter("meter_"))]
        bodies = (struct.pack(">HH", number, len(body) // 2) + body for number, body in models)
        return b"SunS" + b"".join(bodies) + (bytes(4) if self.ends_with_zero else b"\xff\xff\0\0")

    def _body(self, number: int) -> bytes:
        match number:
            case 1:
                return self._common(self._maker.name, self._maker.product)
            case 101 | 103:
                return self._inverter_in_integers()
            case 113:
                return self._inverter_in_floats()
            case 124:
                return self._storage()
            case 160:
                return self._trackers()
            case 203:
                return self._meter("")
        return bytes(_blank(_OTHER_LENGTHS[number]))

    def _common(self, name: str, product: str) -> bytes:
        texts = struct.pack(
            ">32s32s16s16s32sH", name.encode(), product.encode(), b"", b"1.0", b"12345678", self.unit_id
        )
        return texts + b"\x80\0" * (self.maker == "sma")  # So the next model's address differs by maker.

    def _inverter_values(self) -> _Values:
        level, phases = self.world.level, _PHASES[: self._maker.phases]
        sun = SOLAR.rate(utc := self.world.utc())
        power = level("power", sun, noise=sun * 0.002)
        energy = None if self.forgets_energy and not power else level("energy", SOLAR.total(utc))
        if self.maker == "sma" and not power:
            return {"energy": energy}
        typical = {"current": power / 230, "frequency": 50.0, "state": _PRODUCING if power else _ASLEEP}
        typical |= {f"current{phase}": power / 230 / len(phases) for phase in phases}
        typical |= {f"voltage{phase}": 230 + power / 1000 for phase in phases}
        if self.maker == "sma":
            typical["cabinet_temperature"] = 20 + power / 150
        else:
            dc_power = power / _EFFICIENCY
            typical |= {"dc_power": dc_power, "dc_current": dc_power / 400, "dc_voltage": 400 if power else 0}
        if self.maker == "solaredge":
            typical["heat_sink_temperature"] = 20 + power / 150
        return {name: level(name, value) for name, value in typical.items()} | {"power": power, "energy": energy}

    def _inverter_in_integers(self) -> bytes:
        body, values = _blank(50), self._inverter_values()
        for unit, kind, scale_at, places in (
            ("A", "u16", 4, _by_phase("current", 0)),
            ("V", "u16", 11, _by_phase("voltage", 7, whole=False)),
            ("W", "s16", 13, {12: "power"}),
            ("Hz", "u16", 15, {14: "frequency"}),
            ("Wh", "acc32", 24, {22: "energy"}),
            ("A", "u16", 26, {25: "dc_current"}),
            ("V", "u16", 28, {27: "dc_voltage"}),
            ("W", "s16", 30, {29: "dc_power"}),
            ("C", "s16", 35, {31: "cabinet_temperature", 32: "heat_sink_temperature", 33: "", 34: ""}),
        ):
            self._put(body, kind, self._maker.scales[unit], scale_at, {at: values.get(n) for at, n in places.items()})
        body[32:44] = b"\x80\0" * 6  # Apparent and reactive power, and the power factor.
        struct.pack_into(">H", body, 2 * 36, round(values.get("state") or 0xFFFF))
        return bytes(body)

    def _inverter_in_floats(self) -> bytes:
        values = self._inverter_values()
        names = _by_phase("current", 0) | _by_phase("voltage", 6, whole=False) | {10: "power", 11: "frequency"}
        names |= {15: "energy", 16: "dc_current", 17: "dc_voltage", 18: "dc_power"}
        names |= {19: "cabinet_temperature", 20: "heat_sink_temperature"}
        floats = (values.get(names.get(index, "")) for index in range(23))
        packed = struct.pack(">23f", *(math.nan if value is None else value for value in floats))
        return (packed + struct.pack(">H", round(values.get("state") or 0xFFFF))).ljust(120, b"\0")

    def _trackers(self) -> bytes:
        (listed, real), level = self._maker.trackers, self.world.level
        body, power = _blank(8 + 20 * listed), self._inverter_values().get("power")
        body[8:14] = struct.pack(">IH", 0, listed)
        for n in range(1, listed + 1):
            struct.pack_into(">H16s10xIHHI", body, 2 * (20 * n - 12), n, b"", 0xFFFFFFFF, 0x8000, 0xFFFF, 0)
        share = (power or 0) / _EFFICIENCY / real
        usual = (-1, 0, 1) if self.maker == "sma" else (-2, -2, -2)
        for index, (name, typical) in enumerate({"current": share / 320, "voltage": 320, "power": share}.items()):
            places: dict[int, float | None] = {
                20 * n - 3 + index: level(f"mppt_{n}_{name}", typical) if n <= real and power is not None else None
                for n in range(1, listed + 1)
            }
            self._put(body, "u16", usual[index], index, places)
        body[6:8] = b"\x80\0"
        return bytes(body)

    def _storage(self) -> bytes:
        body, level = _blank(24), self.world.level
        body[32:48] = b"\x80\0" * 8
        if self.battery:
            self._put(body, "u16", 0, 16, {0: 2500})
            self._put(body, "u16", -2, 20, {6: level("state_of_charge", 60, 30)})
            self._put(body, "u16", -2, 22, {8: level("battery_voltage", 51, 2)})
            struct.pack_into(">H", body, 2 * 9, _HOLDING)
        return bytes(body)

    def _meter(self, prefix: str) -> bytes:
        """Its power is positive while the house imports, but a SolarEdge's while it exports."""
        utc, body = self.world.utc(), _blank(105)
        power = (IMPORT.rate(utc) - EXPORT.rate(utc)) * (-1 if self.maker == "solaredge" else 1)
        typical = {"power": power, "current": abs(power) / 230, "voltage": 230, "frequency": 50}
        typical |= {f"{name}{phase}": typical[name] / 3 for name in ("power", "current") for phase in _PHASES}
        typical |= {f"voltage{phase}": 230 for phase in _PHASES}
        typical |= {"energy_export": EXPORT.total(utc), "energy_import": IMPORT.total(utc)}
        body[:72], body[72:] = b"\x80\0" * 36, bytes(138)
        for unit, kind, scale_at, places in (
            ("A", "s16", 4, _by_phase("current", 0)),
            ("V", "s16", 13, _by_phase("voltage", 5)),
            ("Hz", "s16", 15, {14: "frequency"}),
            ("W", "s16", 20, _by_phase("power", 16)),
            ("Wh", "acc32", 52, {36: "energy_export", 44: "energy_import"}),
        ):
            values: dict[int, float | None] = {at: self.world.level(prefix + n, typical[n]) for at, n in places.items()}
            self._put(body, kind, self._maker.scales[unit], scale_at, values)
        return bytes(body)

    def _put(self, body: bytearray, kind: str, scale: int, scale_at: int, values: dict[int, float | None]) -> None:
        """Values that share a scale factor, which rises until the largest of them fits."""
        layout, most, absent = _TYPES[kind]
        scale -= self.restless_scales and self._requests % 2
        while any(abs(value or 0) / 10**scale > most for value in values.values()):
            scale += 1
        struct.pack_into(">h", body, 2 * scale_at, scale)
        for at, value in values.items():
            raw = absent if value is None else round((value if kind == "s16" else max(value, 0)) / 10**scale)
            struct.pack_into(layout, body, 2 * at, raw)


def _blank(registers: int) -> bytearray:
    return bytearray(b"\xff\xff" * registers)


def _by_phase(name: str, at: int, whole: bool = True) -> dict[int, str]:
    """The places of a quantity and of its three phases, which follow it."""
    return {at + n: name + phase for n, phase in enumerate(("", *_PHASES)) if n or whole}
