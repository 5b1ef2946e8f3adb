"""A chip's factory calibration, and the datasheet's floating-point formulas that apply it."""

import struct

from tickgate_drivers._bosch import refuse_blank

# The BME680's corrections for some of its gas ranges, in per cent.
_K1 = {5: -1.0, 7: -0.8, 10: -0.2, 11: -0.5, 13: -1.0}
_K2 = {4: 0.1, 5: 0.7, 7: -0.8, 8: -0.1}


class Calibration:
    def __init__(self, from_8a: bytes, from_e1: bytes, from_00: bytes) -> None:
        t2, t3, p1, p2, p3, p4, p5, p7, p6, p8, p9, p10 = struct.unpack("<hbxHhbxhhbb2xhhB", from_8a)
        e1, e2, e3, h3, h4, h5, h6, h7, t1, g2, g1, g3 = struct.unpack("<3B3bBbHhbb", from_e1)
        heater_trim, heater_range, switching_error = struct.unpack("<bxBxb", from_00)
        refuse_blank(from_8a, t2, p1)
        refuse_blank(from_e1, t1)
        self._t = t1, t2, t3
        self._p = p1, p2, p3, p4, p5, p6, p7, p8, p9, p10
        self._h = e3 * 16 + (e2 & 0x0F), e1 * 16 + (e2 >> 4), h3, h4, h5, h6, h7
        self._heater = g1, g2, g3, heater_trim, heater_range >> 4 & 3
        self._switching_error: int = switching_error >> 4

    def celsius(self, raw: int) -> float:
        t1, t2, t3 = self._t
        return float((raw / 16384 - t1 / 1024) * t2 + 16 * t3 * (raw / 131072 - t1 / 8192) ** 2) / 5120

    def pressure_pa(self, raw: int, celsius: float) -> float:
        p1, p2, p3, p4, p5, p6, p7, p8, p9, p10 = self._p
        x = celsius * 2560 - 64000
        offset = (x * x * p6 / 131072 + 2 * x * p5) / 4 + 65536 * p4
        scale = p1 * (1 + (p3 * x * x / 16384 + p2 * x) / 2**34)
        q = 6250 * (1048576 - raw - offset / 4096) / scale
        return float(q + (p9 * q * q / 2**31 + p8 * q / 32768 + p10 * q**3 / 2**41 + 128 * p7) / 16)

    def humidity_percent(self, raw: int, celsius: float) -> float:
        h1, h2, h3, h4, h5, h6, h7 = self._h
        y = (raw - 16 * h1 - h3 * celsius / 2) * h2 / 2**18 * (1 + h4 * celsius / 2**14 + h5 * celsius**2 / 2**20)
        return min(max(float(y + (h6 / 2**14 + h7 * celsius / 2**21) * y * y), 0.0), 100.0)

    def heater_code(self, target_c: float, ambient_c: float) -> int:
        g1, g2, g3, trim, heater_range = self._heater
        ohms = (g1 / 16 + 49) * (1 + target_c * (g2 / 65_536_000 + 0.00235)) + g3 * ambient_c / 1024
        return min(max(int(3.4 * (ohms * 4 / (4 + heater_range) / (1 + 0.002 * trim) - 25)), 0), 255)

    def bme680_ohms(self, count: int, gas_range: int) -> float:
        span = (1340 + 5 * self._switching_error) * (1 + _K1.get(gas_range, 0) / 100)
        return 8e6 / ((1 + _K2.get(gas_range, 0) / 100) * (1 << gas_range) * (1 + (count - 512) / span))


def bme688_ohms(count: int, gas_range: int) -> float:
    return 1e6 * (262144 >> gas_range) / (4096 + 3 * (count - 512))
