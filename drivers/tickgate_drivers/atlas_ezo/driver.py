import re
from dataclasses import dataclass
from typing import Literal

from tickgate.kit import I2C, BadFrame, DeviceError, I2CDriver, OptionError, Values, option
from tickgate_drivers.atlas_ezo.circuits import CIRCUITS, model_named
from tickgate_drivers.atlas_ezo.commands import STATUSES, ask

_MEASURE_S = 0.9
_NO_PROBE = -1023
_SCALES = {"c": (0.0, 1.0), "k": (273.15, 1.0), "f": (32.0, 1.8)}  # Each one's 0 °C, and its degrees to one of those.
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass
class AtlasEzo(I2CDriver):
    """Atlas Scientific EZO circuits for water: pH, conductivity and salinity, dissolved oxygen, ORP, temperature.

    A circuit is sold in UART mode, and is silent on I2C until it is switched over as its datasheet shows. This driver
    never calibrates it or changes what it stores. Each model gives only its own fields: `ph`; for EC, `conductivity`,
    `tds`, `salinity` and `specific_gravity`; for DO, `dissolved_oxygen` and `saturation`; `orp`; or `temperature`.
    """

    address: int = option(None, help="By default the model's: DO 0x61, ORP 0x62, pH 0x63, EC 0x64, RTD 0x66")
    model: Literal["pH", "EC", "DO", "ORP", "RTD"] | None = option(None, help="By default the address's, or else pH")
    water_temperature: float | None = option(
        None, help="In °C, to correct pH, EC and DO by. Unset leaves the circuit as it is", min=-5, max=100
    )

    fields = {name: field for circuit in CIRCUITS.values() for name, field in circuit.outputs.values()}
    addresses = tuple(sorted(circuit.address for circuit in CIRCUITS.values()))
    default_timeout_s = 5.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.atlas_ezo.sim:EzoModel"

    def __post_init__(self) -> None:
        usual = [model for model, circuit in CIRCUITS.items() if circuit.address == self.address]
        self._model = self.model or (usual[0] if usual else "pH")
        self._circuit = CIRCUITS[self._model]
        self.address = self.address or self._circuit.address
        self.fields = dict(self._circuit.outputs.values())
        self._sent, self._scale = list(self.fields), _SCALES["c"]
        if self.water_temperature is not None and not self._circuit.takes_temperature:
            raise OptionError("water_temperature", f"an {self._model} circuit takes none; remove the key")

    async def identify(self, bus: I2C) -> bool:
        return (await bus.read(1))[0] in STATUSES and await _model_of(bus) is not None

    async def setup(self, bus: I2C) -> None:
        if (found := await _model_of(bus)) != self._model:
            fix = f'It is an EZO-{found}, so set model = "{found}".' if found else "Check the address."
            raise DeviceError(f"the chip at {self.address:#04x} is no EZO-{self._model}. {fix}")
        if len(outputs := self._circuit.outputs) > 1:
            enabled = await ask(bus, "O,?")  # Not always in the order of a reading.
            self._sent = [name for word, (name, _) in outputs.items() if word in enabled]
            if not self._sent:
                raise DeviceError(f'the circuit has every output off. Send it "O,{next(iter(outputs))},1".')
        if self._model == "RTD":
            if (scale := (await ask(bus, "S,?"))[-1]) not in _SCALES:
                raise BadFrame("the circuit names no unit of temperature. Check the wiring")
            self._scale = _SCALES[scale]

    async def read(self, bus: I2C) -> Values:
        if self.water_temperature is not None:  # A power cut makes it forget.
            await ask(bus, f"T,{self.water_temperature:.2f}")
        cells = await ask(bus, "R", _MEASURE_S)
        if len(cells) != len(self._sent) or not all(map(_NUMBER.fullmatch, cells)):
            raise BadFrame(f"expected {', '.join(self._sent)}, and got {','.join(cells)!r}. Check the wiring")
        if self._model == "RTD":
            (zero, degrees), number = self._scale, float(cells[0])
            return {"temperature": None if number == _NO_PROBE else round((number - zero) / degrees, 3)}
        return dict(zip(self._sent, map(float, cells), strict=True))


async def _model_of(bus: I2C) -> str | None:
    cells = await ask(bus, "i")
    return model_named(cells[1]) if cells[0] == "?i" and cells[1:] else None
