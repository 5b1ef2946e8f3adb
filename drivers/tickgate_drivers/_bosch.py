"""What Bosch's pressure sensors share: two addresses, ids that tell them apart, and a factory calibration."""

from collections.abc import Callable

from tickgate.kit import I2C, BadFrame, DeviceError, NoReply

ADDRESSES = (0x76, 0x77)
ADDRESS_HELP = "0x76, or 0x77 with the SDO pin high"

_DRIVERS = {
    "BMP180": "bmp180",
    "BMP280": "bme280",
    "BME280": "bme280",
    "BME680": "bme680",
    "BMP388": "bmp388",
    "BMP390": "bmp388",
}
_IDS_AT_D0 = {0x55: "BMP180", 0x58: "BMP280", 0x60: "BME280", 0x61: "BME680"}
_IDS_AT_00 = {0x50: "BMP388", 0x60: "BMP390"}
_SOFT_RESET = 0xB6
_LOOKS, _LOOK_EVERY_S = 5, 0.010


async def _chip(bus: I2C) -> tuple[str, int]:
    """Its name, or "", and its register D0. That comes first, since a BME680's register 00 can hold anything."""
    (at_d0,) = await bus.read_register(0xD0, 1)
    return _IDS_AT_D0.get(at_d0) or _IDS_AT_00.get((await bus.read_register(0x00, 1))[0], ""), at_d0


async def is_read_by(bus: I2C, driver: str) -> bool:
    chip, _ = await _chip(bus)
    return _DRIVERS.get(chip) == driver


async def expect_chip(bus: I2C, driver: str) -> str:
    """The chip's name. Boards are often sold under another chip's, so the error names the driver that fits."""
    chip, chip_id = await _chip(bus)
    if not chip:
        wanted = " or ".join(name for name, its_driver in _DRIVERS.items() if its_driver == driver)
        raise DeviceError(f"chip id {chip_id:#04x} is not a {wanted}. Check the part's marking")
    if _DRIVERS[chip] != driver:
        raise DeviceError(f'the chip is a {chip}. Set driver = "{_DRIVERS[chip]}"')
    return chip


async def reset(bus: I2C, register: int, wait_s: float) -> None:
    """Another program may have left the chip running, or its filter on."""
    await bus.write(bytes([register, _SOFT_RESET]))
    await bus.sleep(wait_s)


async def wait_until_measured(bus: I2C, takes_s: float, status: int, is_done: Callable[[int], bool]) -> None:
    """`is_done` is given the byte in the register `status`."""
    for look in range(_LOOKS):
        await bus.sleep(_LOOK_EVERY_S if look else takes_s)
        if is_done((await bus.read_register(status, 1))[0]):
            return
    waited_ms = 1000 * (takes_s + (_LOOKS - 1) * _LOOK_EVERY_S)
    raise NoReply(f"the chip is still measuring after {waited_ms:.0f} ms. Check its power")


def refuse_blank(block: bytes, *scales: int) -> None:
    """`scales` are numbers from the block of calibration that no real chip has as 0."""
    if len(set(block)) == 1 or 0 in scales:
        raise BadFrame("the chip's calibration is blank. Check its power and wiring, or replace it")
