"""PI30's queries and replies: text, a CRC and a carriage return."""

import re
from binascii import crc_hqx
from collections.abc import Awaitable, Callable

from tickgate.kit import BadFrame, Field, Framer, NoReply, Values, gauge, state

_MAX_REPLY_BYTES = 256
_AC_VOLTS, _HERTZ, _WATTS, _AMPS = gauge("V", 0, 500), gauge("Hz", 0, 99), gauge("W", 0, 50_000), gauge("A", 0, 999)
_STATUS_AT, _LOAD_ON_AT = 16, 3
_NUMBERS: dict[int, tuple[str, Field]] = {
    0: ("grid_voltage", _AC_VOLTS),
    1: ("grid_frequency", _HERTZ),
    2: ("output_voltage", _AC_VOLTS),
    3: ("output_frequency", _HERTZ),
    4: ("output_apparent_power", gauge("VA", 0, 50_000)),
    5: ("output_power", _WATTS),
    6: ("load", gauge("%", 0, 300)),
    7: ("bus_voltage", gauge("V", 0, 999)),
    8: ("battery_voltage", gauge("V", 0, 99)),
    9: ("battery_charge_current", _AMPS),
    10: ("state_of_charge", gauge("%", 0, 100)),
    11: ("temperature", gauge("°C", -40, 150)),
    12: ("pv_current", _AMPS),
    13: ("pv_voltage", gauge("V", 0, 999)),
    15: ("battery_discharge_current", _AMPS),
    19: ("pv_power", _WATTS),
}
_MODES = {b"P": "starting", b"S": "standby", b"L": "grid", b"B": "battery", b"F": "fault", b"H": "power_saving"}
_MODES |= {b"D": "shut_down"}

FIELDS = dict(_NUMBERS.values()) | {"load_on": state(), "mode": state()}


def _crc(data: bytes, raised: bytes = b"(\r\n") -> bytes:
    """A byte that could be taken for the start or end of a frame is raised by one."""
    return bytes(byte + (byte in raised) for byte in crc_hqx(data, 0).to_bytes(2))


# The only two that are ever sent. A command that does not start with Q changes a setting.
_STATUS_QUERY, _MODE_QUERY = (text + _crc(text) + b"\r" for text in (b"QPIGS", b"QMOD"))


class ReplyFramer(Framer):
    """Gives the text between the bracket and the CRC. A line with no bracket is a query."""

    def feed(self, data: bytes) -> list[bytes | BadFrame]:
        *lines, rest = (self._partial + data).split(b"\r")
        self._partial = rest[-_MAX_REPLY_BYTES:]
        replies = (line[-_MAX_REPLY_BYTES:].rpartition(b"(") for line in lines)
        return [_checked(reply) for _, bracket, reply in replies if bracket]


def _checked(reply: bytes) -> bytes | BadFrame:
    text, crc = reply[:-2], reply[-2:]
    if crc in (_crc(b"(" + text), _crc(b"(" + text, b"(\r\n\0")):  # Some raise a zero too.
        return text
    return BadFrame("wrong CRC. Check the wiring and the baud rate. If it is a UPS, try the driver megatec_ups")


async def read(ask: Callable[[bytes], Awaitable[bytes | None]]) -> Values:
    """`ask` sends a query on either wire, and gives the reply's text, or None for silence."""
    if (text := await ask(_STATUS_QUERY)) is None:
        raise NoReply("the inverter does not answer. Check the cable, and that it is switched on")
    if not is_status(text):
        answer = "refused QPIGS" if text == b"NAK" else "gave no PI30 status"
        raise BadFrame(f"the inverter {answer}. If that persists, it speaks another protocol, such as PI16 or PI18")
    letter = await ask(_MODE_QUERY) or b""
    return {**status(text), **(mode(letter) if is_mode(letter) else {})}


def is_status(text: bytes) -> bool:
    cells = text.split()
    return len(cells) > _STATUS_AT and bool(re.fullmatch(rb"[01]{8}", cells[_STATUS_AT]))


def is_mode(text: bytes) -> bool:
    return len(text) == 1 and text.isupper()


def status(text: bytes) -> Values:
    cells = text.split()
    numbers = {name: _number(cells[at]) for at, (name, _) in _NUMBERS.items() if at < len(cells)}
    return {**numbers, "load_on": cells[_STATUS_AT][_LOAD_ON_AT] == ord("1")}


def mode(text: bytes) -> Values:
    return {"mode": _MODES.get(text, text.decode())}


def _number(cell: bytes) -> float | None:
    return float(cell) if re.fullmatch(rb"[-+]?\d{1,6}(\.\d{1,3})?", cell) else None
