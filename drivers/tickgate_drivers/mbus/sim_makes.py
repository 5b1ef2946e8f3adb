"""The records of each simulated make, as its real capture has them."""

from typing import NamedTuple


class Live(NamedTuple):
    header: str
    """DIF, DIFEs, VIF and VIFEs."""
    field: str
    step: float


class _Make(NamedTuple):
    identity: str
    """The maker, the version and the medium."""
    records: tuple[Live | str, ...]
    status: int = 0


_SERIAL = "0c78 78563412"
MAKES = {
    "kamstrup": _Make(
        "2d2c 08 04",
        (
            _SERIAL,
            Live("0406", "energy", 1000),
            Live("0414", "volume", 0.01),
            "0422 d9030000",
            Live("0459", "flow_temperature", 0.01),
            Live("045d", "return_temperature", 0.01),
            Live("0461", "temperature_difference", 0.01),
            Live("042d", "power", 100),
            "142d c0010000",
            Live("043b", "volume_flow", 0.001),
            "143b 74020000  841006 00000000  842006 00000000  844014 00000000  84804014 00000000  84c04006 00000000",
            "046d 1a2f6511  4406 51820000  4414 b2c30000  542d 26020000  543b 03040000  426c 5f1c  0f 00000000e7e4",
        ),
    ),
    "elvaco": _Make(
        "9615 16 00",
        (
            "01fd1b 02",
            Live("02fc0348522574", "humidity", 0.01),
            "22fc0348522574 240d  12fc0348522574 c31c",
            Live("0265", "temperature", 0.01),
            "2265 5c05  1265 a20b  0172 18  4265 2c08  820165 1f08",
            _SERIAL,
            "03fd0f 000004  1f",
        ),
    ),
    "itron": _Make(
        "824d 06 04",
        (
            _SERIAL,
            Live("0c06", "energy", 1000),
            Live("0c14", "volume", 0.01),
            Live("0a3b", "volume_flow", 0.001),
            Live("0b5a", "flow_temperature", 0.1),
            Live("0b5e", "return_temperature", 0.1),
            Live("0b61", "temperature_difference", 0.01),
            "3226 0000  0227 9804  046d 020ecd13  844014 7b000000  84804014 41010000  09fd0e 03  09fd0f 18  0f 0016",
        ),
    ),
    "elster": _Make(
        "9315 2f 04",
        (
            Live("0c06", "energy", 1000),
            "8c1006 00000000  8c2013 00000000",
            Live("0c13", "volume", 0.001),
            "3c2b bdebdddd  3b3b bdebdd",  # Power and flow, as the display shows them during an error.
            Live("0a5a", "flow_temperature", 0.1),
            Live("0a5e", "return_temperature", 0.1),
            Live("0a62", "temperature_difference", 0.1),
            "0a27 3007  046d 090dcd13  4c06 00000000  4c13 00000000  426c bf15",
        ),
        status=0x70,
    ),
    "finder": _Make(
        "2e19 23 02",
        (
            Live("8c1004", "energy_t1", 10),
            "8c1104 68281700",
            Live("02fdc9ff01", "voltage", 1),
            Live("02fddbff01", "current", 0.1),
            Live("02acff01", "power", 10),
            Live("8240acff01", "power_subunit_1", 10),
        ),
    ),
    "water": _Make("e61e 35 07", (_SERIAL, Live("0c16", "volume", 1))),
}
_PLACES = {"_t1": "10", "_t2": "20", "_t3": "30", "_t4": "8010", "_subunit_1": "40", "_subunit_2": "8040"}
_PLACES["_subunit_3"] = "c040"
EXTRAS = [
    Live("06833c", "energy_backward", 1),
    Live("06933c", "volume_backward", 0.001),
    Live("0618", "mass", 0.001),
    Live("0465", "temperature", 0.01),
    Live("02fb1a", "humidity", 0.1),
    Live("0468", "pressure", 100),
    Live("04fd47", "voltage", 0.01),
    Live("04fd59", "current", 0.001),
    Live("046e", "heat_cost_units", 1),
    Live("0420", "on_time", 1),
    Live("0424", "operating_time", 1),
    Live("04fd17", "error_flags", 1),
    *(Live(f"04fdc7ff0{n}", f"voltage_l{n}", 0.01) for n in (1, 2, 3)),
    *(Live(f"04fdd9ff0{n}", f"current_l{n}", 0.001) for n in (1, 2, 3)),
    *(Live(f"04abff0{n}", f"power_l{n}", 1) for n in (1, 2, 3)),
    *(
        Live(f"86{difes}{vif}", name + place, step)
        for name, vif, step in (("energy", "03", 1), ("volume", "13", 0.001), ("power", "2b", 1))
        for place, difes in _PLACES.items()
    ),
]
PAST = "8201 65 d007  c201 65 6c07"  # The telegram that follows a 1F: two stored temperatures.
ODDITIES = "2f2f  027b 3412  04ad6f 1a2f6511  0dfd11 03434241  2f"  # Fillers, an undefined VIF, a date and a text.


def kind_of(record: Live) -> str:
    """The three phases of a quantity come together."""
    return record.field[:-1] if "_l" in record.field else record.field
