import struct
from dataclasses import dataclass, replace

from tickgate.kit import I2C, WARMING_UP, DeviceError, Duration, I2CDriver, OptionError, Values, gauge, option
from tickgate_drivers import _sensirion_dust as dust
from tickgate_drivers._sensirion import ask, is_ready, joined

_START, _READ_MEASUREMENT = b"\x00\x21", b"\x03\xc4"
_HUMIDITY_FAILED, _GAS_FAILED, _CLEANING = 1 << 6, 1 << 7, 1 << 19
_FAULTS = dust.FAN_FAILED | dust.LASER_FAILED | _HUMIDITY_FAILED | _GAS_FAILED
_PM_PINNED, _UNKNOWN = 0xFFFE, 0x7FFF  # An unknown PM is FFFF.
_FIELD_COUNTS = {"SEN50": 4, "SEN54": 7, "SEN55": 8}
_PM_ADVICE = "Its fan or laser may have failed, or its optics may be dirty. Clear its air inlet, or replace it."
_PART_ADVICE = "That part of the sensor may have failed. Cut its power for a moment, and replace it if this goes on."


@dataclass
class Sen5x(I2CDriver):
    """Sensirion SEN50, SEN54 and SEN55: particulates, humidity, temperature, and VOC and NOx indices.

    A SEN54 has no `nox_index`, and a SEN50 has only the particulates. The indices are not concentrations: they compare
    the air with its recent past, and usual air is 100 for VOC and 1 for NOx. A failed part gives no value.
    """

    address: int = option(dust.ADDRESS, help="Always 0x69")
    warm_up: Duration = option(60.0, help=dust.WARM_UP_HELP, min=0, max=3600)

    fields = {
        **dict.fromkeys(("pm1", "pm2_5", "pm4", "pm10"), replace(gauge("µg/m³", 0, 6500), advice=_PM_ADVICE)),
        "humidity": replace(gauge("%", 0, 100), advice=_PART_ADVICE),
        "temperature": replace(gauge("°C", -40, 70), advice=_PART_ADVICE),
        **dict.fromkeys(("voc_index", "nox_index"), replace(gauge("", 1, 500), advice=_PART_ADVICE)),
    }
    default_timeout_s = dust.TIMEOUT_S
    checked_against = "real bytes"
    addresses = (dust.ADDRESS,)
    simulator = "tickgate_drivers.sen5x.sim:Sen5xModel"
    _shows_cold = True

    def __post_init__(self) -> None:
        if self.address != dust.ADDRESS:
            raise OptionError("address", f"a SEN5x cannot be at {self.address:#04x}. Use 0x69")
        self.warm_up_s = self.warm_up

    async def identify(self, bus: I2C) -> bool:
        return bool(await dust.sen5x_name(bus))

    async def setup(self, bus: I2C) -> None:
        await is_ready(bus, dust.WAIT_S)  # So that a fault of the wiring is not taken for another chip.
        if name := await dust.sen5x_name(bus):
            self._names = list(self.fields)[: _FIELD_COUNTS[name]]
        elif await dust.is_sps30(bus):
            raise DeviceError('the sensor is an SPS30. Set driver = "sps30"')
        else:
            raise DeviceError("the sensor does not name itself a SEN50, SEN54 or SEN55. Check its label and its wiring")

    async def read(self, bus: I2C) -> Values:
        if await dust.wait_on_i2c(bus, _START) and self.warm_up:
            return WARMING_UP
        status = await dust.status_on_i2c(bus, _FAULTS)
        *masses, rh, t, voc, nox = struct.unpack(">4H4h", joined(await ask(bus, _READ_MEASUREMENT, 8, dust.WAIT_S)))
        is_blind = status & (dust.FAN_FAILED | dust.LASER_FAILED | _CLEANING)
        values = [None if is_blind or mass >= _PM_PINNED else mass / 10 for mass in masses]
        values += [None if status & _HUMIDITY_FAILED or n == _UNKNOWN else n / per for n, per in ((rh, 100), (t, 200))]
        values += [None if status & _GAS_FAILED or n in (0, _UNKNOWN) else n / 10 for n in (voc, nox)]  # 0 at first.
        return dict(zip(self._names, values, strict=False))
