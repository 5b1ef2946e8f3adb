"""In the guest: plugs the project's device models into the kernel's virtual USB host, until the process ends.

Usage: usb_device.py HUB_PORT GRAPH_TEXT. The I2C sources of the graph sit behind an i2c-tiny-usb adapter; or else its
one source is a HID device. The wire format is the kernel's Documentation/usb/usbip_protocol.rst.
"""

import errno
import socket
import struct
import sys
import time
from collections import deque
from pathlib import Path

from tickgate.config.graph import parse_graph
from tickgate.core import Clock
from tickgate.devices.buses.i2c.sim_switch import SwitchModel
from tickgate.kit.models import I2CModel, Refused
from tickgate.sim.hardware.device import Device

SUBMIT, UNLINK, SUBMITTED, UNLINKED = 1, 2, 3, 4
REQUEST = struct.Struct(">7I12x8s")
ANSWER = struct.Struct(">2I12x2i20x")
SETUP = struct.Struct("<BBHHH")
FULL_SPEED = 2
DEVICE, CONFIGURATION, INTERFACE, ENDPOINT, HID, HID_REPORT = 1, 2, 4, 5, 0x21, 0x22
GET_STATUS, GET_DESCRIPTOR, GET_CONFIGURATION = 0, 6, 8


def descriptor(kind, layout, *values):
    body = struct.pack(f"<{layout}", *values)
    return bytes([len(body) + 2, kind]) + body


class Gadget:
    """What every device answers on its control pipe."""

    def __init__(self, usb_id, interfaces):
        self.reports = deque()
        size = 9 + sum(map(len, interfaces))
        self.descriptors = {
            DEVICE: descriptor(DEVICE, "H4B3H4B", 0x0110, 0, 0, 0, 64, *usb_id, 0x0100, 0, 0, 0, 1),
            CONFIGURATION: descriptor(CONFIGURATION, "H5B", size, len(interfaces), 1, 0, 0x80, 50)
            + b"".join(interfaces),
        }

    def control(self, request_type, request, value, index, length, data):
        if request_type & 0x60:
            return self.special(request_type, request, value, index, length, data)
        if request != GET_DESCRIPTOR:
            return {GET_STATUS: b"\0\0", GET_CONFIGURATION: b"\1"}.get(request, b"")
        if value >> 8 not in self.descriptors:
            raise Refused
        return self.descriptors[value >> 8]


class HidDevice(Gadget):
    # One vendor-defined input report and one output report, of eight bytes each.
    REPORT = bytes.fromhex("0600ff 0901 a101 1500 26ff00 7508 9508 0901 8102 0901 9102 c0")
    SET_IDLE = 0x0A

    def __init__(self, model):
        self.model = model
        endpoints = [[0x87]] * model.interface + [[model.in_endpoint, *filter(None, [model.out_endpoint])]]
        super().__init__(model.usb_id, [self.interface(*numbered) for numbered in enumerate(endpoints)])
        self.descriptors[HID_REPORT] = self.REPORT

    def interface(self, number, endpoints):
        head = descriptor(INTERFACE, "7B", number, 0, len(endpoints), 3, 0, 0, 0)
        head += descriptor(HID, "H3BH", 0x0111, 0, 1, HID_REPORT, len(self.REPORT))
        return head + b"".join(descriptor(ENDPOINT, "2BHB", each, 3, self.model.report_bytes, 10) for each in endpoints)

    def special(self, request_type, request, value, index, length, data):
        if request != self.SET_IDLE:
            self.reports += self.model.control(request_type, request, value, index, data)
        return b""


class I2CAdapter(Gadget):
    """The kernel's drivers/i2c/busses/i2c-tiny-usb.c is the other end."""

    GET_FUNCTIONS, GET_RESULT, TRANSFER = 1, 3, 4
    PLAIN_I2C_AND_SMBUS = 0x0EFF0009
    ACKNOWLEDGED, NOT_ACKNOWLEDGED = b"\1", b"\2"

    def __init__(self, chips):
        super().__init__((0x0403, 0xC631), [descriptor(INTERFACE, "7B", 0, 0, 0, 0xFF, 0, 0, 0)])
        self.chips, self.result = chips, self.ACKNOWLEDGED

    def special(self, request_type, request, value, address, length, data):
        if request == self.GET_FUNCTIONS:
            return struct.pack("<I", self.PLAIN_I2C_AND_SMBUS)
        if request == self.GET_RESULT:
            return self.result
        if not request & self.TRANSFER:
            return b""
        try:
            chip, self.result = self.chips[address], self.ACKNOWLEDGED
            return chip.read(length).ljust(length, b"\xff") if request_type & 0x80 else chip.write(data) or b""
        except (KeyError, Refused):
            self.result = self.NOT_ACKNOWLEDGED
            return bytes(length)


class BehindSwitch(dict):
    """The chips by address, as a switch at 0x70 lets them be seen. Each of its writes is taken to end in a STOP."""

    def __init__(self, devices):
        super().__init__({0x70: SwitchModel(None)})
        self.devices = devices

    def __missing__(self, address):
        self[0x70].stop()
        for each in self.devices:
            if (
                each.source.driver.address == address
                and self[0x70].open_channels == 1 << each.source.address.mux.channel
            ):
                return each.model
        raise KeyError(address)


def serve(gadget, kernel):
    def answer(kind, number, status, length=0, data=b""):
        kernel.sendall(ANSWER.pack(kind, number, status, length) + data)

    waiting, requests = deque(), kernel.makefile("rb")
    while header := requests.read(REQUEST.size):
        kind, number, _, is_in, endpoint, target, length, setup = REQUEST.unpack(header)
        if kind == UNLINK:
            answer(UNLINKED, number, -errno.ECONNRESET if target in waiting else 0)
            waiting = deque(each for each in waiting if each != target)
            continue
        sent = b"" if is_in else requests.read(length)
        try:
            if endpoint and is_in:
                waiting.append(number)
            elif endpoint:
                gadget.reports += gadget.model.receive(sent)
                answer(SUBMITTED, number, 0, length)
            else:
                reply = gadget.control(*SETUP.unpack(setup), sent)[:length] if is_in else b""
                if not is_in:
                    gadget.control(*SETUP.unpack(setup), sent)
                answer(SUBMITTED, number, 0, len(reply) if is_in else length, reply)
        except Refused:
            answer(SUBMITTED, number, -errno.EPIPE)
        while waiting and gadget.reports:
            report = gadget.reports.popleft()
            answer(SUBMITTED, waiting.popleft(), 0, len(report), report)


def main(hub_port, graph_text):
    devices = [Device(source, 0, Clock(), time.time_ns) for source in parse_graph(graph_text).sources]
    chips = {each.source.driver.address: each.model for each in devices if isinstance(each.model, I2CModel)}
    if chips and devices[0].source.address.mux:
        chips = BehindSwitch(devices)
    ours, kernels = socket.socketpair()
    with kernels:
        plug = f"{hub_port} {kernels.fileno()} {int(hub_port) + 1} {FULL_SPEED}"
        Path("/sys/devices/platform/vhci_hcd.0/attach").write_text(plug)
    serve(I2CAdapter(chips) if chips else HidDevice(devices[0].model), ours)


main(*sys.argv[1:])
