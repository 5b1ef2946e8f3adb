"""SunSpec over Modbus. It only reads, so the models that control the plant are never touched."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tickgate.kit import BadFrame, DeviceError, Modbus, ModbusDriver, Value, Values, option
from tickgate_drivers.sunspec.chain import BASES, Device, Model, has_mark, walk
from tickgate_drivers.sunspec.counters import Counters
from tickgate_drivers.sunspec.fields import FIELDS, METER_PREFIXES, STATE_NAMES, fields_for
from tickgate_drivers.sunspec.models import INVERTERS, MAX_TRACKERS, METERS, OTHERS, TRACKER_LENGTH, TRACKERS_AT

_TRACKERS = 160
_POINTS = INVERTERS | METERS | OTHERS
_WALK_EVERY = 100  # Readings. A meter or a battery can join the chain with no restart.
_IN_PERCENT = ("solaredge", "fronius")  # Their power factors. Those of others show it by being above 1.


class _Part(NamedTuple):
    model: Model
    prefix: str
    is_in_percent: bool


@dataclass
class SunSpec(ModbusDriver):
    """SunSpec solar inverters, meters and batteries, such as SMA, SolarEdge and Fronius, over Modbus TCP or RTU."""

    device: int | None = option(None, help="Read only this device of the unit's chain, counting from 1.", min=1, max=99)
    trackers: int = option(6, help="The most panel strings to give.", min=0, max=MAX_TRACKERS)
    meters: int = option(1, help="The most meters to give.", min=1, max=len(METER_PREFIXES))

    fields = fields_for(6, 1)
    default_timeout_s = 3.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.sunspec.sim:SunspecModel"
    _if_away = 'If it leaves the network each night, give the hours: sleeps = ["16:00", "09:00"].'

    def __post_init__(self) -> None:
        self.fields = fields_for(self.trackers, self.meters)
        self._bases: tuple[int, ...] = BASES
        self._has_found_base = False
        self._about: dict[str, Value] = {}
        self._parts: list[_Part] = []
        self._readings_left = 0
        self._counters = Counters()

    def _known_requests(self) -> list[tuple[int, int, int]]:
        return [(3, 40070, 42)]  # The least that it needs: an inverter's.

    async def read(self, unit: Modbus) -> Values:
        try:
            if not self._readings_left:
                self._plan(await walk(unit, await self._find_base(unit)))
            self._readings_left -= 1
            return self._about | self._tidied(await self._measure(unit))
        except BadFrame:
            raise
        except DeviceError:
            self._readings_left = 0  # It may be restarting, with other models.
            raise

    async def _find_base(self, unit: Modbus) -> int:
        """Some units meet a wrong address with silence. So until one is found, each try starts at the next."""
        for base in self._bases:
            if not self._has_found_base:
                self._bases = (*self._bases[1:], base)
            if await has_mark(unit, base):
                self._bases, self._has_found_base = (base, *(other for other in BASES if other != base)), True
                return base
        fix = "Turn SunSpec or Modbus on in the device's settings, and check `unit_id`: it is 126 on an SMA."
        raise DeviceError(f"unit {self.unit_id} has no SunSpec mark at address 40000, 0, 50000 or 4096. {fix}")

    def _plan(self, devices: list[Device]) -> None:
        if self.device and self.device > len(devices):
            raise DeviceError(f"its SunSpec chain has {len(devices)} device(s). Lower `device`, or leave it out.")
        devices = [devices[self.device - 1]] if self.device else devices
        ids = ",".join(str(model.id) for device in devices for model in device.models)
        self._parts = list(self._parts_of(devices))
        if not self._parts:
            fix = 'Check `unit_id` and `device`, or list its registers for the "modbus" driver.'
            raise DeviceError(f"none of its SunSpec models ({ids or 'none'}) is an inverter, meter or battery. {fix}")
        self._about, self._readings_left = devices[0].about | {"models": ids[:256]}, _WALK_EVERY

    def _parts_of(self, devices: list[Device]) -> Iterator[_Part]:
        """A meter's fields have a prefix, unless it is the first and there is no inverter."""
        has_inverter = any(model.id in INVERTERS for device in devices for model in device.models)
        prefixes = iter(METER_PREFIXES if has_inverter else ("", *METER_PREFIXES[1:]))
        owners: dict[bool, int] = {}  # The device that has the inverter's fields, and the one that has the others.
        for number, (about, models) in enumerate(devices, self.device or 1):
            is_in_percent = str(about.get("manufacturer")).lower().startswith(_IN_PERCENT)
            meter_prefix, forms = None, set[int]()
            for model in (model for model in models if model.id in _POINTS or model.id == _TRACKERS):
                if model.id in METERS:
                    if not forms or model.id // 10 in forms:  # A meter may be listed both as integers and as floats.
                        meter_prefix, forms = next(prefixes, None), set()
                    forms.add(model.id // 10)
                    prefix = meter_prefix
                else:
                    prefix = (
                        "" if owners.setdefault(model.id in (*INVERTERS, _TRACKERS, 714), number) == number else None
                    )
                if prefix is None:
                    advice = f"Its fields' names are taken. Read it with another source that has `device = {number}`."
                    self.report_skipped("SunSpec model", str(model.id), advice)
                    continue
                if model.id == _TRACKERS and model.length >= TRACKERS_AT + TRACKER_LENGTH * (MAX_TRACKERS + 1):
                    self.report_skipped("tracker", str(MAX_TRACKERS + 1), f"Only the first {MAX_TRACKERS} are read.")
                yield _Part(model, prefix, is_in_percent)

    async def _measure(self, unit: Modbus) -> dict[str, Value]:
        """Where two models give one field, the first that has a value counts."""
        values: dict[str, Value] = {}
        for model, prefix, is_in_percent in self._parts:
            got = await (model.read_trackers(unit) if model.id == _TRACKERS else model.read(unit, _POINTS[model.id]))
            if isinstance(factor := got.get("power_factor"), float) and (is_in_percent or abs(factor) > 1):
                got["power_factor"] = round(factor / 100, 6)
            for name, value in got.items():
                if value or FIELDS[name].kind != "counter":  # A counter of 0 is "not implemented".
                    values.setdefault(prefix + name, value)
        if not values and all(part.model.id in METERS for part in self._parts):
            raise DeviceError("the meter answers, but has no values. Check its wiring and its settings.")
        return values

    def _tidied(self, values: dict[str, Value]) -> dict[str, Value]:
        is_producing = float(values.get("power", 0)) > 0
        for name, value in list(values.items()):
            if name not in self.fields:
                key = "meters" if name.startswith("meter") else "trackers"
                if self.trackers or key == "meters":
                    self.report_skipped("field", name, f"To have it, raise `{key}`.")
                del values[name]
            elif FIELDS[name].kind == "counter" and not self._counters.believe(name, float(value), is_producing):
                del values[name]
            elif names := STATE_NAMES.get(name):
                values[f"{name}_name"] = dict(enumerate(names, 1)).get(int(value), f"{value:g}")
        return values
