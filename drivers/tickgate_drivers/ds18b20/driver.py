import re
from dataclasses import dataclass

from tickgate.kit import BadFrame, FileDriver, Files, OptionError, Unreachable, Values, gauge, option

_PATH = "/sys/bus/w1/devices/{}/w1_slave"
_READING = re.compile(r"((?:[0-9a-f]{2} ){9}): crc=[0-9a-f]{2} YES\n\1t=(-?[0-9]{1,7})\s*")
_POWER_ON_MILLIDEGREES = 85_000
_COUNT_REMAIN, _AFTER_WHOLE_DEGREE = 6, 0x10  # This byte tells a measured 85 °C from the power-on value.
_WIRING = "Check the wiring and the 4.7 kΩ pull-up"


@dataclass
class Ds18b20(FileDriver):
    """DS18B20 1-Wire thermometers, through the kernel's w1-gpio overlay."""

    id: str | None = option(None, help='the probe, such as "28-0316a2795aff". Unset means the only one')

    fields = {"temperature": gauge("°C", -55, 125)}
    default_timeout_s = 10.0  # Probes on one wire take turns, at 750 ms each.
    simulator = "tickgate_drivers.ds18b20.sim:Ds18b20Model"

    def __post_init__(self) -> None:
        if self.id is not None:
            match = re.fullmatch(r"(?:28[-.]?)?([0-9a-f]{12})", self.id.strip().lower())
            if not match:
                raise OptionError("id", 'not an id such as "28-0316a2795aff". `ls /sys/bus/w1/devices` lists them')
            self.id = f"28-{match[1]}"

    async def read(self, files: Files) -> Values:
        probe = self.id or await _only_probe(files)
        text = await files.read(_PATH.format(probe))
        if text is None:
            found = ", ".join(await _probes(files)) or "none"
            raise Unreachable(f"probe {probe} is not on the wire (found: {found}). {_WIRING}")
        match = _READING.fullmatch(text)
        if not match:
            raise BadFrame(f"probe {probe} gave no reading with a good CRC. {_WIRING}")
        scratchpad, millidegrees = bytes.fromhex(match[1]), int(match[2])
        if not any(scratchpad):  # Its CRC is good too.
            raise BadFrame(f"probe {probe} gave only zeros: the data line is held low. {_WIRING}")
        if millidegrees == _POWER_ON_MILLIDEGREES and scratchpad[_COUNT_REMAIN] != _AFTER_WHOLE_DEGREE:
            raise BadFrame(f"probe {probe} gave its power-on value, 85 °C. Check its supply")
        return {"temperature": millidegrees / 1000}


async def _probes(files: Files) -> list[str]:
    return [path.split("/")[-2] for path in await files.glob(_PATH.format("28-*"))]


async def _only_probe(files: Files) -> str:
    probes = await _probes(files)
    if not probes:
        raise Unreachable(f"no DS18B20 is on the wire. {_WIRING}, and that config.txt has dtoverlay=w1-gpio")
    if len(probes) > 1:
        choices = " or ".join(f'id = "{probe}"' for probe in probes)
        raise Unreachable(f"{len(probes)} probes are on the wire. Pick one with {choices}")
    return probes[0]
