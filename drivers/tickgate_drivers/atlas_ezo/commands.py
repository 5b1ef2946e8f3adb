"""A command and its answer over I2C: text is written, and after a wait a status byte and text are read."""

from tickgate.kit import I2C, BadFrame, DeviceError, NoReply

GOOD, REFUSED, WORKING, NOTHING = STATUSES = 0x01, 0x02, 0xFE, 0xFF
_REPLY_BYTES = 41
_AGAIN_S, _LOOKS = 0.2, 8


async def ask(bus: I2C, command: str, takes_s: float = 0.3) -> list[str]:
    """The cells of the answer, in lower case."""
    await bus.write(command.encode())
    for look in range(_LOOKS):
        await bus.sleep(_AGAIN_S if look else takes_s)
        reply = await bus.read(_REPLY_BYTES)
        if (status := reply[0]) == GOOD:
            text = bytes(byte & 0x7F for byte in reply[1:])  # On a Pi, bit 7 can arrive set.
            return [cell.strip() for cell in text.partition(b"\0")[0].decode().lower().split(",")]
        if status == REFUSED:
            raise DeviceError(f'the circuit refuses "{command}". Check `model`, and the wiring.')
        if status == NOTHING:
            raise NoReply("the circuit has no answer. Check its power, and that no other program is reading it.")
        if status != WORKING:
            raise BadFrame("the answer is not an EZO circuit's. Check the address and the wiring")
    raise NoReply(f'the circuit does not finish "{command}". Cut its power for a moment.')
