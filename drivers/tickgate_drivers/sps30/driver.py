from dataclasses import dataclass

from tickgate.kit import (
    WARMING_UP,
    BadFrame,
    DeviceError,
    Duration,
    Framer,
    NoReply,
    Serial,
    SerialDriver,
    SerialSettings,
    Values,
    option,
)
from tickgate_drivers import _sensirion_dust as dust
from tickgate_drivers._sensirion import wait_or_start
from tickgate_drivers.sps30.i2c import Sps30I2C
from tickgate_drivers.sps30.shdlc import ReplyFramer, request

_START, _STOP, _READ_MEASUREMENT, _WAKE, _READ_STATUS = 0x00, 0x01, 0x03, 0x11, 0xD2
_AS_FLOATS, _FLOATS_BYTES, _INTEGERS_BYTES = b"\x01\x03", 40, 20
_KEEP_FLAGS, _CLEAR_FLAGS = b"\x00", b"\x01"
_NOT_IN_THIS_STATE = 0x43
_HAS_FAULT = 0x80  # In any reply's state, from firmware 2.2. Older ones have no status to read.
_ANSWER_S = 2.0


@dataclass
class Sps30(SerialDriver):
    """Sensirion SPS30, on a serial port or I2C: particulates.

    For a serial port, give `port`, `host` or the adapter's `usb_id`, and leave its pin 4 (SEL) unconnected. With none
    of those it is read on I2C at 0x69, and takes `bus` and `mux`: join pin 4 to ground before it gets power, and keep
    the cable under 20 cm. I2C is checked against a document's example alone.

    Each count is of the particles up to that size in µm, whereas a PMS5003 counts those above it. `particle_size` is
    their typical size. The fan runs all the time.
    """

    warm_up: Duration = option(30.0, help=dust.WARM_UP_HELP, min=0, max=3600)

    fields = dust.SPS30_FIELDS
    serial = SerialSettings(baud=115200)
    default_timeout_s = dust.TIMEOUT_S
    checked_against = "real bytes"
    simulator = "tickgate_drivers.sps30.sim:Sps30Model"
    _shows_cold = True
    _decodes_replies = True
    _twin = Sps30I2C

    def __post_init__(self) -> None:
        self.warm_up_s = self.warm_up

    async def read(self, port: Serial) -> Values:
        state, data = 0, b""

        async def is_new() -> bool:
            nonlocal state, data
            state, data = await _ask(port, _READ_MEASUREMENT)
            if len(data) == _INTEGERS_BYTES:  # Another program started it in its coarser format.
                await _ask(port, _STOP)
                return False
            return bool(data)

        was_started = await wait_or_start(is_new, lambda: _start(port), port.sleep, dust.PERIOD_S, dust.PATIENCE_S)
        if state & _HAS_FAULT:
            await _refuse_faults(port)
        values = _values(data)
        return WARMING_UP if was_started and self.warm_up else values or WARMING_UP

    def framer(self) -> Framer:
        return ReplyFramer(request(_READ_MEASUREMENT))

    def decode(self, frame: bytes) -> Values | None:
        if frame[0] & _HAS_FAULT:
            raise DeviceError("the sensor reports a fault. Check its fan, and its power supply")
        return _values(frame[1:]) if frame[1:] else None


def _values(data: bytes) -> Values | None:
    if len(data) != _FLOATS_BYTES:
        raise BadFrame(f"a measurement of {len(data)} bytes is not an SPS30's. Check the sensor's label")
    return dust.sps30_values(data)


async def _ask(port: Serial, command: int, data: bytes = b"") -> tuple[int, bytes]:
    """The reply's state and data."""
    sent = request(command, data)
    try:
        reply = await port.ask(sent, ReplyFramer(sent), _ANSWER_S)
    except NoReply as error:
        await port.write(b"\xff" + request(_WAKE))  # For the next try, in case another program left it asleep.
        raise NoReply(f"{error} Check its 5 V, that TX goes to RX, and that its pin 4 is unconnected.") from None
    if (code := reply[0] & ~_HAS_FAULT) not in (0, _NOT_IN_THIS_STATE):
        raise DeviceError(
            f"the sensor refused command {command:#04x} with error {code:#04x}. Check that it is an SPS30"
        )
    return reply[0], reply[1:]


async def _start(port: Serial) -> bool:
    state, _ = await _ask(port, _START, _AS_FLOATS)
    return state & ~_HAS_FAULT != _NOT_IN_THIS_STATE


async def _refuse_faults(port: Serial) -> None:
    async def read(flags: bytes = _KEEP_FLAGS) -> int:
        _, data = await _ask(port, _READ_STATUS, flags)
        return int.from_bytes(data[:4])

    faults = dust.FAN_FAILED | dust.LASER_FAILED
    dust.refuse_faults(await dust.lasting_status(read, lambda: read(_CLEAR_FLAGS), port.sleep, faults))
