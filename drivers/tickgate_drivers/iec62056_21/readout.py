"""What the lines of a readout mean."""

import re
from collections.abc import Callable

from tickgate.kit import BadFrame, Value, counter, optional, state
from tickgate_drivers._obis import OPTICAL, quantity, with_net_power
from tickgate_drivers.iec62056_21.framer import ALIGN, NAME, STX

BAUDS = dict(zip(b"0123456", (300, 600, 1200, 2400, 4800, 9600, 19200), strict=True))  # Mode C.
BAUDS |= dict(zip(b"ABCDEF", (600, 1200, 2400, 4800, 9600, 19200), strict=True))  # Mode B.

_HEAT = {"6.8.0": ("energy", counter("Wh")), "6.26.0": ("volume", counter("m³"))}
FIELDS = dict([*OPTICAL.values(), *_HEAT.values()]) | dict.fromkeys(["manufacturer", "baud"], optional(state()))

_WH_OF = {"mwh": 1e6, "gj": 1e9 / 3600, "mj": 1e6 / 3600}
_DATA_SET = re.compile(r"([^()\s]{0,24})\(([^()\r\n]{0,256})\)")
_SOUND_CODE = re.compile(r"(?:(?:\d{1,3}-\d{1,3}:)?[0-9A-Z]{1,3}(?:\.[0-9A-Z]{1,3}){0,3}(?:[*&]\d{1,3})?)?")
_LIVE_CODE = re.compile(r"(?:([16])-[01]:)?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,3}))?(?:[*.]255)?")
_ECHO = re.compile(r"\x06\d{3}|\x7f")
_UNUSED = (0, 81, 82, 96, 97)  # Ids, clocks, phase angles, pulse counts and the meter's own state.


def read_out(frame: bytes, skip: Callable[[str, str, str], None]) -> dict[str, Value | None]:
    """Where there is no check byte, anything odd spoils the whole readout: nothing else shows that it is damaged."""
    name = NAME.match(frame)
    is_checked, text = STX in frame, frame[name.end() if name else 0 : -1].decode("ascii")
    sets = _DATA_SET.findall(text := _ECHO.sub("", text).removeprefix("\x02"))
    if not is_checked and (_DATA_SET.sub("", text).strip() or not all(_SOUND_CODE.fullmatch(code) for code, _ in sets)):
        raise BadFrame(f"a readout has a damaged line. {ALIGN}")
    live = [(found, value) for code, value in sets if (found := _LIVE_CODE.fullmatch(code))]
    # To an electricity meter, 6.8 is a reactive energy.
    is_heat = any(found.group(2, 3) == ("6", "26") for found, _ in live) or any(
        found.group(2, 3) == ("6", "8") and value.lower().endswith(("wh", "j")) for found, value in live
    )
    values: dict[str, Value | None] = {}
    for found, value in live:
        code = f"{int(found[2])}.{int(found[3])}.{int(found[4] or 0) % 255}"
        known = _HEAT.get(code) if is_heat else OPTICAL.get(code) if found[1] != "6" else None
        if known and known[0] not in values:
            values[known[0]] = number = _number(value, known[1].unit)
            if number is None and value.strip() and not is_checked:
                raise BadFrame(f"a readout has a damaged number, or an unknown unit, in {found[0]}. {ALIGN}")
            if number is None and value.strip():
                skip("value", f"{found[0]}({value})", f"It should be a number in {known[1].unit or 'no unit'}.")
        elif not (known or is_heat or int(found[2]) in _UNUSED or not value):
            skip("OBIS code", f"{found[0]}({value})", "The iec62056_21 driver has no field for it.")
    if values and name:
        values["manufacturer"] = name[1].decode()
        values |= {"baud": BAUDS[name[2][0]]} if name[2][0] in BAUDS else {}
    return with_net_power(values)


def _number(text: str, unit: str) -> float | None:
    number, _, written = text.replace(" ", "").lower().partition("*")
    if not written and unit in ("Wh", "varh", "V", "A", "Hz"):  # A bare power might be in W or in kW.
        written = f"k{unit}" if unit.endswith("h") else unit
    if unit == "Wh" and written in _WH_OF and (value := quantity(number, "", "")) is not None:
        return round(value * _WH_OF[written], 3)
    return quantity(number, written, unit)
