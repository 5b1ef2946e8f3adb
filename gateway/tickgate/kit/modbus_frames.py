"""Modbus on the wire, for the four functions that read. A PDU is a function and its data, without the envelope."""

import struct

from tickgate.kit.checksums import crc16
from tickgate.kit.drivers import SerialSettings
from tickgate.kit.modbus import BIT_FUNCTIONS

EXCEPTION = 0x80  # Added to the function in a refusal.
READ = struct.Struct(">BHH")  # Function, address, count.
TCP_HEADER = struct.Struct(">HHHB")  # Transaction, protocol, length of what follows it, unit.
RTU_REQUEST_BYTES = 8
RTU_REPLY_OVERHEAD = 5


def data_bytes(function: int, count: int) -> int:
    return (count + 7) // 8 if function in BIT_FUNCTIONS else 2 * count


def byte_s(line: SerialSettings) -> float:
    return (1 + line.data_bits + (line.parity != "none") + line.stop_bits) / line.baud


def frame_gap_s(line: SerialSettings) -> float:
    """The silence that ends an RTU frame: 3.5 characters, and a fixed time above 19200 baud."""
    return max(3.5 * byte_s(line), 0.00175)


def rtu_frame(unit_id: int, pdu: bytes) -> bytes:
    body = bytes([unit_id]) + pdu
    return body + crc16(body).to_bytes(2, "little")


def tcp_frame(transaction: int, unit_id: int, pdu: bytes) -> bytes:
    return TCP_HEADER.pack(transaction, 0, len(pdu) + 1, unit_id) + pdu
