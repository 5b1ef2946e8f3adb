"""What the SEN5x and the SPS30 share: an I2C address, a fan, a laser, and a status that tells of their faults."""

import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tickgate.kit import I2C, BadFrame, DeviceError, NoReply, Values, gauge
from tickgate_drivers._sensirion import ask, is_ready, joined, send, wait_or_start

ADDRESS = 0x69
WAIT_S = 0.020  # After any I2C command.
PERIOD_S = 1.0
PATIENCE_S = 14.0  # Once a week it cleans its fan for 10 s, and measures nothing.
TIMEOUT_S = 25.0
WARM_UP_HELP = "How long its readings are left out after its fan starts."
FAN_FAILED, LASER_FAILED = 1 << 4, 1 << 5

SPS30_FIELDS = {
    **dict.fromkeys(("pm1", "pm2_5", "pm4", "pm10"), gauge("µg/m³", 0, 10_000)),
    **dict.fromkeys(("count_0_5", "count_1_0", "count_2_5", "count_4_0", "count_10_0"), gauge("1/cm³", 0, 100_000)),
    "particle_size": gauge("µm", 0, 20),
}

_PRODUCT_NAME, _READ_STATUS, _CLEAR_STATUS = b"\xd0\x14", b"\xd2\x06", b"\xd2\x10"
_PRODUCT_TYPE, _SPS30_TYPE = b"\xd0\x02", b"00080000"
_RECHECK_S = 3.0  # It looks at its fan each second, and flags the second failure in a row.


async def sen5x_name(bus: I2C) -> str:
    """Such as "SEN55", or "" for any other chip."""
    with suppress(NoReply, BadFrame):
        name = joined(await ask(bus, _PRODUCT_NAME, 16, WAIT_S))
        return name[:5].decode() if name[:5] in (b"SEN50", b"SEN54", b"SEN55") else ""
    return ""


async def is_sps30(bus: I2C) -> bool:
    with suppress(NoReply, BadFrame):
        return joined(await ask(bus, _PRODUCT_TYPE, 4, WAIT_S)) == _SPS30_TYPE
    return False


async def wait_on_i2c(bus: I2C, start: bytes, argument: int | None = None) -> bool:
    """Waits for a new measurement, and gives whether the fan had to be started."""

    async def start_fan() -> bool:
        with suppress(NoReply):  # It was running after all, and is cleaning its fan.
            await send(bus, start, argument, wait_s=0.050)
            return True
        return False

    return await wait_or_start(lambda: is_ready(bus, WAIT_S), start_fan, bus.sleep, PERIOD_S, PATIENCE_S)


async def lasting_status(
    read: Callable[[], Awaitable[int]],
    clear: Callable[[], Awaitable[object]],
    sleep: Callable[[float], Awaitable[None]],
    faults: int,
) -> int:
    """A fault's flag stays set until it is cleared, so one frosty night would otherwise end the readings for good."""
    if not (status := await read()) & faults:
        return status
    await clear()
    await sleep(_RECHECK_S)
    return await read()


async def status_on_i2c(bus: I2C, faults: int) -> int:
    async def read() -> int:
        return int.from_bytes(joined(await ask(bus, _READ_STATUS, 2, WAIT_S)))

    return await lasting_status(read, lambda: send(bus, _CLEAR_STATUS, wait_s=WAIT_S), bus.sleep, faults)


def refuse_faults(status: int) -> None:
    if status & FAN_FAILED:
        raise DeviceError("the sensor reports that its fan does not turn. Clear its air inlet, or replace it")
    if status & LASER_FAILED:
        raise DeviceError("the sensor reports that its laser has failed. Check its 5 V supply, or replace it")


def sps30_values(floats: bytes) -> Values | None:
    """None for the zeros that it sends at first. Even in clean air, the particles have a size."""
    numbers = struct.unpack(">10f", floats)
    return {name: round(each, 2) for name, each in zip(SPS30_FIELDS, numbers, strict=True)} if any(numbers) else None
