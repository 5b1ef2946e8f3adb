"""The newest value of each name that some expressions read, with its age. It is no node, so any part can have one."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tickgate.core import Clock
from tickgate.nodes._inputs import DEFAULT_MAX_AGE_S, Input, Names
from tickgate.nodes._reporting import Sources
from tickgate.nodes._series import LATE, Moment, SeriesTable
from tickgate.readings import Record, Value
from tickgate.readings.expressions import Hours
from tickgate.readings.local_time import LocalTime
from tickgate.readings.record import TIE_NS, placed_at

_FINAL = "\0final"  # Ends the key of a total's final values, which the next period's follow at once.
_AHEAD_NS = 10**9
_FORGOTTEN_S = 86400.0  # A gateway behind a hub may have left for good.


class Lack(NamedTuple):
    name: str
    gateway: str
    text: str
    since: float  # Monotonic.
    silent: str = ""  # The source that has gone silent, if that is the cause.


class _Part(NamedTuple):
    """Of a total's period."""

    end_ns: int
    is_final: bool


class _Held(NamedTuple):
    value: Value
    read_at: Moment
    came_at: float  # Monotonic.
    stream: str | None
    part: _Part | None


class _Misses(NamedTuple):
    gateway: str
    first_at: float
    last_at: float


class Newest:
    """`take` each record, then `read` as of that record, or of an empty one of the present time.

    Age is the distance between two readings, so a backlog meets only values of its own time. Nothing is saved.
    """

    def __init__(self, names: Names, gateway: str, timezone: str) -> None:
        self.sources: Sources | None = None
        self._inputs, self._hours, self._gateway = names.inputs, names.hours, gateway
        self._local = LocalTime(timezone)
        self._held: SeriesTable[_Held] = SeriesTable()
        self._misses: SeriesTable[_Misses] = SeriesTable()
        self._gateways: SeriesTable[float] = SeriesTable()  # When each first sent an input.
        self._started_at: float | None = None
        self._has_totals = len({(each.source, each.stream) for each in self._inputs.values() if each.reset}) > 1

    def start(self, now: float) -> None:
        self._started_at = now

    def take(self, record: Record, clock: Clock) -> set[str]:
        """Gives the names that it has a value for."""
        taken, read_at, now = set(), Moment.of(record, clock), clock.monotonic()
        for name, each in self._inputs.items():
            if (value := each.value_in(record)) is None:
                continue
            key = _key(each, record)
            held = self._held.get((key, name))
            if held and record.stream not in (None, held.stream) and now - held.came_at <= each.max_age_s:
                continue  # A gateway sends this field in several streams, and they must not take turns.
            part = self._part(each, record)
            is_late = held and (read_at.is_before(held.read_at) or _is_from_before_a_sync(record, clock))
            lane = _FINAL if part and part.is_final else LATE if is_late else ""
            self._held.keep((key + lane, name), _Held(value, read_at, now, record.stream, part))
            taken.add(name)
        if taken:
            self._gateways.keep((record.gateway, ""), self._gateways.get((record.gateway, ""), now))
        return taken

    def read(self, names: Collection[str], record: Record, clock: Clock) -> dict[str, Value]:
        """Those of the names that have a value which is not stale."""
        values: dict[str, Value] = {}
        read_at, now = Moment.of(record, clock), clock.monotonic()
        for name in names:
            if name in self._hours:
                key, value = record.gateway, self._is_between(self._hours[name], record)
            elif lanes := self._of_its_period(key := _key(self._inputs[name], record), name, record):
                value = self._nearest(self._inputs[name], lanes, record, read_at)
            else:
                continue
            if value is None:
                misses = self._misses.get((key, name))
                self._misses.keep((key, name), _Misses(record.gateway, misses.first_at if misses else now, now))
            else:
                self._misses.pop((key, name), None)
                values[name] = value
        return values

    def fresh_until(self, name: str, record: Record) -> float | None:
        """The monotonic time at which the name goes stale, or None if it has never come."""
        each = self._inputs[name]
        times = [held.read_at.monotonic_s or 0.0 for held in self._lanes(_key(each, record), name)]
        return max(times) + each.max_age_s if times else None

    def awaits(self, names: Collection[str], taken: Collection[str], record: Record) -> bool:
        """Whether the record is a window's, and another of the names has yet to get the same window."""
        windows = {self._inputs[name].window for name in names if name in taken} - {None}
        for name in names if windows else ():
            if (each := self._inputs.get(name)) and each.window in windows:
                times = [held.read_at.time_ns for held in self._lanes(_key(each, record), name)]
                if not any(abs(time_ns - record.time_ns) <= TIE_NS for time_ns in times):
                    return True
        return False

    def lacks(self, now: float) -> Iterator[Lack]:
        """The inputs that are stale or have never come, and a clock that cannot tell the time of day."""
        told = set()
        for lack in self._silences(now):
            told.add((lack.gateway, lack.name))
            yield lack
        for (key, name), (gateway, first_at, last_at) in self._misses.items():
            limit_s = self._inputs[name].max_age_s if name in self._inputs else DEFAULT_MAX_AGE_S
            if last_at >= first_at + limit_s and now < last_at + _FORGOTTEN_S and (gateway, name) not in told:
                yield Lack(name, gateway, self._describe_misses(name, key, gateway), first_at + limit_s)

    def label(self, lack: Lack, source: str) -> str:
        """As the status names a source of the gateway that has the lack."""
        return source if lack.gateway == self._gateway else f"{lack.gateway}/{source}"

    def _silences(self, now: float) -> Iterator[Lack]:
        """A plain name is left out: it is of the source at hand, whose silence is that source's own problem."""
        gateways = {gateway: at for (gateway, _), at in self._gateways.items()}
        if self._started_at is not None and (not gateways or self._gateway in gateways):
            gateways[self._gateway] = self._started_at
        named = {name: each for name, each in self._inputs.items() if each.source is not None}
        for gateway, first_at in gateways.items():
            came = {name: [held.came_at for held in self._lanes(gateway, name)] for name in named}
            last_at = max((at for times in came.values() for at in times), default=first_at)
            for name, each in named.items() if gateway == self._gateway or now < last_at + _FORGOTTEN_S else ():
                since = max(came[name], default=first_at) + each.max_age_s
                if came[name] and self._has_died(each, gateway, now - max(came[name])):
                    since, state = max(came[name]) + DEFAULT_MAX_AGE_S, "is stale at its source"
                else:
                    state = f"is older than {each.max_age_s:g} s" if came[name] else "has not come"
                if now > since:
                    text = f"its input {self._spell(name, gateway)} {state}, so there is no result"
                    silent = each.declarer or "" if gateway == self._gateway else ""
                    yield Lack(name, gateway, f'{text}. Check "{each.source}", or raise `max_age`', since, silent)

    def _describe_misses(self, name: str, key: str, gateway: str) -> str:
        if name in self._hours:
            fix = "Let it sync, or set `trust_clock` if it is right without a time service"
            return f"{self._spell(name, gateway)} has no result, because the clock may be wrong. {fix}"
        source = self._inputs[name].source or key.rsplit("/", 2)[-2]
        cause = f"is over {self._inputs[name].max_age_s:g} s apart from the other readings, so there is no result"
        return f'its input {self._spell(name, gateway)} {cause}. Check "{source}", or raise `max_age`'

    def _spell(self, name: str, gateway: str) -> str:
        return f'"{name}"' if gateway == self._gateway else f'"{name}" of gateway "{gateway}"'

    def _lanes(self, key: str, name: str) -> list[_Held]:
        return [held for lane in (key, key + LATE, key + _FINAL) if (held := self._held.get((lane, name)))]

    def _of_its_period(self, key: str, name: str, record: Record) -> list[_Held]:
        """Totals reach midnight one after another, and one's new day must not meet another's old one."""
        lanes, part = self._lanes(key, name), self._part(self._inputs[name], record)
        return [held for held in lanes if part is None or held.part in (part, (part.end_ns, True))]

    def _part(self, each: Input, record: Record) -> _Part | None:
        if not (self._has_totals and each.reset) or record.time_uncertain or record.boot is not None:
            return None
        end_ns = self._local.period(placed_at(record), each.reset)[1]
        return _Part(end_ns, record.start_ns is not None and record.time_ns >= end_ns)

    def _nearest(self, each: Input, lanes: list[_Held], record: Record, read_at: Moment) -> Value | None:
        ages: Mapping[float, Value] = {
            age_s: held.value
            for held in reversed(lanes)
            if (age_s := _distance_s(read_at, held.read_at)) is not None and age_s <= each.max_age_s
        }
        return ages[min(ages)] if ages and not self._has_died(each, record.gateway, min(ages)) else None

    def _has_died(self, each: Input, gateway: str, age_s: float) -> bool:
        """A long silence, as behind a deadband, means no change only while the sensor works."""
        if not (each.ends_with_source and self.sources) or age_s <= DEFAULT_MAX_AGE_S or gateway != self._gateway:
            return False
        return each.field in self.sources.stale_fields(each.source or "")

    def _is_between(self, hours: Hours, record: Record) -> Value | None:
        if record.time_uncertain or record.boot is not None:
            return None
        local = self._local.at(placed_at(record))
        return hours.hold(local.hour * 60 + local.minute)


def _key(each: Input, record: Record) -> str:
    return record.route_key() if each.source is None else record.gateway


def _is_from_before_a_sync(record: Record, clock: Clock) -> bool:
    """A window that was open when a fast clock was put back ends on a time that has yet to come."""
    return record.boot is not None and record.time_ns > clock.time_ns() + _AHEAD_NS


def _distance_s(one: Moment, other: Moment) -> float | None:
    age_s = one.since(other)
    return other.since(one) if age_s is None else age_s
