import binascii

import pytest

from support.shared import vectors
from support.world import FakeWorld
from tickgate.kit.models import Refused
from tickgate_drivers.voltronic_pi30.sim import VoltronicPi30Model, VoltronicPi30UsbModel

UNSTATED = {1: "grid_frequency", 4: "output_apparent_power", 7: "bus_voltage", 14: "charger_voltage"}


def like(model, case):
    columns = bytes.fromhex(case["input"]["hex"])[1:-3].decode().split()
    if columns == ["NAK"]:
        return model(FakeWorld())
    script = {name: float(columns[at]) for at, name in UNSTATED.items()} | case["expect"]
    script |= {"status_digits": columns[16], "more_status_digits": columns[20]}
    return model(FakeWorld(script), columns=len(columns), pv_tenths="." in columns[12])


@pytest.mark.parametrize("case", vectors("voltronic_pi30"))
def test_answers_with_a_real_inverters_bytes_on_both_sockets(case):
    request, real = bytes.fromhex(case["input"]["request"]), bytes.fromhex(case["input"]["hex"])
    serial, usb = like(VoltronicPi30Model, case), like(VoltronicPi30UsbModel, case)
    assert b"".join(serial.receive(bytes([byte])) for byte in request) == real
    sent = [request[at : at + 8].ljust(8, b"\0") for at in range(0, len(request), 8)]
    pieces = [piece for each in sent for piece in usb.control(0x21, 9, 0x0200, 0, each)]
    assert b"".join(pieces).startswith(real)
    assert {len(piece) for piece in pieces} == {8}


def test_refuses_a_bad_crc_and_a_short_piece():
    assert VoltronicPi30Model(FakeWorld()).receive(b"QPIGS\r") == b"(NAKss\r"
    with pytest.raises(Refused):
        VoltronicPi30UsbModel(FakeWorld()).control(0x21, 9, 0x0200, 0, b"QPI\xbe\xac\r")


def test_counts_a_setting():
    inverter = VoltronicPi30Model(FakeWorld())
    assert inverter.receive(b"POP00" + binascii.crc_hqx(b"POP00", 0).to_bytes(2) + b"\r") == b"(ACK9 \r"
    assert inverter.writes == 1
