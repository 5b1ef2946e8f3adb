"""The file: JSON Lines, a header and then one event a line. docs/guide/recording.md describes version 1."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from tickgate.devices.buses.addresses import Address
from tickgate.devices.buses.recording import NOTHING, Requests, is_a
from tickgate.kit import BadFrame, DeviceError, Driver, NoReply, SerialSettings, Unreachable
from tickgate.kit.drivers import read_mode_of

VERSION = 1
MAX_LINE_BYTES = 2**20
MAX_FILE_BYTES = 2**30

STEPS = ("open", "poll", "close", "listen")  # What the source had its driver do.
UNASKED = ("rx", "lost")  # What a serial line did by itself.

_MARK = "tickgate_recording"
_MAX_TIME_S = 1e9
_TEXT = re.compile(rb"[ -~\t\r\n]+")
_ERRORS = {"no_reply": NoReply, "unreachable": Unreachable, "bad_frame": BadFrame, "other": DeviceError}
_COMMON_OPS = {**dict.fromkeys((*STEPS, "timeout", "end"), NOTHING), "rx": is_a(bytes), "lost": is_a(str)}
"""Beside these, each bus has its own: the requests that a driver can make of its port."""


class RecordingError(Exception):
    """The file cannot be read, written or played. The message names it, with the line if there is one."""


def traffic_of(driver: Driver, address: Address) -> tuple[str, str]:
    """The bus that its bytes travel on, and whether it is polled or streams."""
    *_, wire = address.layers()
    return wire.bus_name, str(read_mode_of(type(driver)))


@dataclass(frozen=True)
class Header:
    driver: str
    bus: str
    mode: str
    source: str = ""
    started: str = ""
    simulated: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    serial: SerialSettings | None = None
    reply_timeout_s: float | None = None  # These two are Modbus's, whose link keeps its own time.
    pause_s: float | None = None
    tcp: str | None = None  # What a connection in the place of a port carried: "serial" or "modbus".

    def encode(self) -> bytes:
        return _line({_MARK: VERSION, **{key: value for key, value in asdict(self).items() if value is not None}})

    @classmethod
    def decode(cls, entry: Any) -> "Header":
        """Raises ValueError."""
        version = entry.get(_MARK) if isinstance(entry, dict) else None
        if type(version) is not int or version < 1:
            raise ValueError("this is not a recording. `tickgate record` makes one")
        if version > VERSION:
            raise ValueError(f"it is version {version}, and this release reads up to {VERSION}. Upgrade tickgate")
        names = [entry.get(key) for key in ("driver", "bus", "mode")]
        if not all(isinstance(name, str) for name in names) or not isinstance(entry.get("options", {}), dict):
            raise ValueError("its header is damaged: it must give the driver, bus, mode and options")
        for key in ("reply_timeout_s", "pause_s"):
            if not isinstance(seconds := entry.get(key, 0), int | float) or not 0 <= seconds <= _MAX_TIME_S:
                raise ValueError(f"its header is damaged: {key} must be a number of seconds")
        if entry.get("tcp") not in (None, "serial", "modbus"):
            raise ValueError('its header is damaged: tcp must be "serial" or "modbus"')
        known = {key: entry[key] for key in cls.__dataclass_fields__ if key in entry}
        known["serial"] = _serial_settings(entry.get("serial"))
        return cls(**known)


def _serial_settings(given: Any) -> SerialSettings | None:
    if given is None:
        return None
    defaults = asdict(SerialSettings())
    if not isinstance(given, dict) or any(type(given.get(key)) is not type(defaults[key]) for key in defaults):
        raise ValueError("its header is damaged: `serial` must give baud, data_bits, parity and stop_bits")
    if given["baud"] < 1:
        raise ValueError("its header is damaged: baud must be above 0")
    return SerialSettings(**{key: given[key] for key in defaults})


@dataclass(frozen=True)
class Event:
    time_s: float
    op: str
    ask: str = ""
    got: Any = None
    error: Exception | None = None
    line: int = 0

    @property
    def is_request(self) -> bool:
        return self.op not in _COMMON_OPS

    def encode(self) -> bytes:
        entry: dict[str, Any] = {"t": round(self.time_s, 6), "op": self.op}
        if self.ask:
            entry["ask"] = self.ask
        if self.error is not None:
            kind = next((name for name, kind in _ERRORS.items() if isinstance(self.error, kind)), "other")
            entry |= {"error": kind, "message": str(self.error)}
        elif isinstance(self.got, bytes):
            is_text = self.op == "rx" and _TEXT.fullmatch(self.got)
            entry |= {"text": self.got.decode()} if is_text else {"hex": self.got.hex(" ")}
        elif self.got is not None:
            entry["got"] = self.got
        return _line(entry)

    @classmethod
    def decode(cls, entry: Any, line: int, requests: Requests) -> "Event":
        """Raises ValueError."""
        ops = {**requests, **_COMMON_OPS}
        if not isinstance(entry, dict) or not isinstance(op := entry.get("op"), str) or op not in ops:
            raise ValueError(f'"op" must be one of {", ".join(ops)}')
        time_s = entry.get("t")
        if not isinstance(time_s, int | float) or not 0 <= time_s <= _MAX_TIME_S:
            raise ValueError('"t" must be the seconds since the start')
        ask = str(entry.get("ask", ""))
        if "error" in entry:
            if op not in requests or str(entry["error"]) not in _ERRORS:
                raise ValueError(f'only a request has an "error", which is one of {", ".join(_ERRORS)}')
            return cls(time_s, op, ask, None, _ERRORS[entry["error"]](str(entry.get("message", ""))), line)
        if not ops[op](got := _payload(entry)):
            raise ValueError(f'its data is missing, or not what "{op}" has')
        return cls(time_s, op, ask, got, None, line)


def _payload(entry: dict[str, Any]) -> Any:
    try:
        if "hex" in entry:
            return bytes.fromhex(entry["hex"])
        return entry["text"].encode() if "text" in entry else entry.get("got")
    except (ValueError, TypeError, AttributeError):
        raise ValueError('"hex" must be pairs of hexadecimal digits, and "text" must be text') from None


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry, default=str).encode() + b"\n"
