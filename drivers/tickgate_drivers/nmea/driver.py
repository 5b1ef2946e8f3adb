import re
from dataclasses import dataclass, replace
from datetime import time
from functools import reduce
from operator import xor
from typing import Literal

from pynmeagps import GET, NMEAMessage, NMEATypeError  # type: ignore[import-untyped]

from tickgate.kit import (
    BadFrame,
    Field,
    Framer,
    OptionError,
    SerialStreamDriver,
    Values,
    angle,
    gauge,
    option,
    optional,
    rare,
    state,
)
from tickgate_drivers.nmea import fixes, marine
from tickgate_drivers.nmea.framer import SentenceFramer, split_tags

_SENTENCE = re.compile(rb"[$!]([ -)+-~]+)(?:\*([0-9A-Fa-f]{2}))?")
_FIELDS_NEEDED = {"GGA": 11, "RMC": 9, "GLL": 4, "GNS": 10}
_OF_INSTRUMENTS = {"MWV", "VWR", "MWD", "MDA", "DBT", "DPT", "MTW", "VHW", "HDG", "HDM", "HDT", "XDR"}
# What a receiver says of its satellites and itself, what repeats the sentences above, and other ships' AIS.
_UNUSED = {"GSA", "GSV", "GST", "GBS", "GRS", "DTM", "TXT", "VTG", "ZDA", "VDM", "VDO"}

_NO_FIX = "The receiver has no fix. Give its antenna a clear view of the sky."
_NO_RECEIVER = 'If the line has no receiver, set sentences = "instruments".'
_TO_READ_INSTRUMENTS = "It is an instrument's. To read it, remove the key `sentences`."


def _needs_fix(field: Field, *, required: bool = False) -> Field:
    return replace(field, advice=_NO_FIX, optional=False if required else None)


@dataclass
class Nmea(SerialStreamDriver):
    """NMEA 0183 GPS and other satellite receivers, and a boat's instruments: position, speed, wind, depth, heading.

    The fields from `wind_angle_apparent` on are the instruments', and get no column or entity until they come.
    """

    require_checksum: bool = option(True, help="false for one of the few receivers that send no checksum")
    sentences: Literal["position", "instruments", "all"] | None = option(
        None, help="Which to expect: a satellite receiver's, a boat's instruments', or both. By default, what comes"
    )
    ignore: list[str] = option([], help='Sentences to pass over: a type, such as "DBT", or one talker\'s, as "IIHDG"')

    fields = {
        "fix": state(),
        "time": _needs_fix(state()),
        "latitude": _needs_fix(gauge("°", -90, 90), required=True),
        "longitude": _needs_fix(angle(-180, 180), required=True),
        "altitude_msl": optional(gauge("m", -1000, 100_000)),
        "geoid_separation": optional(gauge("m", -200, 200)),
        "speed": optional(gauge("m/s", 0, 1000)),
        "track": optional(angle()),  # Many leave it empty while still.
        "satellites": optional(gauge("", 0, 200)),
        "hdop": optional(gauge("", 0, 100)),
    }
    checked_against = "real bytes"
    simulator = "tickgate_drivers.nmea.sim:NmeaModel"

    def __post_init__(self) -> None:
        self._fix_time: time | None = None  # Of the last sentence read. One fix is told in several.
        self._fix_mode = ""
        self._ignored = {name.strip().lstrip("$").upper() for name in self.ignore}
        if not all(re.fullmatch(r"(\w\w)?[A-Z]{3}", name) for name in self._ignored):
            raise OptionError("ignore", 'expected types of sentence, such as "DBT", or with a talker, as "IIHDG"')
        self._marine = None
        if self.sentences != "position":
            self._marine = marine.Marine(Nmea.fields | marine.FIELDS, self.report_skipped)
        if self.sentences is None:
            self.fields = Nmea.fields | {name: rare(field) for name, field in marine.FIELDS.items()}
        elif self.sentences != "position":
            advice = f"{_NO_FIX} {_NO_RECEIVER}"
            position = {name: replace(each, advice=each.advice and advice) for name, each in Nmea.fields.items()}
            self.fields = (position if self.sentences == "all" else {}) | marine.FIELDS
            self.open_ended = True  # Transducers name themselves.

    def framer(self) -> Framer:
        return SentenceFramer(keeps_tags=self._marine is not None)

    def decode(self, frame: bytes) -> Values | None:
        if self._marine is None:
            return self._decode(frame)
        tags, sentence = split_tags(frame)
        values = self._decode(sentence)
        if not values or not tags or (self.sentences is None and "fix" in values):
            return values
        return {**values, **self._marine.tags_of(tags)}

    def _decode(self, frame: bytes) -> Values | None:
        address, *cells = self._checked_body(frame).split(",")
        kind = address[2:]
        if kind in _UNUSED or address.startswith("P"):  # A maker's own: Garmin's $PGRMC is no RMC.
            return None
        if kind in self._ignored or address in self._ignored:
            return None
        if kind in _OF_INSTRUMENTS and self._marine:
            return self._marine.values_of(kind, cells) or None
        if kind not in _FIELDS_NEEDED:
            advice = _TO_READ_INSTRUMENTS if kind in _OF_INSTRUMENTS else "The nmea driver does not read this type."
            self.report_skipped("sentence", frame, advice)
            return None
        if self.sentences == "instruments":
            return None
        if len(cells) < _FIELDS_NEEDED[kind]:
            raise BadFrame(f"a {kind} sentence is cut short. Check the wiring")
        try:
            sentence = NMEAMessage("GP", kind, GET, payload=cells)
        except NMEATypeError:
            raise BadFrame(f"a {kind} sentence has text in the place of a number. Check the wiring") from None
        return self._read(kind, sentence, frame)

    def _read(self, kind: str, sentence: NMEAMessage, frame: bytes) -> Values | None:
        fix_time = getattr(sentence, "time", None) or None
        is_same_fix = fix_time is not None and fix_time == self._fix_time
        if kind == "GLL" and is_same_fix:
            return None  # It adds nothing.
        mode = fixes.mode_of(kind, sentence) or (self._fix_mode if is_same_fix else "")
        if kind != "GLL":
            self._fix_time, self._fix_mode = fix_time, mode if mode in fixes.UNMEASURED else ""
        if mode in fixes.UNMEASURED:
            self.report_skipped("position", frame, fixes.UNMEASURED[mode])
        values = fixes.values_of(kind, sentence, mode)
        if "time" in values and fixes.is_unset(sentence.date):
            del values["time"]
            self.report_skipped("date", frame, "The receiver's calendar is not set, so the reading has no `time`.")
        return {name: value for name, value in values.items() if value != ""}  # Any field may be empty.

    def _checked_body(self, frame: bytes) -> str:
        match = _SENTENCE.fullmatch(frame.strip(b" \t\0"))
        if not match:
            raise BadFrame("not an NMEA sentence. Check the baud rate (often 9600 or 4800)")
        body, checksum = match.groups()
        if checksum and int(checksum, 16) != reduce(xor, body):
            raise BadFrame("wrong checksum. Check the wiring, and that no other program is reading the port")
        if not checksum and self.require_checksum:
            raise BadFrame("a sentence has no checksum. If this receiver sends none, set require_checksum = false")
        return body.decode()
