from contextlib import suppress
from dataclasses import dataclass

from tickgate.kit import I2C, I2CDriver, NoReply, OptionError, Values, gauge, option
from tickgate_drivers._sensirion import ask, send

_START, _STOP, _DATA_READY, _READ_MEASUREMENT = b"\x21\xb1", b"\x3f\x86", b"\xe4\xb8", b"\xec\x05"
_SET_ALTITUDE, _SET_TEMPERATURE_OFFSET, _SET_SELF_CALIBRATION = b"\x24\x27", b"\x24\x1d", b"\x24\x16"
_WAKE = b"\x36\xf6"
_READY_BITS = 0x07FF  # The others are set even when it is not ready.


@dataclass
class Scd4x(I2CDriver):
    """Sensirion SCD40 and SCD41: CO2, temperature and humidity.

    The chip measures every 5 s. A reading is its newest measurement, and waits for the next rather than repeat one.
    The settings go to its RAM at each start, so its EEPROM is never worn. One that you remove stays until a power cut.
    """

    address: int = option(0x62, help="Always 0x62")
    altitude: int | None = option(None, help="Metres above sea level, to correct CO2 for pressure", min=0, max=3000)
    temperature_offset: float | None = option(
        None, help="°C of self-heating to subtract; the chip comes set to 4", min=0, max=20
    )
    self_calibration: bool | None = option(
        None, help="false where the air is never fresh, as in a greenhouse. The chip comes set to true"
    )

    fields = {
        "co2": gauge("ppm", 1, 40_000),  # 0 marks a measurement that failed.
        "temperature": gauge("°C", -10, 60),
        "humidity": gauge("%", 0, 100),
    }
    default_timeout_s = 10.0
    checked_against = "real bytes"
    addresses = (0x62,)
    simulator = "tickgate_drivers.scd4x.sim:Scd4xModel"
    _later_requests = {"write 36 f6": b""}

    def __post_init__(self) -> None:
        if self.address != 0x62:
            raise OptionError("address", f"an SCD4x cannot be at {self.address:#04x}. Use 0x62")

    async def identify(self, bus: I2C) -> bool:
        return bool(await ask(bus, _DATA_READY, words=1))  # Unlike the serial number, it is allowed while measuring.

    async def setup(self, bus: I2C) -> None:
        await bus.sleep(0.030)  # It may only just have been powered.
        try:
            await bus.write(_STOP)  # It measures on through a restart of ours, and refuses settings meanwhile.
        except NoReply:
            with suppress(NoReply):  # An SCD41 that was left powered down wakes for the next try, and does not answer.
                await bus.write(_WAKE)
            raise
        await bus.sleep(0.500)
        if self.altitude is not None:
            await send(bus, _SET_ALTITUDE, self.altitude)
        if self.temperature_offset is not None:
            await send(bus, _SET_TEMPERATURE_OFFSET, round(self.temperature_offset * 65535 / 175))
        if self.self_calibration is not None:
            await send(bus, _SET_SELF_CALIBRATION, self.self_calibration)
        await send(bus, _START)

    async def read(self, bus: I2C) -> Values:
        for _ in range(28):
            if (await ask(bus, _DATA_READY, words=1))[0] & _READY_BITS:
                co2, t, rh = await ask(bus, _READ_MEASUREMENT, words=3)
                temperature, humidity = -45 + 175 * t / 65535, 100 * rh / 65535
                return {"co2": co2, "temperature": round(temperature, 2), "humidity": round(humidity, 2)}
            await bus.sleep(0.250)
        raise NoReply("no new measurement in 7 s. Check that the supply can give the chip's 205 mA peaks")
