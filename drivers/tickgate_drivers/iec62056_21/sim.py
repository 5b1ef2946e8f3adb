"""A simulated meter behind an optical head, which signs on and reads out as IEC 62056-21 says."""

import math
import re
from dataclasses import dataclass
from functools import reduce
from operator import xor
from typing import Literal

from tickgate.kit.models import SerialModel
from tickgate.kit.options import option
from tickgate_drivers._obis import OPTICAL
from tickgate_drivers._sim_house import HEAT, WATER_M3_PER_WH, electricity
from tickgate_drivers._sim_parts import reached

_SIGN_ON = re.compile(rb"(\0*)/\?([0-9A-Za-z ]{0,32})!\r\n\Z")
_ACKNOWLEDGEMENT = re.compile(rb"\x06(\d)(\d)(\d)\r\n\Z")
_MAX_HEARD_BYTES, _WAKING_NULS, _PATIENCE_S = 256, 40, 1.5
_NAMES = {
    "mt174": "/ISk5MT174-0001",
    "e350": "/LGZ4ZMF100AC.M27",
    "q3d": "/ESY5Q3DB1024 V3.04",
    "ehz": "/EMH5----eHZ-E0018E",
    "uh50": "/LUGCUH50",
}
_CODES = {  # OBIS C.D.E, and the unit.
    **{
        f"energy_{way}{suffix}": (f"{c}.8.{e}", "kWh")
        for c, way in ((1, "import"), (2, "export"))
        for e, suffix in enumerate(("", "_t1", "_t2"))
    },
    "maximum_demand": ("1.6.0", "kW"),
    "power_import": ("1.7.0", "kW"),
    "power_export": ("2.7.0", "kW"),
    "power": ("16.7.0", "kW"),
    **{f"power_l{n}": (f"{16 + 20 * n}.7.0", "kW") for n in (1, 2, 3)},
    **{f"voltage_l{n}": (f"{12 + 20 * n}.7.0", "V") for n in (1, 2, 3)},
    **{f"current_l{n}": (f"{11 + 20 * n}.7.0", "A") for n in (1, 2, 3)},
    "frequency": ("14.7.0", "Hz"),
}
_ENERGIES = [name for name in _CODES if name.startswith("energy")]
_CODES |= {name: (code, field.unit) for code, (name, field) in OPTICAL.items() if name not in _CODES}
_MT174 = {**dict.fromkeys(_ENERGIES, "011.3f"), "maximum_demand": "06.3f", "power_import": ".3f", "power_export": ".3f"}
_E350 = {
    **dict.fromkeys(_ENERGIES, "010.3f"),
    **{f"voltage_l{n}": "03.0f" for n in (1, 2, 3)},
    **{f"current_l{n}": "06.2f" for n in (1, 2, 3)},
    "power": "06.2f",
}


def data_block(lines: list[str]) -> bytes:
    checked = "".join(f"{line}\r\n" for line in [*lines, "!"]).encode("ascii") + b"\x03"
    return b"\x02" + checked + bytes([reduce(xor, checked)])


@dataclass
class Iec62056Model(SerialModel):
    make: Literal["mt174", "e350", "q3d", "ehz", "uh50"] | None = option(
        None,
        help="By default one that suits the source. `q3d` and `ehz` send unasked; `uh50` is a sleeping heat meter.",
    )
    echo: bool = option(False, help="The head hears its own output.")
    lead_in: bool = option(False, help="Bytes of 7F come before the meter's name, and the name holds `\\2`.")
    months: int = option(2, help="How many past billing periods an `mt174` sends.", min=0, max=99)

    def __post_init__(self) -> None:
        options = self.world.options
        self.make = self.make or (
            "q3d" if options.get("mode") == "D" else "uh50" if options.get("wake_up") else "mt174"
        )
        self._address = str(options.get("address") or "12345678").encode()
        self.period_s = 2.0 if self.make in ("q3d", "ehz") else None
        self.readouts = 0
        self.programming_requests = 0
        self.baud = 300
        """The speed of its last data block."""
        self._name = _NAMES[self.make]
        self._heard = b""
        self._named_at_s = -math.inf

    def speak(self) -> bytes:
        values = electricity(self.world)
        if self.make == "ehz":
            lines = ["1-0:0.0.0*255(000000-0000000)", f"1-0:1.8.1*255({values['energy_import_t1'] / 1000:011.4f})"]
            lines += ["1-0:96.5.5*255(80)", "0-0:96.1.255*255(0000000000)"]
            return "\r\n".join([self._name, "", *lines, "!", ""]).encode("ascii")
        lines = ["1-0:0.0.0*255(0000000000000)"]
        for c, name in ((1, "energy_import"), (2, "energy_export")):
            lines.append(f"1-0:{c}.8.0*255({values[name] / 1000:016.7f}*kWh)")
        for c, name in ((21, "power_l1"), (41, "power_l2"), (61, "power_l3"), (1, "power")):
            lines.append(f"1-0:{c}.7.0*255({values[name]:09.2f}*W)")
        lines += ["1-0:96.5.5*255(80)", "0-0:96.1.255*255(1ESY0000000000)"]
        stray = b"  25803103\r\n" + b"\xff" * 33 + b"\r\n"
        return "\r\n".join([self._name, "", *lines, "!", ""]).encode("ascii") + stray

    def receive(self, data: bytes) -> bytes:
        answer = b""
        for piece in re.findall(rb"[^\n]*\n|[^\n]+", data):
            self._heard = (self._heard + piece)[-_MAX_HEARD_BYTES:]
            answer += piece * self.echo
            if piece.endswith(b"\n"):
                line, self._heard = self._heard, b""
                answer += b"" if self.period_s else self._obey(line)
        return answer

    def _obey(self, line: bytes) -> bytes:
        named_at_s, self._named_at_s = self._named_at_s, -math.inf
        if sign_on := _SIGN_ON.search(line):
            return self._sign_on(len(sign_on[1]), sign_on[2])
        if not (acknowledgement := _ACKNOWLEDGEMENT.search(line)):
            return b""
        protocol, speed, mode = (int(digit) for digit in acknowledgement.groups())
        self.programming_requests += mode == 1
        reaction_s = 0.02 if self._name[3].islower() else 0.2
        is_in_time = reached(self.world, named_at_s + reaction_s) and self.world.now() <= named_at_s + _PATIENCE_S
        if protocol or mode or not is_in_time:
            return b""
        self.baud = 300 << speed if str(speed) == self._name[4] else 300  # It knows only its own speed and 300.
        return self._readout()

    def _sign_on(self, nuls: int, address: bytes) -> bytes:
        if (address and address.lstrip(b"0") != self._address.lstrip(b"0")) or (
            self.make == "uh50" and nuls < _WAKING_NULS
        ):
            return b""
        name = f"\x7f\x7f\x7f{self._name[:5]}\\2{self._name[5:]}" if self.lead_in else self._name
        if self.make == "uh50":  # Mode B: it changes speed and goes on, with no acknowledgement.
            self.baud = 2400
            return f"{name}\r\n".encode("ascii") + self._readout()
        self._named_at_s = self.world.now()
        return f"{name}\r\n".encode("ascii")

    def _readout(self) -> bytes:
        self.readouts += 1
        return data_block({"mt174": self._mt174, "e350": self._e350, "uh50": self._uh50}[str(self.make)]())

    def _numbers(self, formats: dict[str, str]) -> dict[str, str]:
        """By code. A scripted field that this make lacks is sent too, as another model's would be."""
        values, numbers = electricity(self.world), {}
        for name, (code, unit) in _CODES.items():
            if name in formats or self.world.scripted(name) is not None:
                value = self.world.level(name, values.get(name, 0.0)) / (1000 if unit.startswith("k") else 1)
                numbers[code] = f"({value:{formats.get(name, '.5f')}}{'*' * bool(unit)}{unit})"
        return numbers

    def _mt174(self) -> list[str]:
        utc, numbers = self.world.utc(), self._numbers(_MT174)
        numbers["1.6.0"] += f"({utc:%y%m}010930)"
        lines = [f"1-0:0.9.1*255({utc:%H%M%S})", f"1-0:0.9.2*255(0{utc:%y%m%d})", "1-0:0.0.0*255(12345678)"]
        lines += ["0-0:C.1.0*255(12345678)", "0-0:C.1.6*255(FDF5)"]
        lines += [*(f"1-0:{code}*255{number}" for code, number in numbers.items()), "0-0:F.F.0*255(0000000)"]
        for month in range(1, self.months + 1):
            past = f"({7904.135 / month:011.3f}*kWh)"
            lines += [f"1-0:1.6.0*{month:02}(03.258*kW)(1702102000)", f"1-0:1.6.2*{month:02}()"]
            lines += [f"1-0:{code}*{month:02}{past}" for code in numbers if ".8." in code]
        return lines

    def _e350(self) -> list[str]:
        lines = ["F.F(00)", "0.0(        12345678)", "C.1.0(12345678)", "C.1.1(        )"]
        lines += [code.replace(".7.0", ".7") + number for code, number in self._numbers(_E350).items()]
        return [*lines, "C.7.0(0004)", "82.8.1(0000)", "0.2.0(M27)", "C.5.0(1420)"]

    def _uh50(self) -> list[str]:
        gigajoules = self.world.level("energy", heat := HEAT.total(self.world.utc())) * 3.6e-6
        volume = self.world.level("volume", heat * WATER_M3_PER_WH)
        return [
            f"6.8({gigajoules:08.3f}*GJ)6.26({volume:08.2f}*m3)9.21(12345678)",
            "6.26*01(00100.00*m3)6.8*01(0010.000*GJ)",
            "F(0)9.20(12345678)6.35(60*m)",
        ]
