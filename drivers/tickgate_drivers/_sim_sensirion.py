"""What the simulated Sensirion modules share."""

import struct
from abc import abstractmethod

from tickgate.kit.models import I2CModel, Refused, World
from tickgate_drivers._sim_parts import checked_words, reached


def checked_bytes(data: bytes) -> bytes:
    return checked_words(*struct.unpack(f">{len(data) // 2}H", data))


def particle_masses(world: World) -> list[float]:
    """PM1, PM2.5, PM4 and PM10, in µg/m³."""
    typical = {"pm1": 6.0, "pm2_5": 8.0, "pm4": 9.0, "pm10": 10.0}
    return [max(world.level(name, mass, mass / 3, 0.05), 0.0) for name, mass in typical.items()]


class CommandChip(I2CModel):
    """Takes 16-bit commands, some with words and their CRCs, and needs time for each."""

    _reply = b""
    _free_at_s = float("-inf")

    def write(self, data: bytes) -> None:
        self._check_free()
        self._reply = b""
        if len(data) < 2:  # Half a command is acknowledged, and never run.
            return
        words = [int.from_bytes(data[at : at + 2], "big") for at in range(2, len(data), 3)]
        if data[2:] != checked_words(*words):
            raise Refused("each word needs its CRC")
        reply, takes_s = self._run(int.from_bytes(data[:2], "big"), words)
        self._reply, self._free_at_s = checked_bytes(reply), self.world.now() + takes_s

    def read(self, count: int) -> bytes:
        self._check_free()
        if not self._reply:
            raise Refused("nothing to read")
        reply, self._reply = self._reply, b""
        return reply[:count].ljust(count, b"\xff")

    def _check_free(self) -> None:
        if not reached(self.world, self._free_at_s):
            raise Refused("busy with the last command")

    @abstractmethod
    def _run(self, command: int, words: list[int]) -> tuple[bytes, float]:
        """The reply, without its CRCs, and the seconds that the command takes."""
