"""Each kind of checksum, as a function that mends it in a damaged frame, so that the damage reaches the decoder."""

import re
from binascii import crc_hqx
from functools import reduce
from operator import xor

from smllib.crc.x25 import get_crc

from tickgate.kit import crc8


def _crc16(data, crc):
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc


def _with_pi30_crc(text):
    return text + bytes(byte + (byte in b"(\r\n") for byte in crc_hqx(text, 0).to_bytes(2)) + b"\r"


def _each(pattern, mend):
    return lambda data: re.sub(pattern, lambda match: mend(match[1]), data, flags=re.DOTALL)


def _shdlc(data):
    body = re.sub(rb"(?s)\x7d(.)", lambda match: bytes([match[1][0] ^ 0x20]), data[1:-1])[:-1]
    body += bytes([~sum(body) & 0xFF])
    return b"~%b~" % re.sub(rb"[\x7e\x7d\x11\x13]", lambda match: bytes([0x7D, match[0][0] ^ 0x20]), body)


SEALS = {
    "shdlc": _shdlc,
    "none": lambda data: data,
    "scrambled": lambda data: data,
    "crc8": lambda data: data[:-1] + bytes([crc8(data[:-1])]) if len(data) > 2 else data,
    "crc8 from 0": lambda data: data[:-1] + bytes([crc8(data[:-1], 0)]) if len(data) > 2 else data,
    "crc8 of each word": _each(rb"(..).", lambda word: word + bytes([crc8(word)])),
    "modbus": lambda data: data[:-2] + _crc16(data[:-2], 0xFFFF).to_bytes(2, "little"),
    "dsmr": _each(rb"(/[^!]*!)[0-9A-F]*", lambda body: b"%b%04X" % (body, _crc16(body, 0))),
    "nmea": _each(rb"(\$[^*$]*)\*..", lambda body: b"%b*%02X" % (body, reduce(xor, body[1:], 0))),
    "vedirect": _each(rb"(\r\n.*?Checksum\t).", lambda body: body + bytes([-sum(body) & 0xFF])),
    "sum8": lambda data: data[:-1] + bytes([sum(data[:-1]) & 0xFF]),
    "sml": _each(rb"(\x1b{4}\x01{4}.*?\x1b{4}\x1a.)..", lambda body: body + get_crc(body).to_bytes(2)),
    "mbus": lambda data: data[:-2] + bytes([sum(data[4:-2]) & 0xFF]) + data[-1:] if len(data) > 6 else data,
    "sum8 of each 13 bytes": _each(rb"(.{12}).", lambda body: body + bytes([sum(body) & 0xFF])),
    "jbd": lambda data: data[:-3] + (-sum(data[2:-3]) & 0xFFFF).to_bytes(2) + data[-1:],
    "pi30": _each(rb"(\([^\r]*)..\r", _with_pi30_crc),
    "davis": _each(rb"(LOO.{94})..", lambda body: body + crc_hqx(body, 0).to_bytes(2)),
    "sum16": lambda data: data[:-2] + (sum(data[:-2]) & 0xFFFF).to_bytes(2),
    "sum8 before a tail": lambda data: data[:-2] + bytes([sum(data[2:-2]) & 0xFF]) + data[-1:],
    "negated sum8": lambda data: data[:-1] + bytes([-sum(data[1:-1]) & 0xFF]),
}
