"""The contracts of simulated devices. A model sees and sends only bytes, and refuses what the real device would.

A model is a dataclass. Its fields, after `world`, are the keys of a source's `sim` table. A new one is made each
time that the device is powered up.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from random import Random
from typing import Any, ClassVar, Protocol

from tickgate.readings.fields import Field, Value


class Refused(Exception):
    """The device does not acknowledge (I2C) or stalls the request (USB)."""


class World(Protocol):
    """What surrounds one simulated device. A value that the user scripted for a field replaces the made-up one."""

    random: Random
    """Seeded. The only source of chance that a model may use."""

    options: Mapping[str, Any]
    """The driver's options, with their defaults, such as `address`."""

    fields: Mapping[str, Field]
    """The source's fields, those declared in the graph file too."""

    @property
    def outputs(self) -> Mapping[Hashable, Mapping[str, Any]]:
        """The driver's options of each output of the device, by channel. A reload may add to them."""

    def now(self) -> float:
        """Monotonic seconds."""

    def utc(self) -> datetime: ...

    def level(self, name: str, typical: float, swing: float = 0.0, noise: float = 0.0) -> float:
        """The field's true value now, in its unit: `typical`, a daily `swing` either way, and Gaussian `noise`."""

    def scripted(self, name: str) -> Value | None:
        """The value that the user scripted for the field, if any: for what a model makes up by itself."""

    def drive(self, channel: Hashable, setting: bool | float | None, for_s: float | None = None) -> None:
        """The device sets one of its outputs, which a drill's fault may prevent. `channel` is as its driver has it.

        None lets a pin float. `for_s` starts the device's own timer, which then sets False.
        """

    def driven(self, channel: Hashable) -> bool | float | None:
        """What the output truly is now. None if it floats, or has not been set since the device got power."""


@dataclass
class Model:
    world: World


class I2CModel(Model, ABC):
    """Each call is one message on the bus. Raise Refused for a NACK."""

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def read(self, count: int) -> bytes: ...


class SPIModel(Model, ABC):
    """Nothing acknowledges on SPI. So a chip that is asked in the wrong way gives wrong bytes, and raises nothing."""

    @abstractmethod
    def transfer(self, data: bytes, mode: int, speed_hz: int) -> bytes:
        """All that happens while the chip is selected: it hears `data`, and sends as many bytes meanwhile."""


class TalkingModel(Model):
    period_s: float | None = None
    """How often the device speaks unasked; None for never."""


class SerialModel(TalkingModel):
    def boot(self) -> bytes:
        """What the device prints when its port is opened."""
        return b""

    def speak(self) -> bytes:
        """What it sends unasked, every `period_s`."""
        return b""

    def receive(self, data: bytes) -> bytes:
        """Its answer to bytes from the host, which may arrive in any pieces."""
        return b""


class UsbModel(TalkingModel):
    """A HID device. The interfaces before `interface` exist, and have nothing to say."""

    usb_id: tuple[int, int]
    release: int = 0x0100
    maker: str = ""
    product: str = ""
    interface: ClassVar[int] = 0
    in_endpoint: ClassVar[int] = 0x81
    out_endpoint: int | None = None
    report_bytes: ClassVar[int] = 8
    report_descriptor: bytes = b""

    def speak(self) -> list[bytes]:
        """The reports that it queues unasked, every `period_s`."""
        return []

    def control(self, request_type: int, request: int, value: int, index: int, data: bytes) -> list[bytes]:
        """Takes a host-to-device control transfer, and gives the reports that it queues in answer."""
        raise Refused

    def get_report(self, value: int) -> bytes:
        """Its answer to HID GET_REPORT."""
        raise Refused

    def receive(self, data: bytes) -> list[bytes]:
        """Takes a report on `out_endpoint`, and gives the reports that it queues in answer."""
        raise Refused


class GpioModel(Model, ABC):
    """What is wired to one pin."""

    bounce: float = 0.0
    """For how many seconds its contact chatters at each change."""

    @abstractmethod
    def is_high(self) -> bool:
        """The pin's level, after the changes that it has given."""

    def start(self) -> None:
        """The host has begun to watch the pin."""

    def changes(self) -> tuple[Sequence[float], float]:
        """When the level has flipped since the last call, and the time by which to call again. Both are as `now`."""
        return (), float("inf")

    def drive(self, is_high: bool | None) -> None:
        """The host sets the pin, or with None lets it float."""


class FileModel(Model, ABC):
    """What the kernel shows of a device."""

    @abstractmethod
    def files(self) -> Mapping[str, str]:
        """The text of each file now, by absolute path."""

    def links(self) -> Mapping[str, str]:
        """Where each symbolic link leads. Both are absolute paths."""
        return {}

    def error(self, path: str) -> int | None:
        """The errno with which a read of one of its files fails now."""
        return None

    def disk_space(self) -> tuple[int, int] | None:
        """Free and total bytes, if it stands for a disk too."""
        return None
