"""The same sensor on I2C."""

from contextlib import suppress
from dataclasses import dataclass

from tickgate.kit import (
    I2C,
    WARMING_UP,
    BadFrame,
    DeviceError,
    Duration,
    I2CDriver,
    NoReply,
    OptionError,
    Values,
    option,
)
from tickgate_drivers import _sensirion_dust as dust
from tickgate_drivers._sensirion import ask, is_ready, joined, send

_START, _STOP, _READ_MEASUREMENT, _WAKE, _FIRMWARE = b"\x00\x10", b"\x01\x04", b"\x03\x00", b"\x11\x03", b"\xd1\x00"
_AS_FLOATS = 0x0300
_FIRST_WITH_STATUS = 0x0202
_TRIES = 3


@dataclass
class Sps30I2C(I2CDriver):
    address: int = option(dust.ADDRESS, help="Always 0x69")
    warm_up: Duration = option(30.0, help=dust.WARM_UP_HELP, min=0, max=3600)

    fields = dust.SPS30_FIELDS
    default_timeout_s = dust.TIMEOUT_S
    checked_against = "a document's example"
    addresses = (dust.ADDRESS,)
    simulator = "tickgate_drivers.sps30.sim:Sps30I2CModel"
    _shows_cold = True

    def __post_init__(self) -> None:
        if self.address != dust.ADDRESS:
            raise OptionError("address", f"an SPS30 cannot be at {self.address:#04x}. Use 0x69")
        self.warm_up_s, self._bad_reads = self.warm_up, 0

    async def identify(self, bus: I2C) -> bool:
        return await dust.is_sps30(bus)

    async def setup(self, bus: I2C) -> None:
        try:
            await is_ready(bus, dust.WAIT_S)
        except NoReply:
            for _ in range(2):  # For the next try, in case it was left asleep. The first only wakes its interface.
                with suppress(NoReply):
                    await send(bus, _WAKE, wait_s=dust.WAIT_S)
            raise
        if not await dust.is_sps30(bus) and (name := await dust.sen5x_name(bus)):
            raise DeviceError(f'the sensor is a {name}. Set driver = "sen5x"')
        self._has_status = await _firmware(bus) >= _FIRST_WITH_STATUS
        if self._bad_reads >= _TRIES:  # Another program may have started it in its shorter format.
            self._bad_reads = 0
            await send(bus, _STOP, wait_s=dust.WAIT_S)

    async def read(self, bus: I2C) -> Values:
        if await dust.wait_on_i2c(bus, _START, _AS_FLOATS) and self.warm_up:
            return WARMING_UP
        if self._has_status:
            dust.refuse_faults(await dust.status_on_i2c(bus, dust.FAN_FAILED | dust.LASER_FAILED))
        self._bad_reads += 1
        words = await ask(bus, _READ_MEASUREMENT, 20, dust.WAIT_S)
        self._bad_reads = 0
        return dust.sps30_values(joined(words)) or WARMING_UP


async def _firmware(bus: I2C) -> int:
    """0 for one that is too old to tell. One bad reply must not turn the checks of the fan and the laser off."""
    for _ in range(_TRIES):
        with suppress(NoReply, BadFrame):
            return (await ask(bus, _FIRMWARE, 1, dust.WAIT_S))[0]
    return 0
