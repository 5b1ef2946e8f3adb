import struct
from dataclasses import dataclass, replace
from typing import Literal

from tickgate.kit import SPI, BadFrame, NoReply, SPIDriver, Values, gauge, option

_CONVERSION_S = 0.105  # It converts only while it is not selected, and starts afresh after each transfer.
_SPARE_TRIES = 2  # A hot kiln's probe shows a short now and then.
_FAULT = 0x0001
_ALWAYS_ZERO = 0x0002_0008
_CAUSES = {
    1: ("the probe is open", "Check that both of its wires are tight."),
    2: ("the probe is shorted to ground", "Use a probe whose tip is insulated from its sheath."),
    4: ("the probe is shorted to the supply", "Check that its wires touch nothing else."),
}


@dataclass
class Max31855(SPIDriver):
    """Maxim MAX31855: a thermocouple's temperature, and the chip's own.

    The chip takes the thermocouple's curve for a straight line. So a type K reads several degrees out when very hot,
    and more when very cold; `points` can correct that. While the probe is open or shorted, `temperature` is left out.
    """

    samples: Literal[1, 3, 5] = option(3, help="Each takes 0.1 s. Their median is used, since one can be far out")

    fields = {
        "temperature": replace(gauge("°C", -270, 1800), advice="Check the probe and its wires."),
        "internal_temperature": gauge("°C", -55, 125),
    }
    checked_against = "real bytes"
    simulator = "tickgate_drivers.max31855.sim:Max31855Model"

    _has_second_word = False

    async def read(self, bus: SPI) -> Values:
        samples: list[tuple[int, int]] = []
        for _ in range(self.samples + _SPARE_TRIES):
            await bus.sleep(_CONVERSION_S)
            samples.append(self._words(await bus.transfer(bytes(4))))
            if len(good := [probe for probe, _ in samples if not probe & _FAULT]) == self.samples:
                break
        for bit, (cause, advice) in _CAUSES.items():
            if any(chip & bit for _, chip in samples):
                self.report_skipped("faulty sample", cause, advice)
        return {
            "temperature": (_median(good) >> 2) / 4 if len(good) == self.samples else None,
            "internal_temperature": (_median([chip for _, chip in samples]) >> 4) / 16,
        }

    def _words(self, data: bytes) -> tuple[int, int]:
        if data in (bytes(4), b"\xff" * 4):
            raise NoReply("no MAX31855 answers. Check its power, its wiring and `chip_select`")
        probe, chip = struct.unpack(">hh", data)
        # A true 0 °C in the chip looks the same, so this counts only until a second word has been seen.
        self._has_second_word |= chip not in (0, -1, probe)
        if not self._has_second_word:
            raise BadFrame("the chip sends 16 bits, as a MAX6675 does. Check its marking")
        if int.from_bytes(data) & _ALWAYS_ZERO or bool(probe & _FAULT) != bool(chip & 7):
            raise BadFrame(f"{data.hex(' ')} is no reading of a MAX31855. Check the wiring, or lower `speed_hz`")
        return probe, chip


def _median(words: list[int]) -> int:
    return sorted(words)[len(words) // 2]
