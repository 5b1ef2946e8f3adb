"""A simulated TCA9548A I2C switch. It has no registers: a written byte is the mask of its open channels."""

from dataclasses import dataclass

from tickgate.kit.models import I2CModel


@dataclass
class SwitchModel(I2CModel):
    left_open: int = 0  # The mask that an earlier program left. A restart of the host does not reset it.

    def __post_init__(self) -> None:
        self._written = self._in_effect = self.left_open

    @property
    def open_channels(self) -> int:
        return self._in_effect

    def write(self, data: bytes) -> None:
        """Any byte is a mask, a sensor's register number too. Of several, it keeps the last."""
        if data:
            self._written = data[-1]

    def read(self, count: int) -> bytes:
        return bytes([self._written]) * count

    def stop(self) -> None:
        """A repeated start switches nothing."""
        self._in_effect = self._written
