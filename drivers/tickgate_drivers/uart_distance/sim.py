"""A simulated waterproof ultrasonic sensor, above the water in a tank."""

from dataclasses import dataclass

from tickgate.kit.models import SerialModel
from tickgate.kit.options import Duration, option
from tickgate_drivers._sim_parts import counts


@dataclass
class DistanceModel(SerialModel):
    every: Duration = option(0.1, help="The time between frames, when it streams.", min=0.01)
    blind_zone: float = option(0.03, help="It measures nothing closer than this, in m.", min=0)
    blind_reads: float = option(0.0, help="What a closer target reads as, in m. By default the blind zone.", min=0)
    reach: float = option(7.5, help="From further than this, in m, there is no echo and it sends 0.", min=0)
    stray_echoes: float = option(0.0, help="The share of frames that measure the tank's wall.", min=0, max=1)
    cut_bytes: int = option(0, help="How many bytes of its first frame are missed.", min=0, max=3)

    def __post_init__(self) -> None:
        self._trigger = self.world.options.get("trigger")
        self._steps_a_metre = 100 if self.world.options.get("step") == "cm" else 1000
        self.period_s = self.every if self._trigger is None else None
        self._cut = self.cut_bytes

    def speak(self) -> bytes:
        cut, self._cut = self._cut, 0
        return self._frame()[cut:]

    def receive(self, data: bytes) -> bytes:
        return self._frame() if self._trigger is not None and self._trigger in data else b""

    def _frame(self) -> bytes:
        metres = self.world.level("distance", 1.718, 0.15, 0.003)
        if self.stray_echoes and self.world.random.random() < self.stray_echoes:
            metres *= self.world.random.uniform(0.3, 0.7)
        if metres < self.blind_zone:
            metres = self.blind_reads or self.blind_zone
        elif metres > self.reach:
            metres = 0.0
        body = b"\xff" + counts(metres * self._steps_a_metre, 16).to_bytes(2)
        return body + bytes([sum(body) % 256])
