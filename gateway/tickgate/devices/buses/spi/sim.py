"""Simulated chips under spidev's ioctls. It has its own copy of their layout, so that the link's is checked."""

import ctypes
import errno
import itertools
import os
from dataclasses import dataclass

from tickgate.devices.buses.sim import Device, Simulator
from tickgate.devices.buses.spi.address import SPIUser
from tickgate.devices.buses.spi.link import SPIHardware
from tickgate.devices.machine import Machine

_USUAL_SPEED_HZ = 125_000_000  # What a Pi gives a program that sets none.


class _Transfer(ctypes.Structure):
    _fields_ = (
        ("tx_buf", ctypes.c_uint64),
        ("rx_buf", ctypes.c_uint64),
        ("len", ctypes.c_uint32),
        ("speed_hz", ctypes.c_uint32),
        ("delay_usecs", ctypes.c_uint16),
        ("bits_per_word", ctypes.c_uint8),
        ("others", ctypes.c_uint8 * 5),
    )


def _request(number: int, size: int) -> int:
    return 1 << 30 | size << 16 | ord("k") << 8 | number


@dataclass
class _Select:
    device: Device
    mode: int = 0  # It outlasts the program that set it.


class SimulatedSPI(Simulator, SPIHardware):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._selects: dict[str, _Select] = {}
        self._open: dict[int, _Select] = {}
        self._descriptors = itertools.count()

    def attach(self, device: Device, user: SPIUser) -> None:
        self._selects[user.address.path] = _Select(device)

    def devices(self) -> list[str]:
        return sorted(self._selects)

    def open(self, path: str) -> int:
        if path not in self._selects:
            raise _error(errno.ENOENT)
        self._open[descriptor := next(self._descriptors)] = self._selects[path]
        return descriptor

    def release(self, descriptor: int) -> None:
        del self._open[descriptor]

    def ioctl(self, descriptor: int, request: int, argument: bytes) -> None:
        select = self._open[descriptor]
        if request == _request(1, 1):
            select.mode = argument[0]
        elif request == _request(0, ctypes.sizeof(_Transfer)):
            _exchange(select, _Transfer.from_buffer_copy(argument))
        else:
            raise _error(errno.ENOTTY)


def _exchange(select: _Select, transfer: _Transfer) -> None:
    device, count = select.device, transfer.len
    if transfer.bits_per_word not in (0, 8):
        raise _error(errno.EINVAL)
    if device.block_while_hung():
        raise _error(errno.ETIMEDOUT)
    answer = bytes(count)  # With no chip there is no error, since nothing acknowledges. A Pi pulls the line down.
    if (model := device.model) is not None:
        sent = ctypes.string_at(transfer.tx_buf, count)
        answer = device.through_noise(model.transfer(sent, select.mode, transfer.speed_hz or _USUAL_SPEED_HZ))
    ctypes.memmove(transfer.rx_buf, answer.ljust(count, b"\0"), count)


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))
