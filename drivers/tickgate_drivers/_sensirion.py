"""What Sensirion's sensors share. On I2C: write a command, stop, wait, then read words that each have a CRC."""

import struct
from collections.abc import Awaitable, Callable, Sequence

from tickgate.kit import I2C, NoReply, checked_words, crc8

_DATA_READY = b"\x02\x02"
_LOOK_EVERY_S = 0.25


async def send(bus: I2C, command: bytes, word: int | None = None, wait_s: float = 0.002) -> None:
    argument = b"" if word is None else word.to_bytes(2) + bytes([crc8(word.to_bytes(2))])
    await bus.write(command + argument)
    await bus.sleep(wait_s)


async def ask(bus: I2C, command: bytes, words: int, wait_s: float = 0.002) -> list[int]:
    await send(bus, command, wait_s=wait_s)
    return checked_words(await bus.read(3 * words))


def joined(words: Sequence[int]) -> bytes:
    """For a float, a long number or a text, which runs across words."""
    return struct.pack(f">{len(words)}H", *words)


async def is_ready(bus: I2C, wait_s: float) -> bool:
    """Whether an SCD30, SEN5x or SPS30 has a measurement that has not been read."""
    (word,) = await ask(bus, _DATA_READY, 1, wait_s)
    return word & 0xFF == 1


async def wait_or_start(
    is_new: Callable[[], Awaitable[bool]],
    start: Callable[[], Awaitable[bool]],
    sleep: Callable[[float], Awaitable[None]],
    period_s: float,
    patience_s: float,
) -> bool:
    """Waits for a new measurement, and gives whether the sensor had to be started. One that runs already is left
    alone, so a restart of the gateway or a bad CRC costs no warm-up. `start` gives whether the sensor obeyed."""
    was_started = False
    for look in range(round(patience_s / _LOOK_EVERY_S)):
        if await is_new():
            return was_started
        if look == round(1.5 * period_s / _LOOK_EVERY_S):
            was_started = await start()
        await sleep(_LOOK_EVERY_S)
    raise NoReply(f"no new measurement in {patience_s:g} s. Check the sensor's power supply")
