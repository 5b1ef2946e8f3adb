"""A chip's factory calibration, and the datasheet's floating-point formulas that apply it."""

import struct

from tickgate_drivers._bosch import refuse_blank


class Calibration:
    def __init__(self, from_88: bytes, from_e1: bytes | None) -> None:
        """`from_e1` is None for a BMP280."""
        self._t = struct.unpack_from("<Hhh", from_88)
        self._p = struct.unpack_from("<H8h", from_88, 6)
        refuse_blank(from_88[:24], self._t[0], self._p[0])
        self.has_humidity = from_e1 is not None
        if from_e1 is not None:
            h2, h3, e4, e5, e6, h6 = struct.unpack("<hBbBbb", from_e1)
            refuse_blank(from_e1, h2)
            self._h: tuple[int, ...] = (from_88[25], h2, h3, e4 * 16 + (e5 & 0x0F), e6 * 16 + (e5 >> 4), h6)

    def fine_temperature(self, raw: int) -> float:
        """In 1/5120 °C. The other two formulas need it."""
        t1, t2, t3 = self._t
        return float((raw / 16384 - t1 / 1024) * t2 + (raw / 131072 - t1 / 8192) ** 2 * t3)

    def pressure_pa(self, raw: int, fine: float) -> float:
        p1, p2, p3, p4, p5, p6, p7, p8, p9 = self._p
        x = fine / 2 - 64000
        offset = (x * x * p6 / 32768 + 2 * x * p5) / 4 + 65536 * p4
        scale = p1 * (1 + (p3 * x * x / 524288 + p2 * x) / 524288 / 32768)
        q = 6250 * (1048576 - raw - offset / 4096) / scale
        return float(q + (p9 * q * q / 2**31 + p8 * q / 32768 + p7) / 16)

    def humidity_percent(self, raw: int, fine: float) -> float:
        h1, h2, h3, h4, h5, h6 = self._h
        y = fine - 76800
        k = 1 + h3 * y / 2**26
        r = (raw - 64 * h4 - h5 * y / 16384) * (h2 / 65536) * (1 + h6 * y * k / 2**26)
        return min(max(r * (1 - h1 * r / 524288), 0.0), 100.0)
