import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tickgate.kit import I2C, WARMING_UP, BadFrame, Duration, I2CDriver, OptionError, Values, gauge, option
from tickgate_drivers._sensirion import ask, is_ready, joined, send, wait_or_start

_START, _READ_MEASUREMENT, _INTERVAL = b"\x00\x10", b"\x03\x00", b"\x46\x00"
_ALTITUDE, _TEMPERATURE_OFFSET, _SELF_CALIBRATION = b"\x51\x02", b"\x54\x03", b"\x53\x06"
_PERIOD_S, _PATIENCE_S, _WAIT_S = 2, 8.0, 0.010
_NO_PRESSURE = 0  # A pressure would override the altitude.
_CO2_ADVICE = "An SCD30 that stays near 0 ppm is faulty, or has been wrongly calibrated."


@dataclass
class Scd30(I2CDriver):
    """Sensirion SCD30: CO2, temperature and humidity.

    It holds the I2C clock for longer than a Pi's own bus can wait, and the errors can take hours to show. Give it a
    software bus: add `dtoverlay=i2c-gpio,bus=3` to config.txt, wire SDA to GPIO 23 and SCL to GPIO 24, and set
    `bus = 3`. It keeps its settings through a power cut, another program's too, so set `temperature_offset = 0` on a
    used one. A setting is written only if it differs. The driver has it measure every 2 s.
    """

    address: int = option(0x61, help="Always 0x61")
    altitude: int | None = option(None, help="Metres above sea level, to correct CO2 for pressure", min=0, max=3000)
    temperature_offset: float | None = option(None, help="°C of self-heating to subtract", min=0, max=20)
    self_calibration: bool | None = option(
        None, help="true only where the air is fresh for an hour each day. Unset leaves the sensor as it is"
    )
    warm_up: Duration = option(10.0, help="How long its readings are left out after it gets power.", min=0, max=3600)

    fields = {
        "co2": replace(gauge("ppm", 1, 40_000), advice=_CO2_ADVICE),
        "temperature": gauge("°C", -40, 70),
        "humidity": gauge("%", 0, 100),
    }
    default_timeout_s = 15.0
    checked_against = "real bytes"
    addresses = (0x61,)  # With no `identify`: a command could change an Atlas probe or a DAC, which share the address.
    simulator = "tickgate_drivers.scd30.sim:Scd30Model"
    _shows_cold = True

    def __post_init__(self) -> None:
        if self.address != 0x61:
            raise OptionError("address", f"an SCD30 cannot be at {self.address:#04x}. Use 0x61")
        self.warm_up_s, self._has_started = self.warm_up, False

    async def setup(self, bus: I2C) -> None:
        offset = None if self.temperature_offset is None else round(self.temperature_offset * 100)
        settings = {_INTERVAL: _PERIOD_S, _ALTITUDE: self.altitude, _TEMPERATURE_OFFSET: offset}
        with _blaming_the_clock():
            for command, word in (settings | {_SELF_CALIBRATION: self.self_calibration}).items():
                if word is not None and await ask(bus, command, 1, _WAIT_S) != [word]:  # Each write wears its memory.
                    await send(bus, command, word, _WAIT_S)
            if not self._has_started:  # Even if it runs, since another program may have given it a pressure.
                self._has_started = await _start(bus)

    async def read(self, bus: I2C) -> Values:
        with _blaming_the_clock():
            await wait_or_start(lambda: is_ready(bus, _WAIT_S), lambda: _start(bus), bus.sleep, _PERIOD_S, _PATIENCE_S)
            co2, temperature, humidity = struct.unpack(">3f", joined(await ask(bus, _READ_MEASUREMENT, 6, _WAIT_S)))
        if co2 == 0 and self.warm_up:  # Its first value after a reset. The next may be low too.
            return WARMING_UP
        return {"co2": round(co2, 2), "temperature": round(temperature, 2), "humidity": round(humidity, 2)}


async def _start(bus: I2C) -> bool:
    await send(bus, _START, _NO_PRESSURE, _WAIT_S)
    return True


@contextmanager
def _blaming_the_clock() -> Iterator[None]:
    try:
        yield
    except BadFrame:
        fix = "On a Pi, put it on an i2c-gpio bus (see `tickgate drivers scd30`). Otherwise check the wiring"
        raise BadFrame(f"wrong CRC, as when a bus does not wait while the SCD30 holds the clock. {fix}") from None
