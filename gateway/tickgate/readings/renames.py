"""The renames that a gateway has had, and what each does to a name. Only a gateway that has had one imports this."""

import keyword
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tickgate.readings.expressions import STATISTICS
from tickgate.readings.record import Record

GATHERED = "_values"  # After a sink's name: the node that gathers what its templates name.

_MARK = "~"  # No part has it in its name.
_DOTTED = re.compile(r"""(?P<first>'[^']*'|"[^"]*"|(?<![\w.])[^\W\d]\w*)(?P<rest>(?:\s*\.\s*[^\W\d]\w*)*)""")


@dataclass(frozen=True)
class Rename:
    """Its fields are part of a stored format."""

    old: str
    new: str
    section: str
    gateway: str
    time_ns: int  # It also tells it from every other.
    endings: list[str] = field(default_factory=list)  # Of the names that are made from this one, such as "-3".
    is_split: bool = False  # Then any name that goes on with a hyphen is one of its sensors.
    is_a_field: bool = False  # Then `OLD.max` is a field's statistic.

    def apply(self, name: str) -> str:
        ending = name.removeprefix(self.old)
        is_ours = ending == "" or ending in self.endings or (self.is_split and ending.startswith("-"))
        return self.new + ending if name.startswith(self.old) and is_ours else name

    def undo(self, name: str) -> str:
        return replace(self, old=self.new, new=self.old).apply(name)

    def origin(self, gateway: str, source: str, stream: str | None) -> tuple[str, str | None]:
        """Another gateway's sources keep their names, though its records may pass through our nodes."""
        is_node = self.section in ("node", "sink")
        return self.apply(source) if gateway == self.gateway else source, stream and (
            self.apply(stream) if is_node else stream
        )

    def in_expression(self, text: str) -> str:
        return text if self.section == "sink" else _DOTTED.sub(self._in_dotted_name, text)

    def in_record(self, record: Record) -> Record:
        source, stream = self.origin(record.gateway, record.source, record.stream)
        if _is_gathered(record.stream):
            values = {self.in_expression(name): value for name, value in record.values.items()}
            kinds = {self.in_expression(name): kind for name, kind in record.kinds.items()}
            stats = record.stats and {self.in_expression(name): terms for name, terms in record.stats.items()}
            record = replace(record, values=values, kinds=kinds, stats=stats)
        return replace(record, source=source, stream=stream)

    def _in_dotted_name(self, found: re.Match[str]) -> str:
        first, words = found["first"], re.findall(r"\w+", found["rest"])
        name = first.strip("'\"")
        is_statistic = self.is_a_field and name == first and len(words) == 1 and words[0] in STATISTICS
        if not words or is_statistic or (new := self.apply(name)) == name:
            return found[0]
        return (new if new.isidentifier() and not keyword.iskeyword(new) else f"'{new}'") + found["rest"]


class Renames:
    def __init__(self, entries: Iterable[Rename], names: Collection[str] = ()) -> None:
        """Oldest first. `names` are those of the graph's parts now."""
        self.entries = list(entries)
        self._reused = {
            each.time_ns
            for at, each in enumerate(self.entries)
            if any(each.apply(name) != name for name in (*names, *(later.old for later in self.entries[at + 1 :])))
        }
        self._may_touch = lru_cache(4096)(self._may_touch_origin)

    def besides(self, done: Collection[int]) -> list[Rename]:
        return [each for each in self.entries if each.time_ns not in done]

    def since(self, earlier: "Renames | None") -> list[Rename]:
        return self.besides({each.time_ns for each in earlier.entries} if earlier else ())

    def in_records(self, records: Sequence[Record]) -> list[Record]:
        """As they are sent. The backlog keeps them as they were made, so that a rename need not rewrite it."""
        return [self._in_record(r) if self._may_touch(r.gateway, r.source, r.stream) else r for r in records]

    def first_name(self, name: str) -> str:
        """What a part was called when it was added. It is marked if another part had that name before."""
        for at, each in reversed([*enumerate(self.entries)]):
            if (earlier := each.undo(name)) != name:
                name = earlier
            elif each.apply(name) != name:
                return f"{name}{_MARK}{at + 1}"
        return name

    def present_name(self, first: str) -> str:
        """The inverse of `first_name`. A part whose name was since given to another gets one that no part has."""
        name, _, number = first.partition(_MARK)
        for each in self.entries[int(number) if number.isdecimal() else 0 :]:
            name = each.apply(name)
        return name if self.first_name(name) == first else first + _MARK

    def _may_touch_origin(self, gateway: str, source: str, stream: str | None) -> bool:
        return _is_gathered(stream) or any(e.origin(gateway, source, stream) != (source, stream) for e in self.entries)

    def _in_record(self, record: Record) -> Record:
        for each in self.entries:
            if each.time_ns not in self._reused or record.time_ns <= each.time_ns:
                record = each.in_record(record)
        return record


def _is_gathered(stream: str | None) -> bool:
    return stream is not None and stream.rstrip("_").endswith(GATHERED)
