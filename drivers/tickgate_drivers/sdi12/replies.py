"""What a sensor's lines mean. Each is given without its address."""

import re

from tickgate.kit import BadFrame, crc16

MAX_LINE_BYTES = 128  # The longest page has 79, and an echo may lead it.

_ANNOUNCEMENT = re.compile(rb"(\d{3})(\d{1,2})")
_VALUE = re.compile(rb"[-+](?:\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})")
_IDENTITY_WIDTHS = {"protocol_version": 2, "vendor": 8, "model": 6, "version": 3, "serial": 13}


def text_from(address: bytes, line: bytes) -> bytes | None:
    """None for another's line. The break before a command can be heard as a NUL, and some adapters echo it."""
    text = re.sub(rb"^\0*(?:\w{1,4}!)?\0*", b"", line)
    return text[1:] if text.startswith(address) else None


def announcement(text: bytes) -> tuple[int, int] | None:
    """The seconds to wait, and how many values there will be."""
    match = _ANNOUNCEMENT.fullmatch(text)
    return (int(match[1]), int(match[2])) if match else None


def page(address: bytes, text: bytes, has_crc: bool) -> list[float]:
    if has_crc:
        text, sent = text[:-3], text[-3:]
        crc = crc16(address + text, start=0)
        if sent != bytes(0x40 | crc >> shift & 0x3F for shift in (12, 6, 0)):
            raise BadFrame("wrong CRC. Check the wiring. If the sensor is older than SDI-12 1.3, set crc = false")
    values = _VALUE.findall(text)
    if b"".join(values) != text:
        raise BadFrame(f"the sensor sent {text.decode('latin-1')!r} in the place of numbers. Check the wiring")
    return [float(value) for value in values]


def identity(text: bytes) -> dict[str, str]:
    parts, rest = {}, re.sub(rb"[^ -~]", b"?", text).decode()
    for name, width in _IDENTITY_WIDTHS.items():
        parts[name], rest = rest[:width].strip(), rest[width:]
    return parts
