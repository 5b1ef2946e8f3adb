"""An EPEver Tracer, register by register, written without its profile."""

from dataclasses import dataclass

from tickgate.kit.modbus_model import ModbusModel
from tickgate_drivers._sim_house import SOLAR

_NO_ADDRESS = 2
_SHARE = 0.08  # Of the sunshine on a house's roof: a panel of about 250 W.
_HOLES = (*range(0x3108, 0x310C), *range(0x3113, 0x311A), *range(0x3314, 0x331A))


@dataclass
class EpeverModel(ModbusModel):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.writes = 0  # Its coils, and its registers from 9000, change the charging and the load.

    def _take(self, pdu: bytes) -> bytes | None:
        self.writes += pdu[0] in (5, 6, 15, 16)
        return None

    def _answer(self, function: int, address: int, count: int) -> bytes:
        words = self._words() | ({} if self.refuse_gaps else dict.fromkeys(_HOLES, 0))
        wanted = range(address, address + count)
        if function != 4 or not wanted or not all(at in words for at in wanted):
            return bytes([function | 0x80, _NO_ADDRESS])
        return bytes([function, 2 * count]) + b"".join(words[at].to_bytes(2) for at in wanted)

    def _words(self) -> dict[int, int]:
        level, utc = self.world.level, self.world.utc()
        midnight = utc.replace(hour=0, minute=0, second=0, microsecond=0)
        power, volts = level("pv_power", SOLAR.rate(utc) * _SHARE), level("battery_voltage", 13.0, 0.5)
        panel_volts, load_amps = level("pv_voltage", 36.0 if power else 1.0), level("load_current", 1.5)
        charge_amps = level("charging_current", power * 0.97 / (volts or 1))
        made = SOLAR.total(utc) * _SHARE
        hundredths = {
            0x3100: panel_volts,
            0x3101: level("pv_current", power / (panel_volts or 1)),
            0x3104: volts,
            0x3105: charge_amps,
            0x310C: level("load_voltage", volts),
            0x310D: load_amps,
            0x3110: level("battery_temperature", 18.0, 3.0),
            0x3111: level("controller_temperature", 24.0, 5.0),
            0x331A: volts,
        }
        long_hundredths = {
            0x3102: power,
            0x3106: level("charging_power", charge_amps * volts),
            0x310E: level("load_power", load_amps * volts),
            0x3304: level("energy_consumed_today", 20 * (utc - midnight).seconds / 3600) / 1000,
            0x330A: level("energy_consumed", made * 0.3) / 1000,
            0x330C: level("energy_generated_today", made - SOLAR.total(midnight) * _SHARE) / 1000,
            0x3312: level("energy_generated", made) / 1000,
            0x331B: level("battery_current", charge_amps - load_amps),
        }
        words = dict.fromkeys([0x3112, 0x3200, *range(0x3300, 0x3314)], 0)
        words |= {0x311A: round(level("state_of_charge", 70, 15)), 0x3201: 1 | (2 if power else 0) << 2}
        words |= {at: round(value * 100) for at, value in hundredths.items()}
        for at, value in long_hundredths.items():
            words[at + 1], words[at] = divmod(round(value * 100), 0x10000)  # The low word comes first.
        return {at: word & 0xFFFF for at, word in words.items()}
