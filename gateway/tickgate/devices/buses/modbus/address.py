"""Where a Modbus unit is: on a serial port, or behind a TCP host. And which units can share one of those."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from tickgate.devices.buses.addresses import Address, BusUser, Problems
from tickgate.devices.buses.modbus.tcp_server import ModbusTcpServer
from tickgate.devices.buses.serial.address import RECORDED_PORT, SerialAddress, SerialKeys
from tickgate.devices.buses.usb_identity import UsbIdentity
from tickgate.kit import Duration, ModbusDriver, OptionError, option
from tickgate.kit.drivers import read_mode_of
from tickgate.kit.modbus_frames import RTU_REPLY_OVERHEAD, RTU_REQUEST_BYTES, byte_s, data_bytes, frame_gap_s
from tickgate.kit.quantities import format_duration

MAX_TIMEOUT_S = 60.0
_TURNAROUND_S = 0.01  # Few units answer sooner.


@dataclass(frozen=True)
class ModbusAddress(SerialKeys, Address):
    """A serial line, or with `host` a TCP connection."""

    bus_name = "modbus"

    port: str | None = option(None, help="The device path; or, with `host`, the TCP port, by default 502.")
    host: str | None = option(None, help="The name or IP address of a Modbus TCP device or gateway.")
    framing: Literal["tcp", "rtu"] | None = option(None, help='With `host`: "rtu" for a plain serial converter.')
    pause: Duration = option(0.0, help="The least silence before each request, for units that need it.", min=0, max=10)

    def __post_init__(self) -> None:
        if self.host is None:
            if (self.port is None and self.adapter == UsbIdentity()) or (self.port or "").isdecimal():
                raise ValueError('give `port`, such as "/dev/ttyUSB0", for a serial line, or `host` for Modbus TCP')
            if self.framing == "tcp":
                raise OptionError("framing", 'a serial line has "rtu"; "tcp" needs `host`')
            _ = self.carrier  # It checks its own keys.
            return
        self.check_host()
        for key in self.local_keys():
            raise OptionError(key, "is for a serial port. With `host`, set the line up on the gateway itself")

    @property
    def speaks_rtu(self) -> bool:
        return self.host is None or self.framing == "rtu"

    @property
    def carrier(self) -> SerialAddress:
        keys = {key.name: getattr(self, key.name) for key in fields(SerialKeys)}
        if self.host is not None:
            keys["port"] = self.port or "502"
        return SerialAddress(**keys) if self.speaks_rtu else ModbusTcpServer(**keys)

    @property
    def name(self) -> str:
        return self.carrier.name

    @property
    def key(self) -> object:
        return self.carrier.key

    def for_driver(self, driver: ModbusDriver, given: Collection[str]) -> Self:
        return replace(self, **{key: wait_s for key, wait_s in _waits(driver).items() if key not in given})

    @classmethod
    def for_replay(cls) -> Self:
        return cls(RECORDED_PORT)

    @classmethod
    def defaults_from(cls, driver: ModbusDriver) -> dict[str, Any]:
        return SerialAddress.defaults_from(driver) | _waits(driver)

    @classmethod
    def check_sharing(cls, users: Sequence["ModbusUser"], problems: Problems) -> None:
        lines: dict[object, list[ModbusUser]] = {}
        for user in users:
            line = lines.setdefault(user.address.key, [])
            line.append(user)
            _check_unit(problems, user, line[0])
        for line in lines.values():
            sources = [user for user in line if read_mode_of(type(user.driver)) == "polled"]
            for index, source in enumerate(sources):
                _check_unit_id(problems, source, sources[:index])
            if sources:
                _check_load(problems, sources)


ModbusUser = BusUser[ModbusAddress, ModbusDriver]


def _waits(driver: ModbusDriver) -> dict[str, Any]:
    return {"settle": driver.default_settle_s, "pause": driver.default_pause_s}


def _check_unit(problems: Problems, user: ModbusUser, first: ModbusUser) -> None:
    address, driver, shared, path = user.address, user.driver, first.address, user.path
    if user.timeout_s > MAX_TIMEOUT_S:
        problems.error((*path, "timeout"), f"at most {MAX_TIMEOUT_S:g} s: a silent unit holds the line for this long")
    if driver.unit_id == 0 and address.speaks_rtu:
        problems.error((*path, "unit_id"), "0 is the broadcast address, which no unit answers. Give the unit's own")
    sharing = f"{first.label} shares {address.name}; give both the same"
    if address.speaks_rtu != shared.speaks_rtu:
        problems.error((*path, "framing"), sharing)
    for key in ("pause", "settle") if address.is_on_network else ("pause",):
        if (ours := getattr(address, key)) != (theirs := getattr(shared, key)):
            problems.error((*path, key), f'{sharing}, such as {key} = "{format_duration(max(ours, theirs))}"')


def _check_unit_id(problems: Problems, user: ModbusUser, earlier: list[ModbusUser]) -> None:
    """Two sources may read one unit: other registers, or the same at another rate."""
    address, driver = user.address, user.driver
    for other in earlier:
        theirs = other.driver
        if theirs.unit_id != driver.unit_id:
            continue
        is_copy = vars(theirs) == vars(driver) and other.every_s == user.every_s
        are_two_products = _product(theirs) and _product(driver) and _product(theirs) != _product(driver)
        if is_copy or are_two_products:
            clash = f"unit {driver.unit_id} on {address.name} is also that of {other.label}"
            problems.error((*user.path, "unit_id"), f"{clash}; give each unit its own `unit_id`")
            return


def _product(driver: ModbusDriver) -> str | None:
    """None for a driver that stands for any unit."""
    takes_any_map = any(key.init and key.name == "registers" for key in fields(driver))
    return None if takes_any_map else f"{type(driver).__name__} {type(driver).__doc__}"


def _check_load(problems: Problems, line: list[ModbusUser]) -> None:
    load, busiest = sum(map(_load, line)), max(line, key=_load)
    if load > 1:
        baud = busiest.address.settings(busiest.driver.serial).baud
        need = f"polling {busiest.address.name} needs {load:.0%} of what {baud} baud carries"
        fix = "Raise `baud` here and on the units, lengthen `every`, or read fewer registers"
        problems.warn((*busiest.path, "every"), f"{need}, so polls will be skipped. {fix}")


def _load(user: ModbusUser) -> float:
    """The share of a serial line's time that it needs at the least."""
    address, driver = user.address, user.driver
    if address.host is not None or not user.every_s:
        return 0.0
    line = address.settings(driver.serial)
    each_s = (RTU_REQUEST_BYTES + RTU_REPLY_OVERHEAD) * byte_s(line) + max(frame_gap_s(line), address.pause)
    each_s += max(frame_gap_s(line), _TURNAROUND_S)
    spans = driver._known_requests()
    return sum(each_s + data_bytes(function, count) * byte_s(line) for function, _, count in spans) / user.every_s
