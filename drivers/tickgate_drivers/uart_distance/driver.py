from collections import deque
from dataclasses import dataclass, replace
from typing import Literal

from tickgate.kit import Framer, HeaderFramer, SerialStreamDriver, Values, gauge, option

_STEPS_A_METRE = {"mm": 1000, "cm": 100}
_FARTHEST_M = {"mm": 10, "cm": 20}
_NO_ECHO = "It hears no echo. Point it straight at the surface, within its range, and wipe its face."


@dataclass
class UartDistance(SerialStreamDriver):
    """Ultrasonic sensors for a tank's level (A02YYUW, A01NYUB, JSN-SR04T, AJ-SR04M): distance.

    Mount it well above the highest water: 3 cm for an A02YYUW, and 30 cm for the others. Anything closer can read as
    far away, so a full tank would look empty. A JSN-SR04T or AJ-SR04M sends nothing until its mode resistor is fitted.
    """

    trigger: int | None = option(
        None, help="For one that must be asked: 0x55 for a JSN-SR04T, or 0x01 for an AJ-SR04M.", min=0, max=255
    )
    step: Literal["mm", "cm"] = option("mm", help="What it counts in. DFRobot's SEN0627 counts centimetres.")
    median: int = option(1, help="Give the middle one of so many measurements. 9 steadies a tank.", min=1, max=99)

    checked_against = "real bytes"
    simulator = "tickgate_drivers.uart_distance.sim:DistanceModel"
    _has_weak_check = True

    def __post_init__(self) -> None:
        self.fields = {"distance": replace(gauge("m", 0.02, _FARTHEST_M[self.step]), advice=_NO_ECHO)}
        self._request = b"" if self.trigger is None else bytes([self.trigger])
        self._recent: deque[float | None] = deque(maxlen=self.median)

    def framer(self) -> Framer:
        self._recent.clear()
        return HeaderFramer(b"\xff", 4, _is_valid)

    def decode(self, frame: bytes) -> Values:
        metres = int.from_bytes(frame[1:3]) / _STEPS_A_METRE[self.step]
        is_echo = 0 < metres <= _FARTHEST_M[self.step]
        self._recent.append(metres if is_echo else None)  # Silences too, so that they push old echoes out.
        echoes = sorted(filter(None, self._recent))
        return {"distance": echoes[len(echoes) // 2] if is_echo else None}


def _is_valid(frame: bytes) -> bool:
    """A frame that ends in FF can pass the sum when it is read one byte early. It then starts FF FF."""
    return frame[1] != 0xFF and sum(frame[:3]) & 0xFF == frame[3]
